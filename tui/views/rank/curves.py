"""A rank's figures over time, each over the median of its peers."""

from collections.abc import Iterable
from functools import partial

from textual.widget import Widget

from runwatch.model.metrics import GAUGED, STEP_METRICS, leading_metrics, metric_label
from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.model.steps import Series
from runwatch.model.units import age
from runwatch.tui.charts.small_chart import Chart
from runwatch.tui.metrics import history, label
from runwatch.tui.views.rank.peers import Peers

_RECENT_STEPS = 512  # as many as a rank keeps of its own

DEVICE_CHART_METRICS = ("mem_used_bytes", *(metric.name for metric in GAUGED))
LOGGED_MEMORY = tuple(metric.name for metric in STEP_METRICS if metric.name.startswith("mem_"))
_LOGGED = ("step_time_s", "loss", *LOGGED_MEMORY)
_FROM_ZERO = {metric.name: gauge.high or 0 for metric, gauge in GAUGED.items() if gauge.low == 0}


def chartable_metrics(rank: Rank, run: Run) -> list[str]:
    """The metrics that there is something to draw of."""
    return [
        *(metric for metric in DEVICE_CHART_METRICS if rank.history(metric)),
        *(
            metric
            for metric in _LOGGED
            if _logged(metric, rank) or metric in leading_metrics(run.table.columns)
        ),
    ]


def memory_label(rank: Rank) -> str:
    """Where the device lists no process, the rank's figure is the whole device's."""
    is_whole = rank.device is not None and rank.device.mem_used_bytes == rank.mem_used_bytes
    return "device memory" if is_whole else "process memory"


class Curves(Widget):
    DEFAULT_CSS = "Curves { layout: grid; height: 1fr; }"

    def __init__(self, metrics: Iterable[str] = (*DEVICE_CHART_METRICS, *_LOGGED)) -> None:
        super().__init__(*map(Chart, metrics))

    def show(
        self, metrics: list[str], rank: Rank, run: Run, snapshot: Snapshot, *, rows: int = 1
    ) -> None:
        self.display = bool(metrics)
        self.styles.grid_size_columns = max(-(-len(metrics) // rows), 1)
        peers = Peers(rank, run)
        for chart in self.query(Chart):
            metric = chart.metric
            chart.display = metric in metrics
            if not chart.display:
                continue
            if metric in DEVICE_CHART_METRICS:
                chart.show(
                    memory_label(rank) if metric == "mem_used_bytes" else metric_label(metric),
                    rank.history(metric),
                    x_label=lambda at: f"{age(snapshot.taken_at - at)} ago",
                    limits=_limits(metric, rank),
                    under=peers.median(
                        partial(Rank.history, metric=metric), snapshot.stale_after_s
                    ),
                )
            elif own := _logged(metric, rank):
                median = peers.median(partial(_logged, metric), 0)
                chart.show(metric_label(metric), own, under=median)
            else:
                whole = history(run, metric)
                recent = Series(whole.x[-_RECENT_STEPS:], whole.y[-_RECENT_STEPS:])
                chart.show(f"run's {label(metric, run)}", recent)


def _logged(metric: str, rank: Rank) -> Series:
    return rank.table.series(metric)


def _limits(metric: str, rank: Rank) -> tuple[float, float] | None:
    tops = {"mem_used_bytes": rank.mem_total_bytes or 0, **_FROM_ZERO}
    return (0, tops[metric]) if metric in tops else None

"""The columns of the rank table and what they sort by."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from rich.cells import cell_len
from textual.content import Content

from runwatch.model.metrics import GAUGED, DeviceMetric, metric_label
from runwatch.model.snapshot import Rank
from runwatch.model.steps import Floats
from runwatch.tui.views.overview import rank_cells as cells
from runwatch.tui.views.overview.rank_arrays import (
    Measure,
    by_host,
    by_number,
    by_pid,
    by_state,
    measure_from,
)
from runwatch.tui.widgets.columns import LAST_ESSENTIAL_PRIORITY, Column, Sort
from runwatch.tui.widgets.rank_row import RankRow

RankColumn = Column[RankRow, Measure]

_GAUGE_PRIORITIES = {"util_percent": 6, "temp_c": 10}  # the others come last


def _growth(values: Floats) -> float | None:
    return values.item(-1) - values.item(0) if len(values) else None


def _gauge(metric: DeviceMetric) -> RankColumn:
    width = max(metric.width, len(metric.label))
    priority = _GAUGE_PRIORITIES.get(metric.name, LAST_ESSENTIAL_PRIORITY)
    sort: Sort[Measure] = Sort(metric.label, measure_from(lambda rank: metric.read(rank.device)))
    return RankColumn(metric.label.upper(), width, partial(cells.reading, metric), priority, sort)


def _logged(metric: str, priority: int) -> RankColumn:
    label = metric_label(metric)
    sort: Sort[Measure] = Sort(label, measure_from(lambda rank: rank.latest.get(metric)))
    return RankColumn(
        label.upper(), max(len(label), 7), partial(cells.logged, metric), priority, sort
    )


_GAUGES = {metric: _gauge(metric) for metric in GAUGED}
_ALLOCATED = _logged("mem_allocated_bytes", 2)
# It follows STEP, and the whole label would cost a column at 80 cells.
_STEP_TIME = replace(_logged("step_time_s", 4), heading="TIME", width=7)
_LOSS = _logged("loss", 11)
RANK: Sort[Measure] = Sort("rank", by_number, falling=False)
_HOST: Sort[Measure] = Sort("host", by_host, falling=False)
_PID: Sort[Measure] = Sort("pid", by_pid, falling=False)
_DEVICE = Sort(
    "device", measure_from(lambda rank: rank.device.index if rank.device else None), falling=False
)
_MEMORY = Sort("memory", measure_from(lambda rank: rank.mem_used_bytes))
_GROWTH = Sort("memory growth", measure_from(lambda rank: _growth(rank.memory.y)))
_STEP = Sort("step", measure_from(cells.last_step), falling=False)
_TREND = Sort("rise in loss", measure_from(lambda rank: _growth(cells.recent_losses(rank))))
_STATE: Sort[Measure] = Sort("state", by_state)


def available_columns(ranks: Sequence[Rank]) -> list[RankColumn]:
    """Only the columns that some rank has a figure for."""
    digits = max(len(str(max((rank.rank or 0 for rank in ranks), default=0))), 4)
    columns = [
        RankColumn("", 1, cells.severity, 0),
        RankColumn("RANK", digits, cells.number, 0, RANK),
    ]
    if hosts := {rank.host for rank in ranks if rank.host}:
        width = min(max(4, *map(cell_len, hosts)), 20)
        columns.append(RankColumn("HOST", width, cells.host, 1, _HOST, right=False))
    if any(rank.pid for rank in ranks):
        columns.append(RankColumn("PID", 7, cells.pid, 14, _PID))
    if any(rank.device or rank.mem_used_bytes is not None for rank in ranks):
        columns += [
            RankColumn("DEV", 3, cells.device, 9, _DEVICE),
            RankColumn("MEMORY GiB", 11, cells.memory, 2, _MEMORY),
            _drawing("", 6, cells.memory_bar, 7, grows_to=20),
            _drawing("HISTORY", 8, cells.memory_history, 8, _GROWTH),
        ]
        for metric in GAUGED:
            columns.append(_GAUGES[metric])
            if metric.name == "util_percent" and any(rank.history(metric.name) for rank in ranks):
                columns.append(_drawing("", 12, cells.util_history, 13))
    elif any("mem_allocated_bytes" in rank.latest for rank in ranks):
        columns.append(_ALLOCATED)
    if steps := [rank.table.steps[-1] for rank in ranks if len(rank.table.steps)]:
        columns += [
            RankColumn("STEP", max(len(str(max(steps))), 5), cells.step, 5, _STEP),
            _STEP_TIME,
            _LOSS,
            _drawing("TREND", 6, cells.loss_history, 3, _TREND),
        ]
    return [*columns, RankColumn("STATE", 15, cells.state, 0, _STATE, right=False, grows_to=32)]


def _drawing(
    heading: str,
    width: int,
    cell: Callable[[RankRow, int], Content],
    priority: int,
    sort: Sort[Measure] | None = None,
    grows_to: int = 60,
) -> RankColumn:
    return RankColumn(
        heading, width, cell, priority, sort, right=False, grows_to=grows_to, drawn=True
    )

"""Any metric of a run over its steps, beside a baseline if there is one, and the choice of it."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from runwatch.model.snapshot import Run, Snapshot
from runwatch.outputs.reports.comparison import comparison_sentence
from runwatch.tui.charts.data import ChartData
from runwatch.tui.charts.plot import Plot
from runwatch.tui.metrics import (
    folded_metrics,
    headline_metrics,
    label,
    ordered_metrics,
    styled_value,
)
from runwatch.tui.views.base import BACK, View
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.panes import TextPane
from runwatch.tui.widgets.styles import lines, muted
from runwatch.tui.widgets.title_bar import TitleBar

_STACKED = ("grad_norm", "lr")


def _listed(run: Run, shown: list[str]) -> list[str]:
    folded = set(folded_metrics(run)) - set(shown)
    return [metric for metric in ordered_metrics(run) if metric not in folded]


class MetricList(Widget):
    ALLOW_SELECT = False

    class Chosen(Message):
        def __init__(self, metric: str) -> None:
            super().__init__()
            self.metric = metric

    def __init__(self) -> None:
        super().__init__(classes="box")
        self.border_title = "metrics"
        self._rows: list[tuple[str, str, Content]] = []
        self._shown: list[str] = []

    def show(self, run: Run | None, shown: list[str]) -> None:
        metrics = _listed(run, shown) if run else []
        folded = len(ordered_metrics(run)) - len(metrics) if run else 0
        self.border_subtitle = muted(f"/ finds {folded:,} more" if folded else "")
        rows = [(m, label(m, run), styled_value(m, run.latest.get(m))) for m in metrics if run]
        if (rows, shown) != (self._rows, self._shown):
            self._rows, self._shown = rows, shown
            self.refresh()

    def render(self) -> Content:
        return lines(self._row(*row) for row in self._in_sight())

    def on_click(self, event: events.Click) -> None:
        rows, offset = self._in_sight(), event.get_content_offset(self)
        if offset is not None and offset.y < len(rows):
            self.post_message(self.Chosen(rows[offset.y][0]))

    def _in_sight(self) -> list[tuple[str, str, Content]]:
        """The page that holds the chosen metric."""
        height = max(self.size.height, 1)
        index = next((i for i, row in enumerate(self._rows) if row[0] in self._shown[:1]), 0)
        return self._rows[index - index % height :][:height]

    def _row(self, metric: str, name: str, value: Content) -> Content:
        room = max(self.size.width - value.cell_length - 2, 1)
        text = Content(name).truncate(room, ellipsis=True, pad=True) + " " + value
        if metric in self._shown:
            return Content.assemble(("▌", "$accent"), text).stylize("bold on $panel")
        return text.pad_left(1)


def metric_search(run: Run, choose: Callable[[str], None]) -> CommandPalette:
    names = {metric: label(metric, run) for metric in ordered_metrics(run)}

    class Metrics(Provider):
        async def discover(self) -> Hits:
            for metric, name in names.items():
                yield DiscoveryHit(Content(name), partial(choose, metric), text=name)

        async def search(self, query: str) -> Hits:
            for metric, name in names.items():
                if query.lower() in f"{name} {metric}".lower():
                    yield Hit(1 / len(name), Content(name), partial(choose, metric), text=name)

    return CommandPalette([Metrics], placeholder="Chart which metric?")


class ChartsView(View):
    DEFAULT_CSS = """
    ChartsView {
        Horizontal { height: 1fr; }
        Plot, MetricList { height: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
        Plot { width: 1fr; }
        MetricList { width: 22%; max-width: 44; min-width: 30; }
        #comparison { padding: 0 1; }
        &.-narrow MetricList { display: none; }
        &.-tiny #comparison, &.-short #comparison { text-wrap: nowrap; text-overflow: ellipsis; }
    }
    """
    AUTO_FOCUS = "Plot"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding("right_square_bracket", "turn(1)", "Chart the next metric", show=False),
        Binding("left_square_bracket", "turn(-1)", "Chart the previous metric", show=False),
    ]

    _metric: str | None = None
    _stacked = False

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield TextPane("comparison")
        with Horizontal():
            yield MetricList()
            yield Plot()
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        run = self.run
        self.query_one(TitleBar).show(snapshot, run, "charts")
        compared = [Content(comparison_sentence(run.comparison))] if run and run.comparison else []
        self.query_one("#comparison", TextPane).show(compared)
        metrics = self._metrics(run) if run else []
        self.query_one(MetricList).show(run, metrics)
        data = ChartData(run, metrics) if run and metrics else None
        self.query_one(Plot).show(data if data and len(data.table) else None)

    def text_to_copy(self) -> str | None:
        return self.query_one(Plot).reading()

    def action_search(self) -> None:
        if self.run and self.run.table.columns and self.is_active:
            self.app.push_screen(metric_search(self.run, self._choose))

    def action_turn(self, direction: int) -> None:
        if self.run and (chosen := self._metrics(self.run)[:1]):
            metrics = _listed(self.run, chosen)
            self._choose(metrics[(metrics.index(chosen[0]) + direction) % len(metrics)])

    def action_stack(self) -> None:
        if self.run and self.run.table.columns.keys().isdisjoint(_STACKED) and not self._stacked:
            self.notify("This log has neither a gradient norm nor a learning rate")
        else:
            self._stacked = not self._stacked
            self.redraw()

    def on_metric_list_chosen(self, message: MetricList.Chosen) -> None:
        self._choose(message.metric)

    def _choose(self, metric: str) -> None:
        self._metric = metric
        self.redraw()

    def _metrics(self, run: Run) -> list[str]:
        """The chosen metric, then those stacked under it."""
        known = ordered_metrics(run)
        preferred = (self._metric, *headline_metrics(run), *known)
        first = [metric for metric in preferred if metric in known][:1]
        under = [m for m in _STACKED if self._stacked and m in known and m not in first]
        return [metric for metric in first if metric] + under

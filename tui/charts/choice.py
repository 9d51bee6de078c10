"""Choosing a metric: a list beside the chart where there is room, and a search anywhere."""

from collections.abc import Callable
from functools import partial

from textual import events
from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from runwatch.model.snapshot import Run
from runwatch.tui.look import lines
from runwatch.tui.metrics import figure, label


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
        metrics = run.table.metrics if run else []
        rows = [(m, label(m, run), figure(m, run.latest.get(m))) for m in metrics if run]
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
    names = {metric: label(metric, run) for metric in run.table.metrics}

    class Metrics(Provider):
        async def discover(self) -> Hits:
            for metric, name in names.items():
                yield DiscoveryHit(Content(name), partial(choose, metric), text=name)

        async def search(self, query: str) -> Hits:
            for metric, name in names.items():
                if query.lower() in f"{name} {metric}".lower():
                    yield Hit(1 / len(name), Content(name), partial(choose, metric), text=name)

    return CommandPalette([Metrics], placeholder="Chart which metric?")

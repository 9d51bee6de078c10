"""The first screen: is the run healthy, which rank is not, and what is the evidence."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input

from runwatch.model.snapshot import Run, Snapshot
from runwatch.reports.convergence import convergence
from runwatch.reports.wording import verdict
from runwatch.tui import troubles
from runwatch.tui.chart import Chart
from runwatch.tui.devices import all_devices
from runwatch.tui.footer import Footer
from runwatch.tui.look import hanging, marked, muted, toned
from runwatch.tui.metrics import HEADLINE, headline_metrics, history, label
from runwatch.tui.overview import no_run
from runwatch.tui.overview.gauges import Gauges
from runwatch.tui.overview.rank_table import RankTable
from runwatch.tui.panes import Lines, Page
from runwatch.tui.rank.view import RankView
from runwatch.tui.title_bar import TitleBar
from runwatch.tui.view import View

_FIXED_ROWS = 9  # the title, verdict, gauges and footer, and the gaps between them
_TABLE_FRAME = 3
_LEAST_CHART_HEIGHT = 8


class Overview(View):
    AUTO_FOCUS = "RankTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "next_run", "next run", tooltip="Switch to the next run"),
        # With priority, the focus has moved before the next typed key arrives.
        Binding("slash", "filter", "filter", priority=True, tooltip="Filter the ranks by text"),
        Binding("enter", "leave_filter", "keep filter", priority=True),
        Binding("escape", "clear_filter", "clear filter", priority=True, tooltip="Show every rank"),
    ]

    _keys: frozenset[str] = frozenset()
    _chosen = False  # while runs are still being found, the first is shown unless one was chosen

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield Lines("verdict")
        yield Gauges()
        yield Lines("trend")
        yield Lines("notices")
        yield Lines("findings", title="findings")
        yield RankTable()
        with Page(id="idle"):
            yield Lines("devices", title="devices")
        with Horizontal(id="charts"):
            yield from map(Chart, HEADLINE)
        yield Input(placeholder="filter by rank, host, device or state", compact=True)
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        if snapshot.runs and (self.run is None or (snapshot.loading and not self._chosen)):
            self.run_id = snapshot.runs[0].id
        run = self.run
        self.query_one(TitleBar).show(snapshot, run)
        self.query_one("#verdict", Lines).show(
            [_verdict(run)] if run else no_run.explanation(snapshot)
        )
        self.query_one(Gauges).show(run)
        taken = _FIXED_ROWS + self._draw_trend(run) + self._draw_troubles(snapshot, run)
        self._draw_ranks(snapshot, run)
        self._draw_charts(run, self.size.height - taken)
        self._draw_devices(snapshot, run)
        self._offer_keys()

    def _draw_trend(self, run: Run | None) -> int:
        """Return how many rows it takes."""
        sentence = convergence(run) if run else None
        text = muted(sentence).wrap(max(self.size.width - 2, 8)) if sentence else []
        self.query_one("#trend", Lines).show(text)
        return len(text)

    def _draw_troubles(self, snapshot: Snapshot, run: Run | None) -> int:
        """Return about how many rows they take."""
        room = max(self.size.height // 8, 1)
        notices = _at_most(room if run else 3 * room, troubles.notices(snapshot, run))
        notices = hanging(notices, self.size.width - 2)
        self.query_one("#notices", Lines).show(notices)
        findings = troubles.findings_of(snapshot, run)
        text = _at_most(room, [troubles.headline(finding) for finding in findings])
        if findings and findings[0].active and (self.has_class("-tall") or run is None):
            first = findings[0]
            text[1:1] = [*map(troubles.quoted, first.evidence[-1:]), troubles.advice(first)]
        self.query_one("#findings", Lines).show(text)
        return len(notices) + (len(text) + 2 if text else 0)

    def _draw_ranks(self, snapshot: Snapshot, run: Run | None) -> None:
        table = self.query_one(RankTable)
        table.display = bool(run and run.ranks)
        if run:
            table.show(run, snapshot, self.query_one(Input).value)

    def _draw_charts(self, run: Run | None, room: int) -> None:
        """Charts take the room that the ranks leave."""
        metrics = [m for m in headline_metrics(run) if m in run.table.columns] if run else []
        ranks = len(run.ranks) if run else 0
        shown = bool(metrics) and (not ranks or room - ranks - _TABLE_FRAME >= _LEAST_CHART_HEIGHT)
        self.query_one("#charts").display = shown
        self.query_one(RankTable).styles.height = ranks + _TABLE_FRAME if shown else "1fr"
        if run and shown:
            for chart in self.query(Chart):
                chart.display = chart.metric in (
                    metrics if self.has_class("-wide") else metrics[:1]
                )
                if chart.display:
                    chart.show(label(chart.metric, run), history(run, chart.metric))

    def _draw_devices(self, snapshot: Snapshot, run: Run | None) -> None:
        self.query_one("#idle").display = run is None
        self.query_one("#devices", Lines).show([] if run else all_devices(snapshot))

    def _offer_keys(self) -> None:
        if self.focused is None or not self.focused.display:
            self.set_focus(self.query_one("RankTable" if self.run else "#idle"))
        keys = set(self.active_bindings)
        if keys != self._keys:  # the footer is rebuilt each time that it is told
            self._keys = frozenset(keys)
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        typing = isinstance(self.focused, Input)
        if action == "next_run":
            return bool(self.snapshot and len(self.snapshot.runs) > 1)
        if action == "filter":
            return bool(self.run and self.run.ranks) and not typing
        if action == "leave_filter":
            return typing
        if action == "clear_filter":
            return typing or any(field.value for field in self.query(Input))
        return True

    def on_rank_table_opened(self, message: RankTable.Opened) -> None:
        if self.run:
            self.open(RankView(self.feed, self.run.id, message.rank))

    def action_next_run(self) -> None:
        ids = [run.id for run in self.snapshot.runs] if self.snapshot else []
        if self.run_id in ids:
            self.run_id = ids[(ids.index(self.run_id) + 1) % len(ids)]
            self._chosen = True
            self.redraw()

    def action_filter(self) -> None:
        field = self.query_one(Input)
        field.display = True
        self.set_focus(field)

    def action_clear_filter(self) -> None:
        self.query_one(Input).clear()
        self.action_leave_filter()

    def on_input_changed(self) -> None:
        self.redraw()

    def action_leave_filter(self) -> None:
        self.set_focus(self.query_one(RankTable))
        self.query_one(Input).display = False


def _verdict(run: Run) -> Content:
    severity, text = verdict(run)
    return (marked(severity, text) if severity else toned(None, text)).stylize("bold")


def _at_most(room: int, text: list[Content]) -> list[Content]:
    if len(text) <= room + 1:
        return text
    return [*text[:room], muted(f"  {len(text) - room:,} more; f shows them all")]

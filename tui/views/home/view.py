"""Every run, trouble first, above each host's free devices."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from runwatch.model.feed import Feed
from runwatch.model.snapshot import Snapshot
from runwatch.outputs.reports.wording import brief_verdict
from runwatch.tui.run_rows import only_run, resumed_ids, rows_of
from runwatch.tui.views.base import View
from runwatch.tui.views.home.host_list import HostList
from runwatch.tui.views.home.run_columns import run_columns
from runwatch.tui.views.home.run_table import RunTable
from runwatch.tui.views.overview.view import Overview
from runwatch.tui.views.sweep import MAX_RUNS, SweepView
from runwatch.tui.widgets import empty_state, finding_text
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.panes import TextPane
from runwatch.tui.widgets.styles import join_with_dots, marked, muted, wrap_hanging
from runwatch.tui.widgets.table_pane import TablePane, pane_keys
from runwatch.tui.widgets.title_bar import TitleBar

_FRAME = 2
_FIXED_ROWS = 10  # the title, footer, frames, headings and the lines about the cursor's run


class RunPane(TablePane):
    BINDINGS: ClassVar[list[BindingType]] = pane_keys("run", "name, owner, host, state or finding")


class Home(View):
    """The bottom of the stack of views. Its run is the one under the cursor."""

    AUTO_FOCUS = "RunTable"
    DEFAULT_CSS = """
    Home #explanation, Home #loading, Home #selected { padding: 0 1; }
    Home #loading, Home #selected { text-wrap: nowrap; text-overflow: ellipsis; }
    Home RunPane, Home HostList { display: none; }
    Home.-tiny #selected { max-height: 0; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("x", "mark", "mark", tooltip="Mark the run, or unmark it"),
        Binding("X", "unmark_all", "Unmark every run", show=False),
        Binding(
            "C", "compare", "compare", tooltip="Compare the marked runs, or all that are listed"
        ),
        Binding("d", "devices", "devices", tooltip="Go to the free devices, or back to the runs"),
        Binding("escape", "leave_devices", "runs"),
    ]
    NEEDS_RUN = False
    LEADING_KEYS = 6

    def __init__(self, feed: Feed) -> None:
        self._table, self._hosts = RunTable(), HostList()
        super().__init__(feed)
        self._pane = RunPane(self._table, "a name, owner, host, state or finding")
        self._marked: set[str] = set()
        self._visited: str | None = None  # the run to put the cursor on when this view is back

    @property
    def run_id(self) -> str | None:
        return self._table.selected.run.id if self._table.selected else None

    @run_id.setter
    def run_id(self, run_id: str | None) -> None:
        self._visited = run_id

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield TextPane("explanation")
        yield TextPane("loading")
        yield TextPane("notices")
        yield self._pane
        yield TextPane("selected")
        yield self._hosts
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        self.query_one(TitleBar).show(snapshot, None, "runs")
        explanation = [] if snapshot.runs else empty_state.explanation(snapshot)
        self.query_one("#explanation", TextPane).show(explanation)
        self.query_one("#loading", TextPane).show(empty_state.progress(snapshot))
        taken = self._draw_notices(snapshot)
        self._draw_runs(snapshot)
        self._draw_hosts(snapshot, self.size.height - _FIXED_ROWS - taken)
        self.on_run_table_moved()

    def _draw_notices(self, snapshot: Snapshot) -> int:
        """Return how many rows they take."""
        room = max(self.size.height // 8, 1) * (1 if snapshot.runs else 3)
        active = [finding for finding in snapshot.findings if finding.active]
        notices = [*map(finding_text.headline, active)]
        if active and not snapshot.runs:
            why = map(finding_text.quoted, active[0].evidence[:1])
            notices[1:1] = [*why, *finding_text.advice(active[0])]
        notices += finding_text.notices(snapshot, None, connecting=False)
        text = wrap_hanging(finding_text.at_most(room, notices), self.size.width - 2)
        self.query_one("#notices", TextPane).show(text)
        return len(text)

    def _draw_runs(self, snapshot: Snapshot) -> None:
        rows, table = rows_of(snapshot), self._table
        appeared = bool(rows) and not self._pane.display
        self._pane.display = bool(rows)
        self._marked &= {row.run.id for row in rows}
        table.show(rows, run_columns(rows, self._marked, resumed_ids(snapshot)), snapshot)
        table.border_subtitle = (
            f"{len(self._marked):,} marked; C compares" if self._marked else None
        )
        if self._visited != self.run_id and table.listing.position_of(self._visited) is not None:
            table.move_to_row(self._visited)
        self._visited = None
        if appeared:
            self.set_focus(table)

    def _draw_hosts(self, snapshot: Snapshot, room: int) -> None:
        """They take what the runs leave, and at least a quarter."""
        self._hosts.show(snapshot)
        rows = min(len(self._hosts.hosts), max(room - len(snapshot.runs), room // 4, 1))
        self._hosts.styles.height = rows + _FRAME if snapshot.runs else "1fr"
        if snapshot.runs and self.has_class("-tiny"):
            self._hosts.display = False
        if not snapshot.runs:
            self.set_focus(self._hosts if self._hosts.display else None)
        elif not self._hosts.display and self.focused in (None, self._hosts):
            self.set_focus(self._table)

    def on_run_table_moved(self) -> None:
        """Under the table stands what a row has no room for."""
        row, text = self._table.selected, [Content(), Content()]
        if row and self.snapshot:
            run = row.run
            severity, words = brief_verdict(run, self.snapshot)
            log = str(run.logs[0]) if run.logs else None
            where = (muted(part) for part in (run.user, run.script, log) if part)
            about = join_with_dots(Content.styled(row.name, "bold"), *where)
            text = [about, marked(severity, words) if severity else Content(words)]
        self.query_one("#selected", TextPane).show(text if self._pane.display else [])

    def show_start(self, snapshot: Snapshot) -> None:
        """Until the user does something, the first screen follows what has been found."""
        wanted, top = only_run(snapshot), self.app.screen
        if top is self and wanted:
            self.app.push_screen(Overview(self.feed, wanted, is_start=True))
        elif isinstance(top, Overview) and wanted:
            top.run_id = wanted
        elif isinstance(top, Overview):
            self.return_here()

    def go_to_run(self, run_id: str) -> None:
        with self.app.batch_update():
            self.return_here()
            self.app.push_screen(Overview(self.feed, run_id))
        self.run_id = run_id

    def text_to_copy(self) -> str | None:
        if self.focused is self._hosts:
            return self._hosts.selected.selection if self._hosts.selected else None
        return self._table.selected_text

    def to_export(self, snapshot: Snapshot) -> Snapshot:
        return snapshot

    def on_run_table_opened(self, message: RunTable.Opened) -> None:
        self.open(Overview(self.feed, message.run_id))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        among_runs = self.focused is self._table
        has_both = self._pane.display and self._hosts.display
        return {
            "next_run": False,
            "mark": among_runs,
            "unmark_all": among_runs,
            "compare": among_runs and len(self._table.listing.runs) > 1,
            "devices": has_both,
            "leave_devices": has_both and self.focused is self._hosts,
        }.get(action, True)

    def action_mark(self) -> None:
        if self.run_id:
            self._marked ^= {self.run_id}
            self._table.action_move(1)
            self.redraw()

    def action_unmark_all(self) -> None:
        self._marked.clear()
        self.redraw()

    def action_compare(self) -> None:
        listing = self._table.listing
        rows = [listing.runs[index] for index in listing.order.tolist()]
        chosen = [row for row in rows if row.run.id in self._marked] or self._table.listed
        if len(chosen) < 2:
            self.notify("Mark at least two runs with x")
            return
        if len(chosen) > MAX_RUNS:
            self.notify(f"These are the first {MAX_RUNS} of {len(chosen):,}; x marks others")
        self.open(SweepView(self.feed, [row.run.id for row in chosen[:MAX_RUNS]]))

    def action_devices(self) -> None:
        self.set_focus(self._table if self.focused is self._hosts else self._hosts)

    def action_leave_devices(self) -> None:
        self.set_focus(self._table)

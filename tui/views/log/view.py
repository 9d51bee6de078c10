"""A run's logs: which one, through which filters, and what to look for."""

from dataclasses import replace
from typing import Any, ClassVar

from rich.cells import cell_len, set_cell_size
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Input, Static

from runwatch.model.feed import Feed
from runwatch.model.findings import Evidence
from runwatch.model.paging import LineFilter, LogLine
from runwatch.model.readings import LogId
from runwatch.model.search_pattern import search_pattern
from runwatch.model.snapshot import Rank, Snapshot
from runwatch.model.text import sanitize
from runwatch.tui.views.base import View
from runwatch.tui.views.log.pager import Pager
from runwatch.tui.views.log.places import parse_place
from runwatch.tui.views.log.requests import Chosen, LogRequest, choose_log
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.styles import muted
from runwatch.tui.widgets.title_bar import TitleBar

_PLACES = "a step (1200), a time (14:05, 2026-01-31 14:05) or a line (L500)"
_NO_LOG = " This run has no text log in view. Name one with --log, or see what --doctor says."


class LogView(View):
    AUTO_FOCUS = "LogPane"
    DEFAULT_CSS = """
    LogView Input { display: none; padding: 0 1; }
    LogView #path { height: 1; padding: 0 1; text-wrap: nowrap; }
    LogView.-tiny TitleBar { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "back", tooltip="Stop the search, or go back"),
        Binding("slash", "ask('search')", "search", tooltip="Search the run's logs"),
        Binding("n", "match(1)", "next", tooltip="Go to the next match"),
        Binding("N", "match(-1)", "previous", show=False, tooltip="Go to the previous match"),
        Binding("ampersand", "only_matches", "matches", tooltip="Show only the matches, or all"),
        Binding("at", "ask('place')", "go to", tooltip="Go to a step, a time or a line"),
        Binding("x", "error(1)", "error", tooltip="Go to the next error"),
        Binding("X", "error(-1)", "error before", show=False, tooltip="Go to the previous error"),
        Binding(
            "exclamation_mark",
            "flip('only_errors')",
            "errors",
            show=False,
            tooltip="Show only errors",
        ),
        Binding("colon", "ask('rank')", "rank", tooltip="Show only one rank's lines"),
        Binding("h", "flip('hides_steps')", "steps", tooltip="Hide or show the step lines"),
        Binding(
            "z", "flip('folds')", "fold", show=False, tooltip="Unfold or fold what ranks repeat"
        ),
        Binding(
            "left_square_bracket",
            "turn(-1)",
            "previous log",
            show=False,
            tooltip="The previous log",
        ),
        Binding("right_square_bracket", "turn(1)", "next log", show=False, tooltip="The next log"),
    ]

    def __init__(
        self,
        feed: Feed,
        run_id: str | None = None,
        evidence: Evidence | None = None,
        rank: Rank | None = None,
    ) -> None:
        super().__init__(feed, run_id)
        self._pager = Pager(feed, run_id or "")
        self._evidence = evidence
        self._rank = rank
        self._logs: tuple[LogId, ...] = ()
        self._choosing: LogRequest | None = None
        self._wanted_rank: int | None = None  # typed, while its log is looked for

    @classmethod
    def opened_from(cls, view: View) -> View:
        return cls(view.feed, view.run_id, rank=view.rank)

    @property
    def rank(self) -> Rank | None:
        return self._rank

    def text_to_copy(self) -> str | None:
        row = self._pager.pane.row
        return row.text if isinstance(row, LogLine) else None

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield Static(id="path")
        yield self._pager
        yield Input(
            placeholder="text or a regular expression; a capital makes case count",
            id="search",
            compact=True,
        )
        yield Input(placeholder=_PLACES, id="place", compact=True)
        yield Input(
            placeholder="rank number, or nothing for all",
            id="rank",
            restrict="[0-9]{0,9}",
            compact=True,
        )
        yield Footer()

    def on_mount(self) -> None:
        if self._evidence and self._evidence.log:
            self._pager.open_at(self._evidence.log, self._evidence)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        line_filter = self._pager.line_filter
        if action not in ("ask", "match", "only_matches", "error", "flip", "turn"):
            return super().check_action(action, parameters)
        if line_filter is None or isinstance(self.focused, Input):
            return False
        if action in ("match", "only_matches"):
            return bool(self._pager.pane.search_text)
        if action == "error" or parameters == ("only_errors",):
            return line_filter.generation is None  # Errors are known for the newest file only.
        return True

    def on_filter_changed(self) -> None:
        self._show_path()
        self.refresh_bindings()

    def draw(self, snapshot: Snapshot) -> None:
        self.query_one(TitleBar).show(snapshot, self.run, "log")
        self._show_path()
        self._pager.catch_up()
        if not self._choosing:
            self._choose(None if self._pager.line_filter else self._rank)

    def on_chosen(self, chosen: Chosen) -> None:
        if chosen.request is not self._choosing:
            return
        pager, line_filter, rank = self._pager, self._pager.line_filter, self._rank
        wanted, self._wanted_rank = self._wanted_rank, None
        self._choosing, self._logs = None, chosen.logs
        if pager.is_opening:
            return
        if line_filter and wanted is not None:
            log = chosen.log if chosen.log and chosen.is_ranks_own else line_filter.log
            generation = line_filter.generation if log == line_filter.log else None
            pager.set_filter(
                replace(line_filter, log=log, rank=wanted, pinned=None, generation=generation)
            )
        elif not line_filter and chosen.log:
            number = rank.rank if rank and chosen.is_ranks_own else None
            pager.set_filter(LineFilter(chosen.log, number, folds=True))
            if rank and number is None:
                pager.show_message("All ranks: no recent line is marked as this one's")
        elif not line_filter:
            pager.pane.placeholder = _NO_LOG
            pager.pane.refresh()
        self._show_path()

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self._close_prompt()
        pager, text = self._pager, submitted.value
        if submitted.input.id == "search":
            self._search(text)
        elif submitted.input.id == "place":
            self._go_to(text)
        elif text:
            self._wanted_rank = int(text)
            ranks = self.run.ranks if self.run else ()
            self._rank = next((rank for rank in ranks if rank.rank == self._wanted_rank), None)
            self._choose(self._rank)
        elif pager.line_filter:
            self._rank = None
            pager.set_filter(replace(pager.line_filter, rank=None))

    def action_back(self) -> None:
        if not (self._close_prompt() or self._pager.stop_search()):
            self.app.pop_screen()

    def action_ask(self, name: str) -> None:
        prompt = self.query_one(f"#{name}", Input)
        prompt.display, prompt.value = True, ""
        self.set_focus(prompt)

    def action_match(self, step: int) -> None:
        pager, search_text = self._pager, self._pager.pane.search_text
        if not pager.line_filter:
            return
        log, logs = pager.line_filter.log, self._logs
        at = logs.index(log) if log in logs else 0
        others = [other for other in (*logs[at:], *logs[:at]) if other != log]
        goal = f"match for {sanitize(search_text)}"
        if others:
            goal += f" in {len(others) + 1} logs"
        if search_pattern(search_text).is_invalid:
            goal += " (as text: not a valid pattern)"
        pager.find(replace(pager.line_filter, containing=search_text), step, goal, others)

    def action_only_matches(self) -> None:
        if line_filter := self._pager.line_filter:
            containing = "" if line_filter.containing else self._pager.pane.search_text
            self._pager.set_filter(replace(line_filter, containing=containing))

    def action_error(self, step: int) -> None:
        if line_filter := self._pager.line_filter:
            self._pager.find(replace(line_filter, only_errors=True), step, "error in these lines")

    def action_flip(self, name: str) -> None:
        if line_filter := self._pager.line_filter:
            flipped: dict[str, Any] = {name: not getattr(line_filter, name)}
            self._pager.set_filter(replace(line_filter, pinned=None, **flipped))

    def action_turn(self, step: int) -> None:
        line_filter, logs = self._pager.line_filter, self._logs
        if line_filter and set(logs) - {line_filter.log}:
            at = logs.index(line_filter.log) + step if line_filter.log in logs else 0
            self._rank = None
            self._pager.set_filter(
                replace(
                    line_filter, log=logs[at % len(logs)], rank=None, pinned=None, generation=None
                )
            )
        else:
            self._pager.show_message("This run has no other log")

    def _search(self, text: str) -> None:
        pager = self._pager
        pager.pane.search_text = text
        pager.pane.refresh()
        self.refresh_bindings()
        if pager.line_filter and pager.line_filter.containing:
            pager.set_filter(replace(pager.line_filter, containing=text))
        if text:
            self.action_match(-1 if pager.pane.cursor is None else 1)

    def _go_to(self, text: str) -> None:
        pager, line_filter = self._pager, self._pager.line_filter
        if not line_filter or not text.strip():
            return
        place = parse_place(text, line_filter.log)
        if place is None:
            pager.show_message(f"Give {_PLACES}")
            return
        line_filter = replace(line_filter, containing="")
        if isinstance(place, int):
            pager.set_filter(replace(line_filter, pinned=place), place)
        else:
            wanted, goal = place
            pager.set_filter(line_filter)
            pager.find_first(
                replace(wanted, rank=line_filter.rank, generation=line_filter.generation), goal
            )

    def _choose(self, rank: Rank | None) -> None:
        self._choosing = LogRequest(
            choose_log(self.feed, self.run_id or "", rank), self.post_message
        )

    def _close_prompt(self) -> bool:
        prompts = [prompt for prompt in self.query(Input) if prompt.display]
        for prompt in prompts:
            prompt.display = False
        self.set_focus(self._pager.pane)
        return bool(prompts)

    def _show_path(self) -> None:
        line_filter, logs = self._pager.line_filter, self._logs
        if line_filter is None:
            return
        among = Content()
        if line_filter.log in logs and len(logs) > 1:
            among = muted(f"  {logs.index(line_filter.log) + 1} of {len(logs)}, [ ] for others")
        path = "standard input" if line_filter.log.path == "-" else sanitize(str(line_filter.log))
        room = max(self.size.width - 2 - among.cell_length, self.size.width // 2, 2)
        if cell_len(path) > room:  # The end of a path tells more than its start.
            path = "…" + set_cell_size(path[::-1], room - 1)[::-1]
        self.query_one("#path", Static).update(Content.styled(path, "bold") + among, layout=False)

"""Keeps the pane supplied with rows, and runs one search at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from textual.app import ComposeResult
from textual.content import Content
from textual.message import Message
from textual.widget import Widget
from textual.widgets import Static

from runwatch.model.feed import Feed
from runwatch.model.findings import Evidence
from runwatch.model.paging import Extent, LineFilter
from runwatch.model.readings import LogId
from runwatch.tui.views.log import status
from runwatch.tui.views.log.pane import LogPane
from runwatch.tui.views.log.requests import (
    Filled,
    Located,
    LogRequest,
    Searched,
    Searching,
    fetch_rows,
    locate,
    search,
)
from runwatch.tui.views.log.window import Window
from runwatch.tui.widgets.styles import join_with_dots

_PREFETCH_PAGES = 3  # on each side of the cursor
_MIN_PAGE_ROWS = 24
_EVIDENCE_GONE = "The quoted line was rotated away, and its file cannot be read"


class FilterChanged(Message):
    pass


class Pager(Widget):
    DEFAULT_CSS = """
    Pager { height: 1fr; }
    Pager Static {
        height: 1; padding: 0 1; background: $surface; text-wrap: nowrap; text-overflow: ellipsis;
    }
    """

    def __init__(self, feed: Feed, run_id: str) -> None:
        super().__init__()
        self.pane = LogPane(None)
        self._evidence: Evidence | None = None  # while its file is looked for
        self.line_filter: LineFilter | None = None
        self._feed = feed
        self._run_id = run_id
        self._status = Static()
        self._known = Window()  # the rows that hold for this filter
        self._fetching: LogRequest | None = None
        self._searching: LogRequest | None = None
        self._is_outdated = False  # the log may have grown since the fetch began
        self._lines_seen = 0  # when the end was last in view
        self._generation: int | None = None  # of the file in which the cursor counts
        self._goal = ""
        self._message = self._progress = ""

    def compose(self) -> ComposeResult:
        yield self.pane
        yield self._status

    def on_unmount(self) -> None:
        for request in filter(None, (self._fetching, self._searching)):
            request.cancel()

    @property
    def is_opening(self) -> bool:
        return self._evidence is not None

    def open_at(self, log: LogId, evidence: Evidence) -> None:
        """No line is shown until it is known in which file the evidence's number counts."""
        if evidence.line is None:
            self.set_filter(LineFilter(log, folds=True))
            return
        self._evidence, self.pane.placeholder = evidence, " Reading…"
        self._fetching = LogRequest(
            locate(self._feed, self._run_id, log, evidence), self.post_message
        )

    def on_located(self, located: Located) -> None:
        evidence, self._evidence = self._evidence, None
        assert evidence
        assert evidence.log
        if located.generation is None:
            self.set_filter(LineFilter(evidence.log, folds=True))
            self.show_message(_EVIDENCE_GONE)
            return
        old = None if located.generation == located.newest else located.generation
        self.pane.cursor, self._generation = evidence.line, located.generation
        self.set_filter(LineFilter(evidence.log, folds=True, pinned=evidence.line, generation=old))

    def set_filter(self, line_filter: LineFilter, cursor: int | None = None) -> None:
        before = self.line_filter
        if before and (before.log, before.generation) != (line_filter.log, line_filter.generation):
            self.pane.window, self.pane.cursor, self._lines_seen = Window(), None, 0
            self._generation = None
        if cursor is not None:
            self.pane.center_on(cursor)
        self.post_message(FilterChanged())
        self.line_filter, self._known, self.pane.placeholder = line_filter, Window(), " Reading…"
        self.stop_search()
        self._fetch()

    def catch_up(self) -> None:
        if self._fetching:
            self._is_outdated = True
        else:
            self._fetch()

    def find(
        self, line_filter: LineFilter, step: int, goal: str, others: Sequence[LogId] = ()
    ) -> None:
        """Put the cursor on the next line that this filter lets through."""
        self._start(
            search(self._feed, self._run_id, line_filter, self.pane.cursor, step, others), goal
        )

    def find_first(self, line_filter: LineFilter, goal: str) -> None:
        self._start(search(self._feed, self._run_id, line_filter, None, 1), goal)

    def _start(self, work: Iterator[Searching | Searched], goal: str) -> None:
        self.stop_search()
        self._searching, self._goal = LogRequest(work, self.post_message), goal
        self.show_message("Searching; Esc stops")

    def stop_search(self) -> bool:
        request, self._searching = self._searching, None
        if request:
            request.cancel()
        self.show_message("Search stopped" if request else "")
        return request is not None

    def show_message(self, message: str) -> None:
        self._message = message
        self._show_status()

    def on_moved(self) -> None:
        cursor, window = self.pane.cursor, self.pane.window
        self.show_message(self._message if self._searching else "")
        if cursor is None and self.line_filter and self.line_filter.generation is not None:
            self.set_filter(replace(self.line_filter, generation=None, pinned=None))
        elif cursor is None or not window.low <= cursor <= window.high:
            self._fetch()
        elif window.needs_more_rows(cursor, 2 * self._page):
            self.catch_up()

    def on_filled(self, filled: Filled) -> None:
        if filled.request is not self._fetching:
            return
        if self._stay_in_rotated_file(filled.window):
            return
        shown = (self.pane.window, self.pane.placeholder)
        self.pane.window = self._known = filled.window
        self._progress = f"looking at line {filled.reached:,}…" if filled.reached else ""
        if filled.is_final:
            self._fetching = None
            lines = self._extent.lines
            self.pane.placeholder = " No line passes the filter" if lines else " No lines yet"
            if self.pane.cursor is None or not self._lines_seen or self._is_loading:
                self._lines_seen = lines
            if self._is_outdated:
                self._fetch()
        if shown != (self.pane.window, self.pane.placeholder):
            self.pane.refresh()
        self._show_status()

    def on_searching(self, searching: Searching) -> None:
        if searching.request is self._searching:
            self.show_message(f"Searching, {searching.share:.0%}; Esc stops")

    def on_searched(self, searched: Searched) -> None:
        if searched.request is not self._searching or not self.line_filter:
            return
        self._searching = None
        line_filter = replace(self.line_filter, pinned=searched.found)
        if searched.other_log:
            line_filter = replace(line_filter, log=searched.other_log, generation=None)
        if searched.found is not None:
            self.set_filter(line_filter, searched.found)
        self.show_message(status.search_outcome(searched, self._goal))

    @property
    def _page(self) -> int:
        return max(self.size.height, _MIN_PAGE_ROWS)

    @property
    def _extent(self) -> Extent:
        return self.pane.window.extent or Extent()

    @property
    def _is_loading(self) -> bool:
        return self._extent.bytes_read < self._extent.size

    def _stay_in_rotated_file(self, window: Window) -> bool:
        """In the new file, the cursor's number would be another line."""
        before, cursor = self._generation, self.pane.cursor
        self._generation = window.extent.generation if window.extent else before
        if not self.line_filter or cursor is None or before in (None, self._generation):
            return False
        self.set_filter(replace(self.line_filter, generation=before, only_errors=False), cursor)
        return True

    def _fetch(self) -> None:
        if self.is_opening:
            return
        if self._fetching:
            self._fetching.cancel()
        if self.line_filter:
            count = _PREFETCH_PAGES * self._page
            work = fetch_rows(
                self._feed, self._run_id, self.line_filter, self._known, self.pane.cursor, count
            )
            self._fetching, self._is_outdated = LogRequest(work, self.post_message), False

    def _show_status(self) -> None:
        extent, cursor, row = self._extent, self.pane.cursor, self.pane.row
        parts = [Content.styled(text, "bold") for text in (self._message, self._progress) if text]
        if self.line_filter and self.pane.window.extent:
            if cursor and row and self.pane.window.low <= cursor <= self.pane.window.high:
                cursor = row.number
            parts.append(status.position(cursor, extent, extent.lines - self._lines_seen))
            parts.append(status.active_filters(self.line_filter, extent))
        self._status.update(join_with_dots(*parts), layout=False)

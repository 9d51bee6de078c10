"""Entries of several lines each, with a cursor."""

from bisect import bisect_right
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from runwatch.tui.views.findings.entries import FindingEntry
from runwatch.tui.widgets.cursor_list import CursorList
from runwatch.tui.widgets.styles import wrap_hanging


class EntryList(CursorList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose('log')", "open log", tooltip="Open the log at this line"),
        Binding("enter", "choose('fold')", "symptoms", tooltip="Show or hide the symptoms"),
        Binding("n", "finding(1)", "Next finding", show=False),
        Binding("N", "finding(-1)", "Previous finding", show=False),
        Binding("enter", "choose('run')", "open run", tooltip="Open the run under the cursor"),
    ]

    class Chosen(Message):
        def __init__(self, entry: FindingEntry) -> None:
            super().__init__()
            self.entry = entry

    def __init__(self) -> None:
        super().__init__(classes="box")
        self._entries: Sequence[FindingEntry] = ()
        self._stops: list[int] = []  # the cursor counts these: the entries that have a key
        self._lines: list[Content] = []
        self._starts = [0]  # of each entry, among the lines
        self._enter: str | None = None  # what the footer says of that key

    @property
    def selected(self) -> FindingEntry | None:
        return self._entries[self._stops[self.cursor]] if self._stops else None

    def show(self, entries: Sequence[FindingEntry]) -> None:
        """The cursor keeps its entry, and a scrolled list keeps that on its line of the screen."""
        kept, was_at = self.selected, self._span.start
        self._entries = entries
        self._stops = [index for index, entry in enumerate(entries) if entry.key is not None]
        self._wrap()
        keys = [entries[index].key for index in self._stops]
        nearest = max(min(self.cursor, len(keys) - 1), 0)
        self.cursor = keys.index(kept.key) if kept and kept.key in keys else nearest
        if moved := self._span.start - was_at:
            if self.scroll_offset.y:
                self.scroll_to(y=self.scroll_offset.y + moved, animate=False, immediate=True)
            self.move_to(self.cursor)
        self._offer_enter()

    def move_to(self, index: int) -> None:
        self.cursor = max(min(index, len(self._stops) - 1), 0)
        span = self._span
        self.reveal(span.start if self.cursor else 0, span.stop)
        self._offer_enter()

    def on_resize(self) -> None:
        self._wrap()
        self.move_to(self.cursor)

    def render_line(self, y: int) -> Strip:
        line = self.scroll_offset.y + y
        text = self._lines[line] if line < len(self._lines) else Content()
        return self.paint_line(text, selected=line in self._span)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            index = bisect_right(self._starts, self.scroll_offset.y + offset.y) - 1
            if index in self._stops:
                self.move_to(self._stops.index(index))
                if event.chain == 2:
                    self.action_choose(self._enter)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "choose" or parameters == (self._enter,)

    def action_choose(self, what: str | None) -> None:
        if what and self.selected:
            self.post_message(self.Chosen(self.selected))

    def action_page(self, pages: int) -> None:
        index = bisect_right(self._starts, self._span.start + pages * self.size.height) - 1
        stop = bisect_right(self._stops, index) - 1
        self.move_to(stop + pages if stop == self.cursor else stop)

    def action_finding(self, direction: int) -> None:
        leads = [stop for stop, index in enumerate(self._stops) if self._entries[index].leads]
        if leads:
            count = len(self._stops)
            self.move_to(min(leads, key=lambda to: ((to - self.cursor) * direction - 1) % count))

    def lift(self, key: Hashable) -> None:
        """Put the cursor on that entry, and show some of what follows."""
        self.move_to([self._entries[index].key for index in self._stops].index(key))
        self.reveal(self._span.start, self._span.stop + self.size.height // 2)

    @property
    def _span(self) -> range:
        """The lines under the cursor."""
        if not self._stops:
            return range(0)
        index = self._stops[self.cursor]
        return range(self._starts[index], self._starts[index + 1])

    def _wrap(self) -> None:
        wrapped = [_wrapped(entry, self.text_width) for entry in self._entries]
        self._lines = [line for lines in wrapped for line in lines]
        self._starts = [0, *accumulate(map(len, wrapped))]
        self.virtual_size = Size(0, len(self._lines))
        self.refresh()

    def _offer_enter(self) -> None:
        entry = self.selected
        if entry and entry.fold:
            self._enter = "fold"
        elif entry and entry.evidence:
            self._enter = "log"
        elif entry and entry.run_id:
            self._enter = "run"
        else:
            self._enter = None
        self.refresh_bindings()


def _wrapped(entry: FindingEntry, width: int) -> list[Content]:
    width = max(width - entry.indent - 1, 1)
    if not entry.wraps:
        return [entry.text.truncate(width, ellipsis=True).pad_left(entry.indent)]
    fits = entry.text.cell_length <= width and "\n" not in entry.text.plain
    lines = [entry.text] if fits else wrap_hanging([entry.text], width)
    return [line.pad_left(entry.indent) for line in lines]

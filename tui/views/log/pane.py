"""Draws the rows around a cursor, and moves it. With no cursor it follows the end."""

from functools import cache
from itertools import chain, repeat
from typing import ClassVar

from rich.cells import set_cell_size
from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

from runwatch.model.paging import Gap, LogLine, Row
from runwatch.model.search_pattern import search_pattern
from runwatch.tui.views.log.window import Window
from runwatch.tui.widgets.styles import lines, mark, muted

_SIDEWAYS = 24
_WHEEL_ROWS = 3
_MAX_HIGHLIGHTS = 50  # in a line
_NARROW = 50  # below this width the line numbers give way to the text


class Moved(Message):
    def can_replace(self, message: Message) -> bool:
        return isinstance(message, Moved)


class LogPane(Widget, can_focus=True):
    DEFAULT_CSS = "LogPane { height: 1fr; text-wrap: nowrap; text-overflow: clip; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,k", "move(-1)", "up", show=False, tooltip="Go up, and stop following"),
        Binding("down,j", "move(1)", "down", show=False, tooltip="Go down"),
        Binding("pageup", "page(-1)", "page up", show=False, tooltip="Go up a page"),
        Binding("pagedown", "page(1)", "page down", show=False, tooltip="Go down a page"),
        Binding("home,g", "go(1)", "start", show=False, tooltip="Go to the first line"),
        Binding("end,G", "go(None)", "follow", show=False, tooltip="Go to the end and follow it"),
        Binding("left", "shift(-1)", "left", show=False, tooltip="Scroll long lines left"),
        Binding("right", "shift(1)", "right", show=False, tooltip="Scroll long lines right"),
        Binding("w", "wrap", "wrap", show=False, tooltip="Wrap long lines, or cut them"),
    ]

    def __init__(self, cursor: int | None) -> None:
        super().__init__()
        self.window = Window()
        self.cursor = cursor  # a line number
        self.search_text = ""
        self.placeholder = ""  # shown while there are no rows
        self._top: int | None = None  # the first line shown; None puts the cursor in the middle
        self._left = 0
        self._wraps = False
        self._shown: list[Row] = []  # for each line of the screen

    @property
    def row(self) -> Row | None:
        rows = self.window.rows
        return rows[self.window.position(self.cursor)] if rows else None

    def center_on(self, number: int | None) -> None:
        """A line that is not in view comes to the middle."""
        if not any(row.number == number for row in self._shown):
            self._top = None
        self.cursor = number

    def action_go(self, number: int | None) -> None:
        self.center_on(number)
        self._put_cursor(number)

    def action_move(self, rows: int) -> None:
        window = self.window
        if window.rows and (rows < 0 or self.cursor is not None):
            at = min(max(window.position(self.cursor) + rows, 0), len(window.rows) - 1)
            self._put_cursor(window.rows[at].number)

    def action_page(self, direction: int) -> None:
        window, rows = self.window, direction * max(len(set(self._shown)) - 1, 1)
        if window.rows:
            top = min(max(window.position(self._top) + rows, 0), len(window.rows) - 1)
            self._top = window.rows[top].number
            self.action_move(rows)

    def action_shift(self, direction: int) -> None:
        longest = max((_text(row).cell_length for row in self._shown), default=0)
        last = max(longest - self.size.width // 2, 0)
        self._left = min(
            max(self._left + direction * min(_SIDEWAYS, self.size.width // 2), 0), last
        )
        self.refresh()

    def action_wrap(self) -> None:
        self._wraps, self._left = not self._wraps, 0
        self.refresh()

    def on_mouse_scroll_up(self) -> None:
        self.action_move(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self) -> None:
        self.action_move(_WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        if 0 <= event.y < len(self._shown):
            self._put_cursor(self._shown[event.y].number)

    def render(self) -> Content:
        rows, height = self.window.rows, self.size.height
        if not rows:
            self._shown = []
            return lines(muted(self.placeholder).wrap(max(self.size.width, 8)))
        at = self.window.position(self.cursor)
        drawn = cache(lambda index: self._draw(rows[index], index == at))

        def first_within(room: int, last: int) -> int:
            """The earliest row from which all up to `last` fit."""
            room -= len(drawn(last))
            while last and (room := room - len(drawn(last - 1))) >= 0:
                last -= 1
            return last

        if self._top is None or self.cursor is None:
            top = first_within(height // 2, at)
        else:
            top = min(self.window.position(self._top), at)
        top = max(top, first_within(height, at))
        if len(rows) - top < height:
            top = min(top, first_within(height, len(rows) - 1))
        shown: list[tuple[Row, Content]] = []
        for index in range(top, len(rows)):
            if len(shown) < height:
                shown += [(rows[index], part) for part in drawn(index)]
        self._shown = [row for row, _ in shown[:height]]
        if self.cursor is None or self.window.low <= self.cursor <= self.window.high:
            self._top = rows[top].number
        return lines(part for _, part in shown[:height])

    def _put_cursor(self, number: int | None) -> None:
        self.cursor = number
        self.refresh()
        self.post_message(Moved())

    def _draw(self, row: Row, is_current: bool) -> list[Content]:
        is_current &= self.cursor is not None
        extent, width = self.window.extent, self.size.width
        digits = len(str(extent.lines)) if extent and width >= _NARROW else 0
        number = f"{row.number:>{digits}} " if digits else ""
        sign = mark("critical" if isinstance(row, LogLine) and row.is_error else None) + " "
        room = max(width - len(number) - 3, 4)
        if self._wraps or isinstance(row, Gap):
            parts = _text(row, self.search_text)[: room * self.size.height].fold(room) or [
                Content()
            ]
        else:
            text = _text(row, self.search_text)
            start = len(set_cell_size(text.plain, self._left)) if self._left else 0
            parts = [text[start : start + room + 1].truncate(room, ellipsis=True)]
        edge = ("▌", "$accent") if is_current else " "
        gutters = chain([muted(number) + sign], repeat(Content.blank(len(number) + 2)))
        drawn = [Content.assemble(edge, g, part) for g, part in zip(gutters, parts, strict=False)]
        if is_current:
            return [part.truncate(width, pad=True).stylize_before("on $panel") for part in drawn]
        return drawn


def _text(row: Row, search_text: str = "") -> Content:
    if isinstance(row, Gap):
        message = f"Lines {row.number:,} to {row.last:,} are out of reach: {row.reason}"
        return Content.styled(message, "$warning")
    text = Content.styled(row.text, "$error") if row.is_error else Content(row.text)
    for start, end in (
        search_pattern(search_text).spans(row.text, _MAX_HIGHLIGHTS) if search_text else ()
    ):
        text = text.stylize("reverse", start, end)
    return Content.assemble((f"({row.ranks} ranks) ", "$accent"), text) if row.ranks > 1 else text

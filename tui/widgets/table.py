"""A table that can be sorted and filtered, and whose cursor stays on its row."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import ClassVar, Generic

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip

from runwatch.tui.widgets.columns import GAP, Column, Measure, Row, Sort, fit_columns
from runwatch.tui.widgets.cursor_list import POINTER, CursorList
from runwatch.tui.widgets.listing import Listing
from runwatch.tui.widgets.styles import MUTED, muted


class Table(CursorList, Generic[Row, Measure]):
    """A subclass gives its listing new rows, then calls `update`."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("less_than_sign", "sort(-1)", "Sort by the previous column", show=False),
        Binding("i", "invert", "Invert the order", show=False),
    ]

    def __init__(
        self, listing: Listing[Row, Measure], columns: Sequence[Column[Row, Measure]]
    ) -> None:
        super().__init__(classes="box")
        self.listing = listing
        self._available = self.columns = columns
        self._lines: dict[Hashable, Strip] = {}  # kept, so that moving costs little

    def action_open(self) -> None:
        raise NotImplementedError

    def is_dim(self, row: Row) -> bool:
        return False

    @property
    def selected_text(self) -> str | None:
        if not self.listing:
            return None
        row = self.listing.row(self.listing.rows[self.cursor])
        return ", ".join(
            f"{column.sort.name} {column.cell(row, 255).plain}"
            for column in self._available
            if column.sort and not column.drawn
        )

    def update(self, columns: Sequence[Column[Row, Measure]], kept: Hashable) -> None:
        """`kept` is the identity of the row that the cursor should stay on."""
        self._available = columns
        self._lay_out()
        self._relist()
        self._stay_on(kept)

    def narrow(self, wanted: str, only_trouble: bool) -> None:
        kept = self.listing.identity_at(self.cursor)
        self.listing.narrow(wanted, only_trouble)
        self._relist()
        self.move_to(self.listing.position_of(kept) or 0)
        self.refresh_bindings()

    def move_to_row(self, identity: Hashable) -> None:
        if self.listing.position_of(identity) is None:
            self.narrow("", only_trouble=False)
        self.move_to(self.listing.position_of(identity) or 0)

    def move_to(self, index: int) -> None:
        self.listing.hold()
        self._place_cursor(index)

    def _place_cursor(self, position: int) -> None:
        self.cursor = max(min(position, len(self.listing) - 1), 0)
        self.reveal(self.cursor, self.cursor + 1)  # the headings take a line

    def on_resize(self) -> None:
        self._lay_out()
        self._place_cursor(self.cursor)

    def render_line(self, y: int) -> Strip:
        position = self.scroll_offset.y + y - 1
        if y == 0:
            return self.paint_line(Content().join(map(self._heading, self.columns)))
        if position >= len(self.listing):
            lacks = "matches" if self.listing.wanted else "in view has an alarm"
            nothing = f"No {self.listing.NOUN} {lacks}."
            return self.paint_line(muted("" if position else f"{nothing} Esc shows them all."))
        index = int(self.listing.rows[position])
        if position == self.cursor:
            return self.paint_line(self._line(index), selected=True)
        key = (index, self.visual_style)
        if key not in self._lines:
            self._lines[key] = self.paint_line(self._line(index))
        return self._lines[key]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None:
            return
        if offset.y == 0:
            self._click_heading(offset.x)
        elif offset.y <= len(self.listing) - self.scroll_offset.y:
            self.move_to(self.scroll_offset.y + offset.y - 1)
            if event.chain == 2:
                self.action_open()

    def action_trouble(self, direction: int) -> None:
        position = self.listing.next_in_trouble(self.cursor, direction)
        if position is None:
            self.notify(f"No listed {self.listing.NOUN} is in trouble")
        else:
            self.move_to(position)

    def action_sort(self, direction: int) -> None:
        sorts = [column.sort for column in self.columns if column.sort] or [self.listing.sort]
        names = [sort.name for sort in sorts]
        at = names.index(self.listing.sort.name) if self.listing.sort.name in names else 0
        self._sort_by(sorts[(at + direction) % len(sorts)])

    def action_invert(self) -> None:
        self._sort_by(replace(self.listing.sort, falling=not self.listing.sort.falling))

    def _click_heading(self, x: int) -> None:
        edge = len(POINTER)
        for column in self.columns:
            edge += column.width + GAP
            if x < edge:
                if self._sorts_by(column):
                    self.action_invert()
                elif column.sort:
                    self._sort_by(column.sort)
                return

    def _sorts_by(self, column: Column[Row, Measure]) -> bool:
        return column.sort is not None and column.sort.name == self.listing.sort.name

    def _sort_by(self, sort: Sort[Measure]) -> None:
        self.listing.sort_by(sort)
        self._relist()
        self.move_to(0)

    def _stay_on(self, kept: Hashable) -> None:
        """Keep the cursor on its row, and in a scrolled table that row on its line."""
        position = None if kept is None else self.listing.position_of(kept)
        if position is None:
            position = max(min(self.cursor, len(self.listing) - 1), 0)
        if position != self.cursor:
            if top := self.scroll_offset.y:
                top += position - self.cursor
            top = max(top, position + 2 - self.size.height)
            self.cursor = position
            self.scroll_to(y=top, animate=False, immediate=True, force=True)

    def _relist(self) -> None:
        self.border_title = Content(self.listing.title)
        self.virtual_size = Size(0, len(self.listing) + 1)
        self.refresh()

    def _lay_out(self) -> None:
        self.columns = fit_columns(self._available, self.text_width)
        self._lines = {}

    def _heading(self, column: Column[Row, Measure]) -> Content:
        if not self._sorts_by(column) or self.listing.sort == self.listing.default_sort:
            return column.fit(muted(column.heading)) + " " * GAP
        heading = column.heading.rjust(column.width if column.right else 0)
        arrow = "▼" if self.listing.sort.falling else "▲"
        return Content.styled((heading + arrow).ljust(column.width + GAP), "$accent")

    def _line(self, index: int) -> Content:
        row = self.listing.row(index)
        cells = (column.fit(column.cell(row, column.width)) for column in self.columns)
        line = Content(" " * GAP).join(cells)
        return line.stylize_before(MUTED) if self.is_dim(row) else line

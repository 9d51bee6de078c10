"""The table of ranks. It draws only the lines in view, so thousands cost no more than ten."""

from collections.abc import Sequence
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.visual import Visual

from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.tui.look import MUTED, muted
from runwatch.tui.overview.rank_columns import GAP, Column, columns_for
from runwatch.tui.ranks import Row, identity

_POINTER = "▌"  # the cursor, for terminals that show no colour


def matches(row: Row, words: Sequence[str]) -> bool:
    """A number must be the whole rank or pid; other words may be any part of the row's text."""
    rank = row.rank
    device = rank.device.name if rank.device else None
    text = " ".join(filter(None, (rank.host, device, row.status))).lower()
    numbers = (str(rank.rank), str(rank.pid))
    return all(word in numbers if word.isdecimal() else word in text for word in words)


class RankTable(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"rank-table--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the rank under the cursor"),
        Binding("down,j", "move(1)", "Next rank", show=False),
        Binding("up,k", "move(-1)", "Previous rank", show=False),
        Binding("pagedown", "page(1)", "Next page", show=False),
        Binding("pageup", "page(-1)", "Previous page", show=False),
        Binding("home,g", "jump(0)", "First rank", show=False),
        Binding("end,G", "jump(-1)", "Last rank", show=False),
    ]

    class Opened(Message):
        def __init__(self, rank: Rank) -> None:
            super().__init__()
            self.rank = rank

    def __init__(self) -> None:
        super().__init__(classes="box")
        self._run = Run("", "unknown")
        self._snapshot = Snapshot(0)
        self._ranks: Sequence[Rank] = ()
        self._columns: list[Column] = []
        self._cursor = 0
        self._wanted = ""

    @property
    def selected(self) -> Rank | None:
        return self._ranks[self._cursor] if self._ranks else None

    def show(self, run: Run, snapshot: Snapshot, wanted: str) -> None:
        selected = self.selected if run.id == self._run.id else None
        self._run, self._snapshot, self._ranks = run, snapshot, run.ranks
        title = "ranks"
        if words := wanted.lower().split():
            self._ranks = [rank for rank in run.ranks if matches(self._row(rank), words)]
            title = f"{len(self._ranks):,} of {len(run.ranks):,} ranks match {wanted}"
        self.border_title = Content(title)
        self.virtual_size = Size(0, len(self._ranks) + 1)
        self._lay_out()
        fallback = self._cursor if wanted == self._wanted else 0
        self._wanted = wanted
        position = self._position_of(selected, fallback) if selected else 0
        if position != self._cursor:
            self._move_to(position)

    def on_resize(self) -> None:
        self._lay_out()
        self._move_to(self._cursor)

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y - 1
        style = self.visual_style
        if y == 0:
            line = self._line(" ", [muted(column.heading) for column in self._columns])
        elif index < len(self._ranks):
            line = self._rank_line(index)
            if index == self._cursor:
                style = self.get_visual_style("rank-table--cursor")
        else:
            line = muted("" if index else " No rank matches. Esc clears the filter.")
        width = self.scrollable_content_region.width
        return Visual.to_strips(self, line.truncate(width, pad=True), width, 1, style, pad=True)[0]

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset and 0 < offset.y <= len(self._ranks) - self.scroll_offset.y:
            self._move_to(self.scroll_offset.y + offset.y - 1)
            if event.chain == 2:
                self.action_open()

    def action_open(self) -> None:
        if self.selected:
            self.post_message(self.Opened(self.selected))

    def action_move(self, rows: int) -> None:
        self._move_to(self._cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * self._page_rows)

    def action_jump(self, index: int) -> None:
        self._move_to(index if index >= 0 else len(self._ranks) + index)

    @property
    def _page_rows(self) -> int:
        return max(self.size.height - 1, 1)

    def _move_to(self, index: int) -> None:
        self._cursor = max(min(index, len(self._ranks) - 1), 0)
        top = max(min(self.scroll_offset.y, self._cursor), self._cursor - self._page_rows + 1)
        self.scroll_to(y=top, animate=False)
        self.refresh()

    def _position_of(self, selected: Rank, fallback: int) -> int:
        wanted = identity(selected)
        nearest = max(min(fallback, len(self._ranks) - 1), 0)
        if self._ranks and identity(self._ranks[nearest]) == wanted:
            return nearest
        return next((i for i, rank in enumerate(self._ranks) if identity(rank) == wanted), nearest)

    def _lay_out(self) -> None:
        self._columns = columns_for(
            self._run.ranks, self.scrollable_content_region.width - len(_POINTER)
        )
        self.refresh()

    def _row(self, rank: Rank) -> Row:
        return Row.of(rank, self._run, self._snapshot)

    def _rank_line(self, index: int) -> Content:
        row = self._row(self._ranks[index])
        cells = [column.cell(row, column.width) for column in self._columns]
        line = self._line(_POINTER if index == self._cursor else " ", cells)
        return line if row.stale_s is None else line.stylize_before(MUTED)

    def _line(self, pointer: str, cells: Sequence[Content]) -> Content:
        fitted = (column.fit(cell) for column, cell in zip(self._columns, cells, strict=True))
        return Content.styled(pointer, "$accent") + Content(" " * GAP).join(fitted)

"""A table, and the line on which its filter is typed."""

from typing import Any

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.widgets import Input, Label

from runwatch.tui.widgets.table import Table


def pane_keys(noun: str, filtered_by: str) -> list[BindingType]:
    # With priority, the focus has moved before the next typed key arrives.
    return [
        Binding("slash", "filter", "filter", priority=True, tooltip=f"Filter by {filtered_by}"),
        Binding("exclamation_mark", "only_trouble", "trouble", tooltip=f"Only {noun}s in trouble"),
        Binding("greater_than_sign", "sort", "sort", tooltip="Sort by the next column"),
        Binding("enter", "keep", "keep filter", priority=True),
        Binding("escape", "clear", f"all {noun}s", priority=True, tooltip=f"Show every {noun}"),
    ]


class TablePane(Vertical):
    """A subclass binds `pane_keys`."""

    DEFAULT_CSS = """
    TablePane { height: 1fr; layers: table prompt; }
    TablePane > Horizontal { layer: prompt; dock: bottom; height: 1; display: none; }
    TablePane Label { padding: 0 1; color: $accent; background: $surface; text-style: bold; }
    TablePane Input { width: 1fr; }
    """

    def __init__(self, table: Table[Any, Any], hint: str) -> None:
        super().__init__()
        self.table = table
        self._field = Input(placeholder=hint, compact=True, select_on_focus=False, max_length=200)
        self._prompt = Horizontal(Label("/"), self._field)

    @property
    def _typing(self) -> bool:
        return self.screen.focused is self._field

    def compose(self) -> ComposeResult:
        yield self.table
        yield self._prompt

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        listing = self.table.listing
        return {
            "filter": not self._typing,
            "only_trouble": listing.only_trouble or bool(listing.in_trouble.any()),
            "sort": len(listing.order) > 1,
            "keep": self._typing,
            "clear": self._typing or bool(listing.wanted) or listing.only_trouble,
        }.get(action, True)

    def action_filter(self) -> None:
        self._field.value = self.table.listing.wanted
        self._field.cursor_position = len(self._field.value)
        self._prompt.display = True
        self.screen.set_focus(self._field)

    def action_keep(self) -> None:
        self.on_input_changed()  # the last typed key may not have been announced yet
        self.screen.set_focus(self.table)

    def action_clear(self) -> None:
        self.screen.set_focus(self.table)
        self.table.narrow("", only_trouble=False)

    def action_sort(self) -> None:
        self.table.action_sort(1)

    def action_only_trouble(self) -> None:
        self.table.narrow(self.table.listing.wanted, not self.table.listing.only_trouble)

    def on_input_changed(self) -> None:
        if self._typing:
            self.table.narrow(self._field.value, self.table.listing.only_trouble)

    def on_descendant_blur(self) -> None:
        self._prompt.display = self._typing

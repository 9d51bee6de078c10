"""The keys of the view underneath, listed from its real bindings."""

from collections import defaultdict
from collections.abc import Iterable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import ActiveBinding, Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from runwatch.tui.look import lines
from runwatch.tui.panes import Page


class Help(ModalScreen[None]):
    # A modal screen hides the app's keys, so those that work everywhere are named again.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,question_mark", "app.pop_screen"),
        Binding("e", "app.export"),
        Binding("q,ctrl+c", "app.quit"),
    ]

    def __init__(self, bindings: Iterable[ActiveBinding]) -> None:
        super().__init__()
        self._listed = [active.binding for active in bindings if _worth_listing(active.binding)]

    def compose(self) -> ComposeResult:
        keys: dict[str, list[str]] = defaultdict(list)
        for binding in self._listed:
            meaning = binding.tooltip or binding.description
            keys[meaning.capitalize() if meaning.istitle() else meaning].append(
                self.app.get_key_display(binding)
            )
        rows = (
            Content.assemble((f"{' '.join(names):>9}  ", "bold $accent"), meaning)
            for meaning, names in keys.items()
        )
        with Page(classes="box") as page:
            page.border_title = "keys"
            page.border_subtitle = "esc closes"
            yield Static(lines(rows))


def _worth_listing(binding: Binding) -> bool:
    """Leave out Textual's own keys for sideways scrolling, focus, copying and quitting."""
    return not (
        binding.key.startswith(("ctrl+", "super+"))
        or binding.action.endswith(("_left", "_right", "focus_next", "focus_previous"))
    )

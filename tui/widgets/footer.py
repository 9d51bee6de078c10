"""The bottom line of every view: as many of its keys as fit, the most useful first."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum, auto

from textual import events
from textual.binding import ActiveBinding
from textual.content import Content
from textual.widget import Widget

from runwatch.tui.views.base import View
from runwatch.tui.widgets.styles import muted

_GAP = "  "


class Priority(IntEnum):
    """Hints of a later priority are dropped first."""

    ALWAYS = auto()
    BACK = auto()
    LEADING = auto()
    OTHER_VIEWS = auto()  # on the overview, the other views matter more than its lesser keys
    OWN = auto()
    GLOBAL = auto()


@dataclass(frozen=True, slots=True)
class Hint:
    key: str  # what a click presses
    text: Content
    priority: Priority

    @property
    def width(self) -> int:
        return self.text.cell_length + len(_GAP)


class Footer(Widget):
    ALLOW_SELECT = False

    _hints: Sequence[Hint] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.update())
        self.update()

    def update(self) -> None:
        hints = self._read_bindings()
        if hints != self._hints:
            self._hints = hints
            self.refresh()

    def render(self) -> Content:
        return Content(_GAP).join(hint.text for hint in self._fitting())

    def on_click(self, event: events.Click) -> None:
        edge = self.gutter.left
        for hint in self._fitting():
            edge += hint.width
            if event.x < edge:
                self.app.simulate_key(hint.key)
                return

    def _fitting(self) -> list[Hint]:
        room, kept = self.size.width + len(_GAP), set()
        for hint in sorted(self._hints, key=lambda hint: hint.priority):
            room -= hint.width
            if room >= 0 or hint.priority is Priority.ALWAYS:
                kept.add(hint.key)
        return [hint for hint in self._hints if hint.key in kept]

    def _read_bindings(self) -> list[Hint]:
        """Keys with one description, such as a pair for back and forth, share a hint."""
        groups: dict[str, dict[str, ActiveBinding]] = {}
        useless = self._useless_actions()
        for active in self.screen.active_bindings.values():
            binding = active.binding
            if binding.show and active.enabled and binding.action not in useless:
                words = binding.group.description if binding.group else binding.description
                groups.setdefault(words, {}).setdefault(binding.action, active)
        hints: list[Hint] = []
        for words, actions in groups.items():
            first, *_ = members = list(actions.values())
            keys = " ".join(self.app.get_key_display(member.binding) for member in members)
            text = Content.assemble((keys, "bold $accent"), " ", muted(words))
            hints.append(Hint(first.binding.key, text, self._priority(first, len(hints))))
        return sorted(hints, key=lambda hint: hint.priority is not Priority.BACK)

    def _useless_actions(self) -> set[str]:
        """Those that open this very view, or an empty one."""
        from runwatch.tui.views.registry import VIEWS, empty_views

        here = self.screen
        assert isinstance(here, View)
        names = {name for name, (_, view, _) in VIEWS.items() if view is type(here)}
        if here.snapshot:
            names |= empty_views(here.snapshot, here.run)
        return {f"visit({name!r})" for name in names}

    def _priority(self, active: ActiveBinding, position: int) -> Priority:
        action = active.binding.action
        if action in ("help", "quit"):
            return Priority.ALWAYS
        if active.binding.key == "escape":
            return Priority.BACK
        if action in ("next_run", "replay_failure") or action.startswith("replay_seek"):
            # These are offered only where they apply.
            return Priority.LEADING
        view = self.screen
        assert isinstance(view, View)
        if active.node is not self.app:
            return Priority.LEADING if position < view.LEADING_KEYS else Priority.OWN
        is_offered = view.OFFERS_VIEWS and action.startswith("visit")
        return Priority.OTHER_VIEWS if is_offered else Priority.GLOBAL

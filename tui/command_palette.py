"""What the command palette offers: whatever a key would do now, and each run by name."""

from collections.abc import Iterator
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from runwatch.tui.keys import key_help
from runwatch.tui.views.base import View
from runwatch.tui.widgets.styles import muted

_KEY_WIDTH = 7


class Commands(Provider):
    async def discover(self) -> Hits:
        for hit in self._hits():
            yield hit

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for hit in self._hits():
            if score := matcher.match(hit.text or ""):
                yield Hit(score, hit.display, hit.command, hit.text)

    def _hits(self) -> Iterator[DiscoveryHit]:
        view = self.screen
        if not isinstance(view, View):
            return
        for entry in sorted(key_help(view), key=lambda entry: not entry.everywhere):
            node, binding, enabled, _ = entry.active
            if enabled and binding.tooltip and binding.action != "command_palette":
                press = partial(self.app.run_action, binding.action, node)
                text = f"{binding.description} {entry.words}"
                yield DiscoveryHit(_row(entry.keys[0], entry.words), press, text)
        for run in view.snapshot.runs if view.snapshot else ():
            words = f"Switch to run {run.title} ({run.state})"
            yield DiscoveryHit(_row("", words), partial(view.go_to_run, run.id), words)


def _row(key: str, words: str) -> Content:
    return muted(key).truncate(_KEY_WIDTH, pad=True) + words

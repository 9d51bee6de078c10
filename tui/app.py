"""The app: brings snapshots from the feed to the views."""

import asyncio
import signal
from pathlib import Path
from time import monotonic
from typing import ClassVar

from textual import work
from textual.app import App
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.reactive import var

from runwatch.model.feed import Feed
from runwatch.model.problem import Problem
from runwatch.model.snapshot import Snapshot
from runwatch.reports.export import export
from runwatch.tui.help import Help
from runwatch.tui.look import THEME
from runwatch.tui.overview.view import Overview
from runwatch.tui.places import PLACE_KEYS, PLACES
from runwatch.tui.view import View


class Arrived(Message):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self.snapshot = snapshot

    def can_replace(self, message: Message) -> bool:
        """A busy screen skips to the newest snapshot and builds no backlog."""
        return isinstance(message, Arrived)


class RunwatchApp(App[None]):
    TITLE = "runwatch"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *PLACE_KEYS,
        Binding("e", "export", "export", tooltip="Write a Markdown snapshot into this folder"),
        Binding("question_mark", "help", "help", tooltip="List the keys"),
        Binding("q", "quit", "quit", tooltip="Quit; the job is not affected"),
        Binding("ctrl+c", "interrupt", system=True, show=False),
    ]

    snapshot: var[Snapshot | None] = var(None)
    arrived_at = var(0.0)  # of the snapshot, on the monotonic clock

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self.feed = feed
        self.register_theme(THEME)
        self.theme = THEME.name

    def get_default_screen(self) -> Overview:
        return Overview(self.feed)

    def on_mount(self) -> None:
        self.follow_feed()

    async def on_unmount(self) -> None:
        await asyncio.to_thread(self.feed.close)

    @work(thread=True)
    def follow_feed(self) -> None:
        for snapshot in self.feed.snapshots():
            self.post_message(Arrived(snapshot))

    def on_arrived(self, message: Arrived) -> None:
        self.arrived_at = monotonic()
        self.snapshot = message.snapshot

    def action_interrupt(self) -> None:
        self.exit(return_code=128 + signal.SIGINT)

    def action_help(self) -> None:
        self.push_screen(Help(self.screen.active_bindings.values()))

    def action_visit(self, name: str) -> None:
        _, wanted, _ = PLACES[name]
        if isinstance(self.screen, View):
            self.screen.visit(wanted)

    def action_export(self) -> None:
        if self.snapshot is None:
            self.notify("Nothing has been read yet")
        else:
            self.write_markdown(self.snapshot)

    @work(thread=True)
    def write_markdown(self, snapshot: Snapshot) -> None:
        try:
            path = export(snapshot, Path())
        except Problem as problem:
            self.notify(str(problem), severity="error", timeout=15, markup=False)
        else:
            self.notify(f"Wrote {path.absolute()}", timeout=8, markup=False)

"""What all full-screen views share."""

from textual.binding import Binding
from textual.screen import Screen

from runwatch.model.feed import Feed
from runwatch.model.snapshot import Run, Snapshot

BACK = Binding("escape", "app.pop_screen", "back", tooltip="Go back")


class View(Screen[None]):
    """A screen about one run. A subclass composes its widgets and fills them in `draw`."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-tiny"), (16, "-short"), (34, "-tall")]  # noqa: RUF012

    def __init__(self, feed: Feed, run_id: str | None = None) -> None:
        super().__init__()
        self.feed = feed
        self.run_id = run_id
        self.snapshot: Snapshot | None = None

    def draw(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    @property
    def run(self) -> Run | None:
        runs = self.snapshot.runs if self.snapshot else ()
        return next((run for run in runs if run.id == self.run_id), None)

    def redraw(self) -> None:
        """Draw the newest snapshot, unless another view hides this one."""
        if self.snapshot is not None and self.is_current:
            with self.app.batch_update():
                self.draw(self.snapshot)

    def open(self, view: "View") -> None:
        """Put another view on top; a key that repeats before it appears opens no second one."""
        if self.is_active:
            self.app.push_screen(view)

    def on_mount(self) -> None:
        self.watch(self.app, "snapshot", self._receive)

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def _receive(self, snapshot: Snapshot | None) -> None:
        self.snapshot = snapshot
        self.redraw()

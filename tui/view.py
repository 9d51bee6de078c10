"""What all full-screen views share."""

from typing import ClassVar

from textual.binding import Binding
from textual.screen import Screen

from runwatch.model.feed import Feed
from runwatch.model.snapshot import Rank, Run, Snapshot

BACK = Binding("escape", "app.pop_screen", "back", tooltip="Go back")


class View(Screen[None]):
    """A screen about one run. A subclass composes its widgets and fills them in `draw`."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-tiny"), (16, "-short"), (34, "-tall")]  # noqa: RUF012

    NEEDS_RUN: ClassVar[bool] = True

    def __init__(self, feed: Feed, run_id: str | None = None) -> None:
        super().__init__()
        self.feed = feed
        self.run_id = run_id
        self.snapshot: Snapshot | None = None

    @classmethod
    def opened_from(cls, view: "View") -> "View":
        """A subclass may take more from that view, such as its rank."""
        return cls(view.feed, view.run_id)

    def draw(self, snapshot: Snapshot) -> None:
        raise NotImplementedError

    def revisit(self) -> None:
        """The key that opens this view was pressed in it."""

    def copyable(self) -> str | None:
        """What `y` copies: the thing under the cursor, as plain text."""
        return None

    @property
    def rank(self) -> Rank | None:
        """The rank that this view is about, if it is about one."""
        return None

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

    def visit(self, wanted: "type[View]") -> None:
        if type(self) is wanted:
            self.revisit()
        elif self.run is None and wanted.NEEDS_RUN:
            self.notify("No run has been found")
        else:
            self.open(wanted.opened_from(self))

    def on_mount(self) -> None:
        self.watch(self.app, "snapshot", self._receive)

    def on_screen_resume(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def _receive(self, snapshot: Snapshot | None) -> None:
        self.snapshot = snapshot
        self.redraw()

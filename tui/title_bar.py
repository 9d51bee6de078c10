"""The top line of every view: where you are, and how old the figures are."""

from time import monotonic

from textual.content import Content
from textual.widget import Widget

from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.units import age, counted
from runwatch.tui.look import dotted, muted


class TitleBar(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._place = Content()
        self._labels = Content()
        self._arrived_at = 0.0
        self._written_at: float | None = None  # on the monotonic clock

    def on_mount(self) -> None:
        self.auto_refresh = 1  # the figures grow older even when the feed has no news
        self.watch(self.app, "arrived_at", self._note_arrival)

    def _note_arrival(self, at: float) -> None:
        self._arrived_at = at

    def show(self, snapshot: Snapshot, run: Run | None, page: str | None = None) -> None:
        self._labels = _labels(snapshot, run)
        self._place = _place(run, page) if run else Content()
        self._written_at = None
        if run and run.written_at is not None:
            self._written_at = self._arrived_at - max(snapshot.taken_at - run.written_at, 0)
        self.refresh()

    def render(self) -> Content:
        left = Content.assemble(("runwatch", "bold $accent"), "  ", self._labels)
        right = Content()
        if self._written_at is not None:
            right = muted(f"  last step {age(monotonic() - self._written_at)} ago")
        room = max(self.size.width - right.cell_length, left.cell_length)
        return (left + self._place).truncate(room, ellipsis=True, pad=True) + right


def _labels(snapshot: Snapshot, run: Run | None) -> Content:
    """What must survive the narrowest terminal."""
    labels = []
    if snapshot.simulated:
        labels.append(Content.styled(" simulated ", "bold reverse $accent"))
    if run and len(snapshot.runs) > 1:
        position = [other.id for other in snapshot.runs].index(run.id) + 1
        labels.append(Content.styled(f"run {position} of {len(snapshot.runs)}", "$accent"))
    if run and snapshot.loading:
        labels.append(Content.styled("loading…", "$accent"))
    return Content().join(label + "  " for label in labels)


def _place(run: Run, page: str | None) -> Content:
    if page:
        return Content.assemble(run.id, muted(" / "), (page, "bold"))
    hosts = {rank.host for rank in run.ranks if rank.host}
    size = counted(len(run.ranks), "rank") + (f" on {counted(len(hosts), 'host')}" if hosts else "")
    return dotted(
        Content.styled(run.id, "bold"),
        muted(size) if run.ranks else None,
        muted(", ".join(run.formats)),
    )

"""Where each rank is in its Python code. Stacks are taken only when the key is pressed."""

from collections.abc import Iterator
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.message import Message

from runwatch.model.snapshot import Snapshot
from runwatch.model.stacks import StackGroup, Stacks
from runwatch.model.units import age
from runwatch.outputs.reports.stacks import group_title
from runwatch.outputs.reports.wording import NO_RANK_FOR_STACKS
from runwatch.tui.views.base import BACK, View
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.panes import ScrollPane, TextPane
from runwatch.tui.widgets.styles import FAINT, lines, marked, muted, wrap_hanging
from runwatch.tui.widgets.title_bar import TitleBar

_FRAME = 5  # borders, padding and the scroll bar


class Answered(Message):
    def __init__(self, rank_in_view: bool) -> None:
        super().__init__()
        self.rank_in_view = rank_in_view


class StacksView(View):
    BINDINGS: ClassVar[list[BindingType]] = [BACK]
    SUBJECT: ClassVar[str] = "stacks"
    PANE_TITLE: ClassVar[str] = "stacks, innermost call first"
    KEY: ClassVar[str] = "s"
    SAMPLED_S: ClassVar[int] = 0
    ASKING: ClassVar[str] = "Taking the ranks' stacks…"

    _asking = True  # from the start, so that a key that repeats asks once
    _rank_in_view = True
    _paused = False
    _outdated: Snapshot | None = None  # the answer shows only in the snapshot after this one

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield TextPane("notices")
        with ScrollPane():
            yield TextPane("stacks", title=self.PANE_TITLE)
        yield Footer()

    def on_mount(self) -> None:
        self.watch(self.app, "paused", self._note_pause)
        self._ask()

    def _note_pause(self, paused: bool) -> None:
        self._paused = paused
        self.redraw()

    def text_to_copy(self) -> str | None:
        return lines(self.body()).plain or None

    def taken_at(self) -> float | None:
        return self.run.stacks.taken_at if self.run and self.run.stacks else None

    def body(self) -> Iterator[Content]:
        if self.run and self.run.stacks:
            yield from _in_full(self.run.stacks)

    def revisit(self) -> None:
        if not self._asking:
            self._asking = True
            self.redraw()
            self._ask()

    @work(thread=True)
    def _ask(self) -> None:
        self.post_message(Answered(self.feed.take_stacks(self.SAMPLED_S)))

    def on_answered(self, message: Answered) -> None:
        self._asking, self._rank_in_view = False, message.rank_in_view
        self._outdated = self.snapshot if message.rank_in_view else None
        self.redraw()

    def draw(self, snapshot: Snapshot) -> None:
        self.query_one(TitleBar).show(snapshot, self.run, self.SUBJECT)
        width = self.size.width - _FRAME
        self.query_one("#notices", TextPane).show(wrap_hanging(self._status(snapshot), width))
        self.query_one("#stacks", TextPane).show(wrap_hanging(self.body(), width))

    def _status(self, snapshot: Snapshot) -> Iterator[Content]:
        taken_at = self.taken_at()
        if snapshot.replay:
            yield marked("info", "No stacks can be taken in a replay; only recorded ones show")
        elif self._paused and snapshot is self._outdated:
            yield marked("info", "The screen is paused; space shows the new stacks")
        elif self._asking or snapshot is self._outdated:
            yield Content.styled(f"  {self.ASKING}", "$accent")
        elif not self._rank_in_view:
            yield marked("info", f"No stacks were taken: {NO_RANK_FOR_STACKS}")
        elif taken_at is None:
            yield marked("info", f"No stacks came in for this run; {self.KEY} asks again")
        if taken_at is not None:
            again = "" if snapshot.replay else f"; {self.KEY} takes new ones"
            yield muted(f"  Taken {age(max(snapshot.taken_at - taken_at, 0))} ago{again}")


def _in_full(stacks: Stacks) -> Iterator[Content]:
    yield Content.styled(stacks.summary, "bold")
    yield from (marked("info", problem) for problem in stacks.problems)
    for group in stacks.groups:
        yield from _group(group)


def _group(group: StackGroup) -> Iterator[Content]:
    yield Content()
    yield Content(group_title(group))
    for frame in group.frames:
        place = muted(f"  {frame.file}:{frame.line}")
        yield Content.assemble(("  │ ", FAINT), frame.function, place)

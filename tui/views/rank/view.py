"""One rank: its process and device, its curves, its findings and the end of its log."""

from collections.abc import Hashable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal

from runwatch.model.feed import Feed
from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.outputs.reports.wording import rank_status
from runwatch.tui.views.base import BACK, View
from runwatch.tui.views.rank import facts
from runwatch.tui.views.rank.curves import Curves, chartable_metrics
from runwatch.tui.views.rank.log_tail import LogTail
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.panes import TextPane
from runwatch.tui.widgets.rank_prompt import JUMP, ask_for_rank
from runwatch.tui.widgets.rank_row import RankRow, rank_key
from runwatch.tui.widgets.styles import marked
from runwatch.tui.widgets.title_bar import TitleBar

_MIN_CHART_WIDTH = 38


class RankView(View):
    AUTO_FOCUS = "LogTail"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding("left_square_bracket", "step(-1)", "rank", tooltip="Previous rank"),
        Binding("right_square_bracket", "step(1)", "rank", tooltip="Next rank"),
        Binding("less_than_sign", "turn(-1)", "more charts", tooltip="Previous charts"),
        Binding("greater_than_sign", "turn(1)", "more charts", tooltip="Next charts"),
        Binding("n", "trouble(1)", "in trouble", tooltip="Next rank in trouble"),
        Binding("N", "trouble(-1)", "Previous rank in trouble", show=False),
        JUMP,
        Binding("w", "wrap", "wrap", tooltip="Fold long log lines, or cut them again"),
    ]
    DEFAULT_CSS = """
    RankView.-tall Curves { height: 2fr; }
    RankView #below { height: 1fr; }
    RankView LogTail { width: 2fr; }
    RankView #stack { width: 1fr; height: 1fr; text-wrap: nowrap; text-overflow: ellipsis; }
    RankView.-tiny #facts { max-height: 3; }
    """

    def __init__(self, feed: Feed, run_id: str, rank: Rank) -> None:
        super().__init__(feed, run_id)
        self._identity = rank_key(rank)
        self._position = 0  # among the run's ranks, when it was last seen
        self._page = 0
        self._pages = 1
        self._trouble: tuple[Snapshot | None, set[Hashable]] = (None, set())

    @property
    def rank(self) -> Rank | None:
        ranks = self.run.ranks if self.run else ()
        if self._position < len(ranks) and rank_key(ranks[self._position]) == self._identity:
            return ranks[self._position]
        for position, rank in enumerate(ranks):
            if rank_key(rank) == self._identity:
                self._position = position
                return rank
        return None

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield TextPane("facts")
        yield TextPane("findings", title="findings")
        yield Curves()
        with Horizontal(id="below"):
            yield LogTail(self.feed)
            yield TextPane("stack", title="stack, innermost call first")
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        run, rank = self.run, self.rank
        words = self.query_one("#facts", TextPane)
        if run is None or rank is None:
            words.show([marked("warning", "This rank is no longer in view; these figures are old")])
            return
        name = f"pid {rank.pid}" if rank.rank is None else f"rank {rank.rank}"
        self.query_one(TitleBar).show(snapshot, run, name)
        words.show(facts.facts(RankRow.of(rank, run, snapshot), run, snapshot))
        self.query_one("#findings", TextPane).show(facts.findings(rank, run))
        frames = facts.frames(rank, run) if self.has_class("-wide") else []
        self.query_one("#stack", TextPane).show(frames)
        self._draw_curves(rank, run, snapshot)
        self.query_one(LogTail).follow(run.id, rank)

    def _draw_curves(self, rank: Rank, run: Run, snapshot: Snapshot) -> None:
        """Those that do not fit are on further pages."""
        metrics = [] if self.has_class("-tiny") else chartable_metrics(rank, run)
        across = max(self.size.width // _MIN_CHART_WIDTH, 1)
        rows = 2 if self.has_class("-tall") and len(metrics) > across else 1
        pages = max(-(-len(metrics) // (across * rows)), 1)
        each = -(-len(metrics) // pages)
        first = self._page % pages * each
        self.query_one(Curves).show(metrics[first : first + each], rank, run, snapshot, rows=rows)
        if pages != self._pages:
            self._pages = pages
            self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "turn":
            return self._pages > 1
        if action in ("step", "jump"):
            return bool(self._onward(1))
        if action == "trouble":
            return any(identity != self._identity for identity in self._in_trouble())
        return super().check_action(action, parameters)

    def _in_trouble(self) -> set[Hashable]:
        run, snapshot = self.run, self.snapshot
        if run and snapshot and snapshot is not self._trouble[0]:
            alarmed = {
                rank_key(rank)
                for rank in run.ranks
                if rank_status(rank, run, snapshot)[0] in ("warning", "critical")
            }
            self._trouble = snapshot, alarmed
        return self._trouble[1]

    def text_to_copy(self) -> str | None:
        run, rank = self.run, self.rank
        if not (self.snapshot and run and rank):
            return None
        words = facts.facts(RankRow.of(rank, run, self.snapshot), run, self.snapshot)
        name = run.title if rank.rank is None else f"rank {rank.rank} of {run.title}"
        return "\n".join([name, *(line.plain for line in words + facts.findings(rank, run))])

    def action_turn(self, by: int) -> None:
        self._page += by
        self.redraw()

    def action_step(self, by: int) -> None:
        if ranks := self._onward(by):
            self._go_to(ranks[0])

    def action_trouble(self, by: int) -> None:
        in_trouble = self._in_trouble()
        for rank in self._onward(by):
            if rank_key(rank) in in_trouble:
                self._go_to(rank)
                return

    def action_wrap(self) -> None:
        self.query_one(LogTail).toggle_wrap()

    def action_jump(self) -> None:
        ask_for_rank(self, self._go_to)

    def _onward(self, by: int) -> tuple[Rank, ...]:
        """The other ranks, from this one's neighbour round to its other side."""
        ranks = self.run.ranks if self.run else ()
        after = self._position + 1 if self.rank else self._position
        return (ranks[after:] + ranks[: self._position])[::by]

    def _go_to(self, rank: Rank) -> None:
        self._identity = rank_key(rank)
        self.redraw()

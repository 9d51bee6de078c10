"""One rank: its process and device, its charts, its findings and the end of its log."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal
from textual.content import Content

from runwatch.model.feed import Feed
from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.model.units import age
from runwatch.tui import troubles
from runwatch.tui.chart import Chart
from runwatch.tui.devices import describe
from runwatch.tui.footer import Footer
from runwatch.tui.log_tail import LogTail
from runwatch.tui.look import dotted, marked, muted, toned
from runwatch.tui.metrics import HEADLINE, figure, history, label
from runwatch.tui.panes import Lines
from runwatch.tui.ranks import Row, identity
from runwatch.tui.title_bar import TitleBar
from runwatch.tui.view import BACK, View

_STEP_METRICS = ("step_time_s", "loss")
_FINDINGS_SHOWN = 3
_LOGGED_MEMORY = {
    "mem_allocated_bytes": "allocated",
    "mem_peak_allocated_bytes": "peak allocated",
    "mem_reserved_bytes": "reserved",
    "mem_peak_reserved_bytes": "peak reserved",
}


class RankView(View):
    BINDINGS: ClassVar[list[BindingType]] = [BACK]

    def __init__(self, feed: Feed, run_id: str, rank: Rank) -> None:
        super().__init__(feed, run_id)
        self._identity = identity(rank)

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield Lines("facts")
        yield Lines("findings", title="findings")
        with Horizontal(id="charts"):
            yield from map(Chart, ("mem_used_bytes", *_STEP_METRICS))
        yield LogTail(self.feed)
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        run = self.run
        ranks = run.ranks if run else ()
        rank = next((rank for rank in ranks if identity(rank) == self._identity), None)
        facts = self.query_one("#facts", Lines)
        if run is None or rank is None:
            facts.show([marked("warning", "This rank is no longer in view; these figures are old")])
            return
        name = f"pid {rank.pid}" if rank.rank is None else f"rank {rank.rank}"
        self.query_one(TitleBar).show(snapshot, run, name)
        facts.show(_facts(Row.of(rank, run, snapshot)))
        self._draw_findings(rank, run)
        self._draw_memory(rank, snapshot.taken_at)
        for metric in _STEP_METRICS:
            self._draw_steps(metric, rank, run)
        self.query_one(LogTail).follow(run.id, rank)

    def _draw_findings(self, rank: Rank, run: Run) -> None:
        findings = [
            finding
            for finding in run.findings
            if rank.rank in finding.ranks
            or (not finding.ranks and finding.host and finding.host == rank.host)
        ]
        text = [troubles.headline(finding) for finding in findings[:_FINDINGS_SHOWN]]
        if findings:
            text.insert(1, troubles.advice(findings[0]))
        self.query_one("#findings", Lines).show(text)

    def _draw_memory(self, rank: Rank, now: float) -> None:
        self.query_one("#mem_used_bytes", Chart).show(
            "memory",
            rank.memory,
            x_label=lambda at: f"{age(now - at)} ago",
            limits=(0, rank.mem_total_bytes or 0),
        )

    def _draw_steps(self, metric: str, rank: Rank, run: Run) -> None:
        chart = self.query_one(f"#{metric}", Chart)
        if own := rank.table.series(metric):
            chart.show(HEADLINE[metric], own)
        else:
            chart.show(f"run's {label(metric, run)}", history(run, metric))


def _facts(row: Row) -> list[Content]:
    rank = row.rank
    process = dotted(
        None if rank.pid is None else f"pid {rank.pid}",
        rank.host,
        toned(row.severity, row.status).stylize("bold"),
        muted(rank.command or ""),
    )
    stale = None if row.stale_s is None else toned("warning", f"read {age(row.stale_s)} ago")
    device = dotted(stale, describe(rank.device)) if rank.device else muted("none known")
    logged = dotted(
        *(
            muted(f"{name} ") + figure(metric, rank.latest[metric])
            for metric, name in _LOGGED_MEMORY.items()
            if metric in rank.latest
        )
    )
    facts = {"process": process, "device": device, "logged": logged}
    return [muted(f"{name:9}") + text for name, text in facts.items() if text]

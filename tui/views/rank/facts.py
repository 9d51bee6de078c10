"""A rank in words: its process, device and memory, its findings and its stack."""

from functools import partial

from textual.content import Content

from runwatch.model.metrics import metric_label
from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.model.stacks import StackGroup
from runwatch.model.units import age
from runwatch.tui.metrics import styled_value
from runwatch.tui.views.rank.curves import DEVICE_CHART_METRICS, LOGGED_MEMORY
from runwatch.tui.views.rank.peers import Peers
from runwatch.tui.widgets import finding_text
from runwatch.tui.widgets.device_text import describe
from runwatch.tui.widgets.rank_row import RankRow
from runwatch.tui.widgets.styles import join_with_dots, muted, severity_text

_FINDINGS_SHOWN = 3
_PATH_PARTS = 3


def facts(row: RankRow, run: Run, snapshot: Snapshot) -> list[Content]:
    rank = row.rank
    stale = (
        None if row.stale_s is None else severity_text("warning", f"read {age(row.stale_s)} ago")
    )
    parts = {
        "process": join_with_dots(
            severity_text(row.severity, row.status).stylize("bold"),
            None if rank.pid is None else f"pid {rank.pid}",
            rank.host,
            muted(rank.command or ""),
        ),
        "device": join_with_dots(stale, describe(rank.device))
        if rank.device
        else muted("none known"),
        "peers": peers_figures(rank, run, snapshot),
        "memory": _logged_memory(rank),
        "stack": _place(rank, run, snapshot.taken_at),
    }
    return [muted(f"{name:8}") + text for name, text in parts.items() if text]


def findings(rank: Rank, run: Run) -> list[Content]:
    own = [
        finding
        for finding in run.findings
        if rank.rank in finding.ranks
        or (not finding.ranks and finding.host and finding.host == rank.host)
    ]
    text = [finding_text.headline(finding) for finding in own[:_FINDINGS_SHOWN]]
    if own:
        text[1:1] = finding_text.advice(own[0])
    if len(own) > _FINDINGS_SHOWN:
        text.append(muted(f"  {len(own) - _FINDINGS_SHOWN:,} more; f shows them all"))
    return text


def frames(rank: Rank, run: Run) -> list[Content]:
    group = _stack_group(rank, run)
    return [
        Content.assemble(frame.function, muted(f"  {_tail(frame.file)}:{frame.line}"))
        for frame in (group.frames if group else ())
    ]


def peers_figures(rank: Rank, run: Run, snapshot: Snapshot) -> Content:
    """Their figures when the rank's were last read."""
    peers, figures = Peers(rank, run), []
    for metric in DEVICE_CHART_METRICS:
        history = partial(Rank.history, metric=metric)
        if (median := peers.latest(history, snapshot.stale_after_s)) is not None:
            # A rank's memory is less than its device's, beside which this line stands.
            whose = muted(" a rank" if metric == "mem_used_bytes" else "")
            figures.append(styled_value(metric, median) + whose)
    return join_with_dots(*figures, muted(f"{peers.name}, dim in charts")) if figures else Content()


def _logged_memory(rank: Rank) -> Content:
    figures = [
        muted(f"{metric_label(metric)} ") + styled_value(metric, rank.latest[metric])
        for metric in LOGGED_MEMORY
        if metric in rank.latest
    ]
    return muted("as logged: ") + join_with_dots(*figures) if figures else Content()


def _place(rank: Rank, run: Run, now: float) -> Content:
    group = _stack_group(rank, run)
    if group is None or run.stacks is None:
        return Content()
    return join_with_dots(
        f"{'waiting ' if group.waiting else ''}{group.place}",
        muted(f"{age(now - run.stacks.taken_at)} ago"),
        muted(str(group.frames[0])) if group.frames else None,
    )


def _tail(path: str) -> str:
    """What tells one file from another is at the end of its path."""
    parts = path.split("/")
    return path if len(parts) <= _PATH_PARTS + 1 else "/".join(["…", *parts[-_PATH_PARTS:]])


def _stack_group(rank: Rank, run: Run) -> StackGroup | None:
    groups = run.stacks.groups if run.stacks else ()
    return next((group for group in groups if rank.rank in group.ranks), None)

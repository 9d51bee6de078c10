"""Word a group of like errors as one finding."""

from collections.abc import Sequence
from dataclasses import replace

from runwatch.findings.advice.common_errors import advise_on_common_error
from runwatch.findings.advice.wording import advise
from runwatch.findings.causes.error_groups import ErrorGroup
from runwatch.findings.causes.error_ranks import UNKNOWN_SIGNATURE, LocatedError
from runwatch.findings.causes.precedence import WAIT_KINDS, Basis
from runwatch.findings.causes.quotations import quote_error
from runwatch.findings.causes.timeout_culprit import find_timeout_culprit, rank_in_other_operation
from runwatch.model.advice import Sentence
from runwatch.model.findings import Finding, Severity
from runwatch.model.records import Error
from runwatch.model.text import plural_title, sanitize
from runwatch.model.units import named_ranks
from runwatch.runs.run import RunData

_QUOTED_RANKS = 3
_MAX_SYMPTOMS = 12
_OTHER_NODES_ADVICE = (
    "Name the logs or hosts of the job's other nodes too; the first error is there."
)
_TEE = (
    Sentence("The line names no rank; torchrun's --tee 3 would label it.", ("launcher=torchrun",)),
)


def error_finding(
    run: RunData,
    group: ErrorGroup,
    severity: Severity,
    active: bool = True,
    victim: int | None = None,
) -> Finding:
    """`victim` is the rank that it happened to, where another line than the group's names it."""
    ranks, signature = sorted(group.ranks), group.signature
    lead = _representative(group)
    hosts = {located.host for located in group.errors if located.rank is not None or not ranks}
    host = hosts.pop() if len(hosts) == 1 else None
    text = quote_error(lead.error)
    who, title = _subject(group, host), signature.title
    if stopped := {(f.node, pid) for f in group.errors if (pid := f.error.number("stopped"))}:
        who, ranks = f"{len(stopped):,} process{'es' if len(stopped) > 1 else ''}", []
    if victim is not None:
        who, ranks = f"Rank {victim}", [victim]
    if not ranks and (place := lead.error.number("rank_on_node")) is not None:
        title += f" (number {place} of node {lead.error.number('node')})"
    if len(ranks or stopped) > 1:
        title = plural_title(title)
    others = {located.rank: located for located in group.errors if located.rank != lead.rank}
    further = [located.evidence[-1] for located in list(others.values())[: _QUOTED_RANKS - 1]]
    if signature is UNKNOWN_SIGNATURE:
        exception_name = text.partition(": ")[0]
        summary, brief = f"{who} {title} {text}", f"{who} {title} {exception_name}"
    else:
        summary, brief = f"{who} {title}: {text}", f"{who} {title}"
    errors = [each.error for each in (lead, *group.errors)]
    return Finding(
        kind=group.kind,
        severity=severity,
        summary=summary,
        brief=brief,
        advice=advise_on_common_error(run, errors) or advise(lead.signature.advice, run, errors),
        evidence=(*lead.evidence, *further),
        ranks=tuple(ranks),
        host=host,
        step=_step(run, lead, active),
        active=active,
        from_error=True,
        traceback=_traceback(lead.error) if severity == "critical" else (),
    )


def symptom_findings(
    run: RunData, groups: Sequence[ErrorGroup], active: bool = True
) -> tuple[Finding, ...]:
    return tuple(
        error_finding(run, group, "info", active=active) for group in groups[:_MAX_SYMPTOMS]
    )


def find_root_error(
    run: RunData, groups: Sequence[ErrorGroup], errors: Sequence[LocatedError], world_size: int
) -> tuple[Finding, int | None]:
    """The finding for the first of the groups, and the rank where it began."""
    group = groups[0]
    finding, ranks, signature = error_finding(run, group, "critical"), group.ranks, group.signature
    if group.kind in WAIT_KINDS and signature.role == "weak":
        return _timeout_finding(run, group, finding, errors, world_size)
    if (odd := rank_in_other_operation(group.errors)) is not None:
        own = replace(group, errors=[located for located in group.errors if located.rank == odd])
        return error_finding(run, own, "critical"), odd
    if group.kind == "host_oom" and not ranks:  # who was killed is on another line
        killed = {rank for each in groups if _was_killed(each) for rank in each.ranks}
        if len(killed) == 1 and signature.final:
            rank = killed.pop()
            return error_finding(run, group, "critical", victim=rank), rank
    if not ranks and not signature.anonymous and world_size > 1:
        return replace(finding, advice=f"{finding.advice} {advise(_TEE, run)}".strip()), None
    # When most ranks fail alike, none is to blame. A link has two ends, and either will do.
    few = (
        len(ranks) == 1
        or 2 * len(ranks) <= world_size
        or (group.kind == "network" and len(ranks) == 2)
    )
    return finding, ranks[0] if ranks and few else None


def symptoms_only_finding(run: RunData, groups: Sequence[ErrorGroup]) -> Finding:
    """For a death of which only the symptoms are in view."""
    lead = min(groups, key=lambda group: (group.kind != "peer_lost", group.signature.anonymous))
    finding = error_finding(run, lead, "critical")
    return replace(
        finding,
        summary=f"No log in view holds the first error. {finding.summary}",
        brief=None,
        advice=_OTHER_NODES_ADVICE,
        traceback=(),
        ranks=(),
        host=None,
        symptoms=symptom_findings(run, [group for group in groups if group is not lead]),
    )


def _timeout_finding(
    run: RunData,
    group: ErrorGroup,
    finding: Finding,
    errors: Sequence[LocatedError],
    world_size: int,
) -> tuple[Finding, int | None]:
    if group.signature.anonymous:
        return replace(finding, host=None), None
    waiting = [located for located in errors if located.signature.kind in WAIT_KINDS]
    culprit = find_timeout_culprit(waiting, errors, world_size)
    if culprit is None:
        reporting = len({located.rank for located in waiting} - {None})
        if not reporting:
            why = "the lines name none"
        elif reporting < world_size:
            why = f"{world_size - reporting:,} of {world_size:,} said nothing"
        else:
            why = "none differs"
        summary = f"{finding.brief}; no rank can be blamed, as {why}"
        if (error := _representative(group).error).reason:
            summary += f": {quote_error(error)}"
        more = (
            " If the job has other nodes, name their logs too." if reporting != world_size else ""
        )
        advice = finding.advice + more
        return replace(finding, summary=summary, brief=None, advice=advice, host=None), None
    rank = culprit.rank
    others = replace(group, errors=[located for located in group.errors if located.rank != rank])
    peers = _subject(others if others.errors else group, None).lower()
    hosts = (located.host for located in errors if located.rank == rank)
    host = run.rank_map.host_of(rank) or next(hosts, None)
    own = [located.evidence[-1] for located in errors if located.rank == rank][:1]
    tracebacks = (_traceback(located.error) for located in errors if located.rank == rank)
    what_happened = f"Rank {rank}{_on_host(host)} {culprit.behaviour}"
    return replace(
        finding,
        summary=f"{what_happened}, so {peers} {group.signature.title}",
        brief=None,
        evidence=tuple(dict.fromkeys((*finding.evidence, *own))),
        traceback=next(filter(None, tracebacks), ()),
        ranks=(rank,),
        host=host,
    ), rank


def _traceback(error: Error) -> tuple[str, ...]:
    if not error.traceback:
        return ()
    return tuple(map(sanitize, (*error.traceback, *(line.text for line in error.reason))))


def _was_killed(group: ErrorGroup) -> bool:
    return group.basis is Basis.ERROR and group.kind in ("killed", "dataloader")


def _representative(group: ErrorGroup) -> LocatedError:
    """The first that is tied to a rank, unless another has a reason, is whole, or has a stack."""
    return min(
        group.errors,
        key=lambda each: (
            not each.error.reason,
            each.line.text not in each.line.raw,
            each.error.frame is None,
            each.rank is None,
        ),
    )


def _subject(group: ErrorGroup, host: str | None) -> str:
    ranks, signature = group.ranks, group.signature
    if not ranks:
        whole = signature.anonymous and not signature.exit
        return "The job" if whole else f"A process{_on_host(host)}"
    return named_ranks(ranks).capitalize() + _on_host(host)


def _on_host(host: str | None) -> str:
    return f" on {host}" if host else ""


def _step(run: RunData, located: LocatedError, active: bool) -> int | None:
    step = run.step if active else located.log.step_before(located.line)
    return None if step is None else step + 1

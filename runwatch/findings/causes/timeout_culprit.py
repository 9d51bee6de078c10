"""After a timeout, those who report it only waited. Give their lines to the graph of waits."""

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from runwatch.evidence.report import Identity, Membership, Operation, Peer, RankReport, Wait
from runwatch.findings.causes.error_ranks import LocatedError
from runwatch.findings.waits.culprits import follow_waits
from runwatch.findings.waits.processes import Processes

_JOB = "job"  # the lines do not say in which group they waited


class Culprit(NamedTuple):
    rank: int
    behaviour: str  # what sets it apart


def find_timeout_culprit(
    waiting: Sequence[LocatedError], errors: Sequence[LocatedError], world_size: int
) -> Culprit | None:
    """Each view holds one thing that the lines tell. The first that leads to one rank counts."""
    reporting = {each.rank for each in errors if each.rank is not None and _is_own_word(each)}
    silent_count = world_size - len(reporting.intersection(range(world_size)))
    if (rank := _only_culprit(_named_waits(waiting, "culprit"))) is not None:
        return Culprit(rank, "never arrived")
    if (rank := _only_culprit(_places(dict.fromkeys(reporting, 1)), world_size)) is not None:
        return Culprit(rank, "never arrived")
    waiting_ranks = {located.rank for located in waiting}
    said = [located for located in errors if located.rank in waiting_ranks]
    for name in ("enqueued", "sequence"):
        counts = _counts(said, name)
        # Where ranks are missing, one that is behind may just be in another group.
        comparable = not silent_count or (len(set(counts.values())) == 2 and len(counts) > 2)
        if comparable and (rank := _only_culprit(_places(counts))) is not None:
            return Culprit(rank, f"got no further than collective {counts[rank]:,}")
    if (rank := rank_in_other_operation(waiting)) is not None:
        return Culprit(rank, "was in another operation than its peers")
    # A peer's number is its rank only in a group of the job's size.
    in_job = [located for located in waiting if located.error.number("group_size") == world_size]
    waits = _named_waits(in_job, "peer", excused=reporting)
    if 2 * len(reporting) >= world_size and (rank := _only_culprit(waits)) is not None:
        return Culprit(rank, "is where every wait leads, and reported nothing")
    return None


def rank_in_other_operation(errors: Sequence[LocatedError]) -> int | None:
    names: dict[int, str] = {}
    for located in errors:
        # A stack dump that shows no collective is an operation of its own.
        name = located.error.facts.get("operation", "other" if _is_dump(located) else None)
        if located.rank is not None and name:
            names[located.rank] = name
    if len(names) == 2 and list(names.values()).count("collective") == 1:
        return next(rank for rank in names if names[rank] != "collective")
    reports = [
        RankReport(Identity(rank), (Membership(_JOB, begun=1, operations={1: Operation(name)}),))
        for rank, name in names.items()
    ]
    return _only_culprit(reports)


def _only_culprit(reports: Sequence[RankReport], world_size: int = 0) -> int | None:
    """Silence counts, since every rank's lines would be in the log."""
    processes = Processes(((None, report) for report in reports), world_size)
    verdict = follow_waits(processes, was_looked_for=lambda rank: True)
    if verdict is None or len(verdict.culprits) != 1 or verdict.unseen:
        return None
    return next(iter(verdict.culprits)).rank


def _places(counts: Mapping[int, int]) -> list[RankReport]:
    return [
        RankReport(Identity(rank), (Membership(_JOB, begun=count, spans_job=True),))
        for rank, count in counts.items()
    ]


def _named_waits(
    errors: Sequence[LocatedError], fact: str, excused: Container[int] = ()
) -> list[RankReport]:
    """Many of these lines do not say who printed them, so all are taken as one waiter's."""
    waits = [
        Wait(None, (Peer(rank=rank),), located.evidence[-1])
        for located in errors
        if (rank := located.error.number(fact)) is not None and rank not in excused
    ]
    return [RankReport(Identity(), waits=tuple(waits))]


def _counts(errors: Sequence[LocatedError], fact: str) -> dict[int, int]:
    return {
        located.rank: count
        for located in errors
        if located.rank is not None and (count := located.error.number(fact)) is not None
    }


def _is_own_word(located: LocatedError) -> bool:
    signature = located.signature
    return not (signature.anonymous or located.error.caught or signature.kind == "killed")


def _is_dump(located: LocatedError) -> bool:
    return located.error.frame is not None and not located.error.raised

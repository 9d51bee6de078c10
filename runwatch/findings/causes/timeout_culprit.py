"""After a timeout, those who report it only waited. Find the rank that they waited for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from runwatch.findings.causes.error_ranks import LocatedError


class Culprit(NamedTuple):
    rank: int
    behaviour: str  # what sets it apart


def find_timeout_culprit(
    waiting: Sequence[LocatedError], errors: Sequence[LocatedError], world_size: int
) -> Culprit | None:
    named = {located.error.number("culprit") for located in waiting} - {None}
    if len(named) == 1 and (rank := named.pop()) is not None:
        return Culprit(rank, "never arrived")
    reporting = {
        located.rank
        for located in errors
        if not (
            located.signature.anonymous
            or located.error.caught
            or located.signature.kind == "killed"
        )
    } - {None}
    silent = [rank for rank in range(world_size) if rank not in reporting]
    if len(silent) == 1 and reporting:
        return Culprit(silent[0], "never arrived")
    waiting_ranks = {located.rank for located in waiting}
    said = [located for located in errors if located.rank in waiting_ranks]
    for name in ("enqueued", "sequence"):
        counts = {f.rank: n for f in said if (n := f.error.number(name)) is not None}
        counts.pop(None, None)
        lowest = min(counts.values(), default=0)
        behind = [rank for rank, count in counts.items() if count == lowest]
        # Where ranks are missing, one that is behind may just be in another group.
        has_two_counts = len(set(counts.values())) == 2 and len(counts) > 2
        comparable = len(counts) > 1 and (not silent or has_two_counts)
        if comparable and len(behind) == 1 and behind[0] is not None:
            return Culprit(behind[0], f"got no further than collective {lowest:,}")
    if (rank := rank_in_other_operation(waiting)) is not None:
        return Culprit(rank, "was in another operation than its peers")
    awaited = {
        located.error.number("peer")
        for located in waiting
        if located.error.number("group_size") == world_size
    } - {None, *reporting}
    if (
        len(awaited) == 1
        and 2 * len(reporting) >= world_size
        and (rank := awaited.pop()) is not None
    ):
        return Culprit(rank, "is where every wait leads, and reported nothing")
    return None


def rank_in_other_operation(errors: Sequence[LocatedError]) -> int | None:
    operations: dict[int, str] = {}
    for located in errors:
        # A stack dump that shows no collective is an operation of its own.
        operation = located.error.facts.get("operation", "other" if _is_dump(located) else None)
        if located.rank is not None and operation:
            operations[located.rank] = operation
    return _only_different_rank(operations)


def _is_dump(located: LocatedError) -> bool:
    return located.error.frame is not None and not located.error.raised


def _only_different_rank(operations: Mapping[int, str]) -> int | None:
    counts = Counter(operations.values())
    alone = [rank for rank, operation in operations.items() if counts[operation] == 1]
    if len(operations) == 2 and "collective" in counts:
        alone = [rank for rank in alone if operations[rank] != "collective"]
    return alone[0] if len(alone) == 1 and len(counts) == 2 else None

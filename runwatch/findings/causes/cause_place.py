"""Complete a cause with all the ranks at fault, and with its device."""

from collections.abc import Sequence
from dataclasses import replace

from runwatch.findings.causes.precedence import Basis, Candidate
from runwatch.model.findings import Cause
from runwatch.model.snapshot import Rank


def with_place(cause: Cause, chosen: Candidate, ranks: Sequence[Rank]) -> Cause:
    """A device's number in an error is not used: it counts only what that process could see."""
    finding = chosen.finding
    # Ranks that waited for another, or that were all stopped from outside, are not at fault.
    are_victims = chosen.basis in (Basis.WEAK_ERROR, Basis.LINK_DOWN) or finding.kind == "scheduler"
    if len(finding.ranks) > 1 and not are_victims:
        cause = replace(cause, ranks=finding.ranks)
    if finding.device is not None and cause.host == finding.host:
        return replace(cause, device=finding.device)
    for rank in ranks if cause.rank is not None else ():
        if rank.rank == cause.rank and rank.device and cause.host in (None, rank.host):
            return replace(cause, host=rank.host, device=rank.device.index)
    return cause

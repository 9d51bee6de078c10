"""Whether dumps show a job that stood still. A working job's ranks also wait, for a moment."""

from collections.abc import Collection, Sequence

from runwatch.evidence.report import Membership
from runwatch.findings.waits.culprits import Verdict
from runwatch.findings.waits.graph import ONE_WAY, Reason
from runwatch.findings.waits.processes import Processes
from runwatch.runs.evidence import FoundReport

_MOMENT_S = 1.0
_USUAL_GAPS = 3


def stood_still(reports: Sequence[FoundReport], processes: Processes, verdict: Verdict) -> bool:
    for group, members in processes.groups.items():
        if _are_of_different_moments([each.memberships[group] for each in members]):
            return False
    mismatches = (Reason.OTHER_OPERATION, Reason.OTHER_SIZES)  # no waiting would mend these
    if any(oddity.reason in mismatches for oddity in verdict.culprits.values()):
        return True
    return not all(map(_was_written_at_work, reports))


def _are_of_different_moments(places: Collection[Membership]) -> bool:
    """At no one moment has a member finished a collective that another has not begun."""
    least_begun = min((each.begun for each in places if each.begun is not None), default=None)
    return least_begun is not None and any(
        least_begun < number <= (place.completed or place.passed or 0)
        and operation.name not in ONE_WAY
        for place in places
        for number, operation in place.operations.items()
    )


def _was_written_at_work(found: FoundReport) -> bool:
    """Copying makes a file's time later, so only a time close to its last operation tells."""
    pace = found.report.pace
    if pace is None or found.modified_at is None:
        return False
    idle_s = abs(found.modified_at - pace.last_at)
    return idle_s <= max(_MOMENT_S, _USUAL_GAPS * pace.usual_gap_s)

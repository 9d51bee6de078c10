"""What every view needs to know about a rank."""

from collections.abc import Hashable
from dataclasses import dataclass

from runwatch.model.findings import Severity
from runwatch.model.snapshot import Rank, Run, Snapshot
from runwatch.reports.wording import rank_status

_STALE_AFTER_S = 30


def identity(rank: Rank) -> Hashable:
    """What stays the same from one snapshot to the next, and across a restart."""
    return (rank.host, rank.pid) if rank.rank is None else rank.rank


@dataclass(frozen=True, slots=True)
class Row:
    rank: Rank
    severity: Severity | None
    status: str
    stale_s: float | None  # the age of the device's figures, once they are no longer current

    @classmethod
    def of(cls, rank: Rank, run: Run, snapshot: Snapshot) -> "Row":
        age_s = 0 if rank.device_read_at is None else snapshot.taken_at - rank.device_read_at
        stale_s = age_s if age_s > _STALE_AFTER_S else None
        return cls(rank, *rank_status(rank, run, snapshot), stale_s)

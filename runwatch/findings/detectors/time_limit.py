"""A Slurm job whose time limit will cut off work that is not saved."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from runwatch.findings.detector import Detector
from runwatch.findings.save_interval import save_interval
from runwatch.model.findings import Evidence, Finding
from runwatch.model.units import duration
from runwatch.runs.run import RunData

_MARGIN = 1.1  # the pace is an estimate
_STOPS_ITSELF = re.compile(r"exit[-_](duration|signal)|max[-_]time|jit[-_]checkpoint")


@dataclass
class TimeLimit(Detector):
    kind = "time_limit"
    reads_steps = False

    within_s: float = 3600.0
    min_unsaved_s: float = 1800.0

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        job = run.scheduled
        if job is None or job.state != "running" or job.ends_at is None or run.completed:
            return
        left_s, needed_s, pace_s = job.ends_at - now, run.seconds_left, run.pace_s
        if not (
            0 < left_s <= self.within_s and pace_s and needed_s and needed_s > _MARGIN * left_s
        ):
            return
        if any(log.is_behind for log in run.logs) or _stops_itself(run):
            return
        unsaved, interval = run.unsaved_steps, save_interval(run)
        if unsaved is None:
            unsaved = (run.shown_step or 0) - (run.first_step or 0)
        at_limit = unsaved + left_s / pace_s
        # A save that is due now may be under way, or not have been looked for yet.
        will_save = interval is not None and unsaved < 2 * interval and at_limit >= interval
        if will_save or at_limit * pace_s < self.min_unsaved_s:
            return
        summary = f"Slurm's time limit ends the job in {duration(left_s)}, before its last step"
        if interval:
            summary += f" and its next save; {duration(at_limit * pace_s)} of work would be lost"
        else:
            summary += "; nothing shows that it will save before then"
        yield Finding(
            kind=self.kind,
            severity="warning" if interval else "info",
            summary=summary,
            advice="Make it save now, or ask an administrator to raise the job's TimeLimit.",
            evidence=(
                Evidence(
                    f"job {job.id}: limit {job.time_limit}; it needs {duration(needed_s)} more"
                ),
            ),
        )


def _stops_itself(run: RunData) -> bool:
    """Such a run saves and exits ahead of the limit."""
    return _STOPS_ITSELF.search(run.command) is not None

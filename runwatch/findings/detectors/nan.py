"""A loss that is NaN or infinite."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runwatch.findings.advice.overflow import overflow_advice
from runwatch.findings.curves.context import describe_lead_up
from runwatch.findings.curves.streaks import Streak, StreakTracker
from runwatch.findings.detector import Detector, step_evidence
from runwatch.model.findings import Finding
from runwatch.model.steps import Series
from runwatch.runs.run import RunData


@dataclass
class NanLoss(Detector):
    kind = "nan"

    def __post_init__(self) -> None:
        self._streaks = StreakTracker("loss", lambda loss, _: ~np.isfinite(loss.y))

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        loss, streaks = self._streaks.update(run.timeline.current)
        return (_finding(run, loss, streak) for streak in streaks)


def _finding(run: RunData, loss: Series, streak: Streak) -> Finding:
    step, latest = int(loss.x[streak.start]), streak.stop == len(loss)
    mostly = streak.count > 1 and 2 * streak.count >= len(loss) - streak.start
    lasting = latest or (streak.active and mostly and streak.unbroken_from > streak.start)
    word = "NaN" if np.isnan(loss.y[streak.stop - 1]) else "infinite"
    if latest and streak.unbroken_from == streak.start:
        summary = f"The loss has been {word} since step {step:,}"
        summary += "" if streak.start else ", the first in the log"
    elif streak.count == 1:
        summary = f"The loss was {word} at step {step:,}, then finite again"
    else:
        summary = f"The loss was {word} {streak.count:,} times from step {step:,} on"
        summary += "" if lasting else ", then finite again"
    if before := describe_lead_up(run.timeline.current, step):
        summary += f"; before that {before}"
    return Finding(
        kind="nan",
        severity="critical" if lasting else "warning",
        summary=summary,
        advice=overflow_advice(run, _advice(lasting, from_the_start=not streak.start)),
        evidence=step_evidence(run, *loss.x[max(streak.start - 1, 0) : streak.start + 1]),
        step=step,
        active=lasting or (streak.active and streak.unbroken_from > streak.start),
    )


def _advice(lasting: bool, from_the_start: bool) -> str:
    if not lasting:
        return "Look at that batch: a sample whose labels are all masked gives NaN."
    if from_the_start:
        return "Check the loaded weights, and the attention and label masks."
    return (
        "Resume from a checkpoint before that step. If it fails at the same step again, "
        "look at that batch; if not, lower the learning rate or clip the gradients."
    )

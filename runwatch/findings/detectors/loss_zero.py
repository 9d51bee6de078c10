"""A loss that collapses to exactly zero, which no model earns from one step to the next."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runwatch.findings.advice.overflow import overflow_advice
from runwatch.findings.curves.context import describe_lead_up
from runwatch.findings.curves.scan import values_at
from runwatch.findings.curves.streaks import Streak, StreakTracker
from runwatch.findings.detector import Detector, step_evidence
from runwatch.model.findings import Finding
from runwatch.model.steps import Floats, Series, StepTable
from runwatch.runs.run import RunData

_HISTORY = 20
_LATEST = 5


@dataclass
class LossZero(Detector):
    kind = "loss_zero"
    other_kinds = ("nan",)

    records: int = 5  # zeros in a row
    least_level: float = 0.01  # a loss that was below this has only sunk out of its decimals

    def __post_init__(self) -> None:
        self._zeros = StreakTracker(
            "loss", lambda loss, _: loss.y == 0, self.records, self._collapsed
        )

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        if not run.has_policy_loss:
            loss, streaks = self._zeros.update(run.timeline.current)
            yield from (self._finding(run, loss, streak) for streak in streaks)

    def _norms(self, loss: Series, start: int, table: StepTable) -> Floats:
        return values_at(table, "grad_norm", loss.x[start : start + int(self.records)], 1)

    def _collapsed(self, loss: Series, start: int, table: StepTable) -> bool:
        before = loss.y[max(0, start - _HISTORY) : start]
        if not (before > 0).all():
            return False
        norms = self._norms(loss, start, table)
        if np.isnan(norms).all():
            return True
        if start and np.median(before[-_LATEST:]) <= self.least_level:
            return False
        if start >= _HISTORY or ((norms == 0) | ~np.isfinite(norms)).all():
            return True
        # So early, zeros may be normal for this loss, and it takes twice as many.
        twice = 2 * int(self.records)
        return start > 0 and int((loss.y[start : start + twice] == 0).sum()) == twice

    def _finding(self, run: RunData, loss: Series, streak: Streak) -> Finding:
        table, step = run.timeline.current, int(loss.x[streak.start])
        summary = f"The loss was exactly 0 on {streak.count:,} records from step {step:,} on"
        advice = "Check that the labels are not all masked or cut off by the sequence length."
        # Transformers prints 0.0 in place of a loss that is NaN.
        if hides_nan := np.isnan(self._norms(loss, streak.start, table)).all():
            summary += ", with a NaN gradient norm, so the 0 stands for NaN"
            remedy = "Resume from before that step, with a lower learning rate."
            advice = overflow_advice(run, remedy if streak.start else advice)
        if not streak.active:
            summary += "; later records are not"
        if before := describe_lead_up(table, step):
            summary += f"; before that {before}"
        return Finding(
            kind="nan" if hides_nan else "loss_zero",
            severity="critical" if streak.active else "warning",
            summary=summary,
            advice=advice,
            evidence=step_evidence(run, *loss.x[max(streak.start - 1, 0) : streak.start + 1]),
            step=step,
            active=streak.active,
        )

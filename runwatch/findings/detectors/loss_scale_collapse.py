"""An fp16 loss scale that overflows have driven down to its floor."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runwatch.findings.advice.overflow import fp16_advice
from runwatch.findings.curves.scan import values_at
from runwatch.findings.curves.streaks import Streak, StreakTracker
from runwatch.findings.detector import Detector, step_evidence
from runwatch.model.findings import Finding
from runwatch.model.steps import Series, StepTable
from runwatch.runs.run import RunData

_MAX_FLAT_RECORDS = 4  # records that a falling scale may rest for, as with hysteresis


@dataclass
class LossScaleCollapse(Detector):
    kind = "loss_scale_collapse"

    floor: float = 1

    def __post_init__(self) -> None:
        self._streaks = StreakTracker(
            "loss_scale", lambda scale, _: scale.y <= self.floor, opens=self._fell
        )

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        scale, streaks = self._streaks.update(run.timeline.current)
        return (_finding(run, scale, streak) for streak in streaks)

    def _fell(self, scale: Series, start: int, table: StepTable) -> bool:
        """Under bf16 the scale is 1 throughout, or from a resume on, with nothing overflowing."""
        if not start:
            return False
        step = scale.x[start : start + 1]
        figures = [values_at(table, metric, step, 0)[0] for metric in ("loss", "grad_norm")]
        overflowed = values_at(table, "skipped_steps", step, 0)[0] > 0
        stepwise = scale.y[start - 1] <= 8 * self.floor or 0 < scale.y[start] < 1
        return bool(stepwise or overflowed or not np.isfinite(figures).all())


def _finding(run: RunData, scale: Series, streak: Streak) -> Finding:
    top = _top_of_fall(scale, streak.start)
    step, bottom = int(scale.x[top + 1]), int(scale.x[streak.start])
    return Finding(
        kind="loss_scale_collapse",
        severity="critical" if streak.active else "warning",
        summary=(
            f"Overflows from step {step:,} on drove the loss scale from {scale.y[top]:.10g} "
            f"down to {scale.y[streak.start]:.10g} by step {bottom:,}"
            f"{'' if streak.active else '; it rose again later'}"
        ),
        advice=f"{fp16_advice(run)} Or resume from before that step with a lower learning rate.",
        evidence=step_evidence(run, step, bottom),
        step=step,
        active=streak.active,
    )


def _top_of_fall(scale: Series, bottom: int) -> int:
    top = bottom - 1
    for record in range(top - 1, -1, -1):
        if scale.y[record] < scale.y[top] or top - record > _MAX_FLAT_RECORDS:
            break
        if scale.y[record] > scale.y[top]:
            top = record
    return top

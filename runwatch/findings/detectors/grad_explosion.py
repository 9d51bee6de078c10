"""A gradient norm that stays far above its level, or stays NaN beside a finite loss."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runwatch.findings.advice.overflow import overflow_advice
from runwatch.findings.curves.excursions import Excursion, ExcursionTracker
from runwatch.findings.curves.noise import level_and_spread, rolling_min, windows_before
from runwatch.findings.curves.scan import values_at
from runwatch.findings.curves.streaks import Streak, StreakTracker
from runwatch.findings.detector import Detector, step_evidence
from runwatch.model.findings import Finding
from runwatch.model.steps import Floats, Ints, Mask, Series, StepTable
from runwatch.runs.run import RunData

_WINDOW = 200
_STRIDE = 20  # the level is taken anew every so many records


@dataclass
class GradExplosion(Detector):
    kind = "grad_explosion"

    factor: float = 20  # times the level and its noise
    least_norm: float = 5  # growth from nearly nothing is how adapters and gates begin
    records: int = 5  # in a row
    overflow_records: int = 40  # a scaler finds its level within these, even from 2^32

    def __post_init__(self) -> None:
        self._consecutive = max(1, int(self.records))
        self._rises = ExcursionTracker("grad_norm", self)
        self._overflows = StreakTracker("grad_norm", _overflows_alone, self.overflow_records)

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        norm, rises = self._rises.update(run.timeline.current)
        yield from (_explosion(run, norm, rise) for rise in rises)
        norm, streaks = self._overflows.update(run.timeline.current)
        yield from (_overflow(run, norm, streak) for streak in streaks)

    def candidates(self, series: Series, begin: int, table: StepTable) -> list[int]:
        lowest = rolling_min(series.y, begin, self._consecutive)
        large = np.flatnonzero(np.isfinite(lowest) & (lowest > self.least_norm))
        strides, which = np.unique(self._level_ends(begin + large), return_inverse=True)
        _, thresholds = self._thresholds(series.y, strides)
        candidates: list[int] = (begin + large[lowest[large] > thresholds[which]]).tolist()
        return candidates

    def confirm(self, series: Series, record: int, table: StepTable) -> Excursion | None:
        start = record - self._consecutive + 1
        if not np.isfinite(series.y[start : record + 1]).all():
            return None
        (level,), (threshold,) = self._thresholds(series.y, self._level_ends(np.array([record])))
        return Excursion(start, float(level), float(max(threshold, self.least_norm) / 4), start)

    def _level_ends(self, records: Ints) -> Ints:
        return (records - self._consecutive + 1) // _STRIDE * _STRIDE

    def _thresholds(self, norm: Floats, ends: Ints) -> tuple[Floats, Floats]:
        level, spread = level_and_spread(windows_before(norm, ends, _WINDOW))
        return level, np.where(level > 0, self.factor * np.maximum(level, spread), np.inf)


def _overflows_alone(norm: Series, table: StepTable) -> Mask:
    overflowed = ~np.isfinite(norm.y)
    loss = values_at(table, "loss", norm.x[overflowed], 1)
    overflowed[overflowed] = np.isfinite(loss) & (loss != 0)  # else a loss detector reports it
    return overflowed


def _explosion(run: RunData, norm: Series, rise: Excursion) -> Finding:
    step = int(norm.x[rise.start])
    outcome = "is falling back" if rise.recovered_records else "has not come back"
    if rise.stop is not None:
        outcome = f"was back after {norm.x[rise.stop] - step:,} steps"
    return Finding(
        kind="grad_explosion",
        severity="warning",
        summary=(
            f"The gradient norm rose from {rise.level:.3g} at step {step:,} "
            f"to a peak of {norm.y[rise.peak]:.3g} and {outcome}"
        ),
        advice="Check that gradients are clipped; if the loss follows, lower the learning rate.",
        evidence=step_evidence(run, step, norm.x[rise.peak]),
        step=step,
        active=rise.stop is None,
    )


def _overflow(run: RunData, norm: Series, streak: Streak) -> Finding:
    step = int(norm.x[streak.start])
    return Finding(
        kind="grad_explosion",
        severity="critical" if streak.active else "warning",
        summary=(
            f"The gradient norm was NaN or infinite on {streak.count:,} records "
            f"from step {step:,} on{'' if streak.active else ', then finite again'}"
        ),
        advice=overflow_advice(
            run, "Such steps teach nothing. Resume from before them, with a lower learning rate."
        ),
        evidence=step_evidence(run, step),
        step=step,
        active=streak.active,
    )

"""A loss that jumps far above its own level and noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from runwatch.findings.detector import Detector, quoted
from runwatch.model.findings import Finding
from runwatch.model.steps import Series
from runwatch.runs.run import RunFacts

_WINDOW = 30
_SPREADS = 5
_RISE = 0.2
_RUNNING = 3


@dataclass
class LossSpike(Detector):
    kind = "loss_spike"

    def __post_init__(self) -> None:
        self._checked = _WINDOW
        self._spikes: list[tuple[int, float, float]] = []  # first row, level, threshold

    def check(self, run: RunFacts, now: float) -> Iterator[Finding]:
        loss = run.timeline.current.series("loss")
        self._scan(loss)
        end = 0
        for row, level, threshold in self._spikes:
            if row < end:
                continue
            back = np.flatnonzero(loss.y[row:] <= threshold)
            end = row + int(back[0]) if len(back) else len(loss)
            peak = row + int(np.nanargmax(loss.y[row:end]))
            outcome = "has not come back"
            if len(back):
                outcome = f"was back after {loss.x[end] - loss.x[row]} steps"
            yield Finding(
                kind="loss_spike",
                severity="warning",
                summary=f"Loss rose from {level:.3g} to {loss.y[peak]:.3g} and {outcome}",
                advice="If spikes recur, look at those batches, or lower the learning rate.",
                evidence=quoted(run, loss.x[row], loss.x[peak]),
                step=int(loss.x[row]),
                active=not len(back),
            )

    def _scan(self, loss: Series) -> None:
        start, stop = self._checked, len(loss) - _RUNNING + 1
        if stop <= start:
            return
        self._checked = stop
        before = sliding_window_view(loss.y[start - _WINDOW : stop - 1], _WINDOW)
        lowest = sliding_window_view(loss.y[start:], _RUNNING).min(axis=1)
        with np.errstate(invalid="ignore"):
            level, high = np.percentile(before, [50, 90], axis=1)
            deviation = np.median(np.abs(before - level[:, None]), axis=1)
            spread = np.maximum(1.48 * deviation, (high - level) / 1.28)
            threshold = level + np.maximum(_SPREADS * spread, _RISE * level)
            spikes = (lowest > threshold) & np.isfinite(lowest) & (level > spread)
        self._spikes += [
            (start + i, level[i], threshold[i]) for i in np.flatnonzero(spikes).tolist()
        ]

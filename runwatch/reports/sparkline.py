"""Shrink a series to the room there is, without losing its spikes."""

import numpy as np

from runwatch.model.steps import Floats, Ints, Mask, Series

BARS = "▁▂▃▄▅▆▇█"
NOT_FINITE = "!"
# The scale spans at least this share of the level, or jitter would look like a storm.
_LEAST_SPAN = 0.2


def thin(series: Series, points: int) -> Series:
    """At most `points` finite points: both ends, and the extremes of each stretch between."""
    finite = np.isfinite(series.y)
    x, y = (series.x, series.y) if finite.all() else (series.x[finite], series.y[finite])
    if len(y) <= points:
        return Series(x, y)
    last = len(y) - 1
    if points < 4:
        kept = np.array([y.argmax(), y.argmin(), last])[: max(points, 0)]
    else:
        starts = _starts(len(y), (points - 2) // 2)
        extremes = (_positions(pick, y, starts) for pick in (np.minimum, np.maximum))
        kept = np.concatenate([[0, last], *extremes])
    kept = np.unique(kept)
    return Series(x[kept], y[kept])


def sparkline(
    values: Floats, width: int, *, low: float | None = None, high: float | None = None
) -> str:
    """At most `width` cells. `low` and `high` fix the scale, as 0 and the total do for memory."""
    if not len(values) or width <= 0:
        return ""
    peaks, broken = _peaks(values, min(width, len(values)))
    known = np.isfinite(peaks)
    levels = np.zeros(len(peaks), np.int64)
    if known.any():
        levels[known] = _levels(peaks[known], low, high)
    return "".join(
        NOT_FINITE if bad else BARS[level]
        for level, bad in zip(levels.tolist(), broken.tolist(), strict=True)
    )


def _starts(count: int, stretches: int) -> Ints:
    return np.arange(stretches, dtype=np.int64) * count // stretches


def _positions(pick: np.ufunc, y: Floats, starts: Ints) -> Ints:
    """Where each stretch first takes the value that `pick` chooses."""
    chosen = np.repeat(pick.reduceat(y, starts), np.diff(starts, append=len(y)))
    hits = np.flatnonzero(y == chosen)
    return hits[np.searchsorted(hits, starts)]


def _peaks(values: Floats, cells: int) -> tuple[Floats, Mask]:
    """Each cell's highest finite value, and whether it also holds one that is not finite."""
    starts = _starts(len(values), cells)
    finite = np.isfinite(values)
    peaks = np.maximum.reduceat(np.where(finite, values, -np.inf), starts)
    return peaks, ~np.logical_and.reduceat(finite, starts)


def _levels(peaks: Floats, low: float | None, high: float | None) -> Ints:
    # Quarters, because the distance between two finite floats can overflow.
    peaks = peaks / 4
    bottom = float(peaks.min()) if low is None else low / 4
    top = float(peaks.max()) if high is None else high / 4
    lacking = max(_LEAST_SPAN * max(abs(bottom), abs(top)) - (top - bottom), 0)
    if low is None:
        bottom -= lacking * 0.45  # a level series sits in the middle of a bar, not on its edge
    if high is None:
        top += lacking * 0.55
    if top <= bottom:
        return np.zeros(len(peaks), np.int64)
    shares = (peaks.clip(bottom, top) - bottom) / (top - bottom)
    return np.asarray(np.minimum(shares * len(BARS), len(BARS) - 1), np.int64)

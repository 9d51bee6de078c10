"""Pair one metric of two runs, and work out its relative errors."""

from dataclasses import dataclass

import numpy as np

from runwatch.model.steps import Floats, Ints, Series, usual_spacing

ENOUGH_TO_TELL_NOISE = 20  # records
_MAX_WINDOW_RECORDS = 50


@dataclass(frozen=True, slots=True, eq=False)
class Pair:
    """Two runs' values at the same steps, or their means over the windows that end there."""

    steps: Ints
    ours: Floats
    theirs: Floats
    window_steps: int | None = None

    def __len__(self) -> int:
        return len(self.steps)

    @property
    def is_near_zero(self) -> bool:
        """Whether the baseline's own values are useless to divide by."""
        changes_sign = (self.theirs < 0).any() and (self.theirs > 0).any()
        return bool(changes_sign or ((self.theirs == 0) & (self.ours != 0)).any())

    def percents(self) -> Floats:
        """Signed. A NaN on both sides is no error."""
        scale = np.abs(self.theirs)
        with np.errstate(all="ignore"):
            if self.is_near_zero:
                scale = np.full(len(self), scale[np.isfinite(scale)].mean())
            percents: Floats = 100 * (self.ours - self.theirs) / scale
        percents[(self.ours == self.theirs) | (np.isnan(self.ours) & np.isnan(self.theirs))] = 0
        return percents

    def finite(self) -> "Pair":
        kept = np.isfinite(self.ours) & np.isfinite(self.theirs)
        return Pair(self.steps[kept], self.ours[kept], self.theirs[kept], self.window_steps)


def tenth_of(count: int) -> int:
    return max(1, count // 10)


def by_step(ours: Series, theirs: Series) -> Pair:
    if not len(ours) or not len(theirs):
        return Pair(np.empty(0, np.int64), np.empty(0), np.empty(0))
    indices = np.searchsorted(theirs.x, ours.x).clip(max=len(theirs) - 1)
    shared = theirs.x[indices] == ours.x
    return Pair(ours.x[shared].astype(np.int64), ours.y[shared], theirs.y[indices[shared]])


def comparable(ours: Series, theirs: Series) -> Pair:
    """The finite values by step, or by window where the runs are plainly not step-for-step."""
    ours, theirs = ours.finite(), theirs.finite()
    pair = by_step(ours, theirs)
    spacings = {usual_spacing(each.x.astype(np.int64)) for each in (ours, theirs)}
    if len(pair) < ENOUGH_TO_TELL_NOISE or not _has_unrelated_noise(pair, len(spacings) > 1):
        return pair
    records = min(_MAX_WINDOW_RECORDS, tenth_of(len(pair)))
    last_rows = np.linspace(0, len(pair), len(pair) // records + 1).astype(np.int64)[1:] - 1
    ends, spacing = pair.steps[last_rows], usual_spacing(pair.steps)
    edges = np.append(pair.steps[0] - spacing, ends)
    return Pair(ends, _means(ours, edges), _means(theirs, edges), records * spacing)


def _has_unrelated_noise(pair: Pair, intervals_differ: bool) -> bool:
    """Runs that see the same batches share their noise, so their difference has little."""
    quieter, noisier = sorted((_noise(pair.ours), _noise(pair.theirs)))
    # Only a longer logging interval explains a quieter curve. Otherwise that is a mismatch.
    is_alike = intervals_differ or quieter > noisier / 2
    return is_alike and _noise(pair.ours - pair.theirs) > 0.75 * noisier > 0


def _noise(values: Floats) -> float:
    return float(np.median(np.abs(np.diff(values, 2))))


def _means(series: Series, edges: Ints) -> Floats:
    rows = np.searchsorted(series.x, edges, "right")
    means: Floats = np.add.reduceat(series.y[: rows[-1]], rows[:-1]) / np.diff(rows)
    return means

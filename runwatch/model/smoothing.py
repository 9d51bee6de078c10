"""The level of a noisy curve, and the range of values in which a chart shows it."""

import math

import numpy as np

from runwatch.model.steps import Floats, Series

_POINTS = 2000  # several to a column of dots on the widest screen
_MARGIN = 0.25  # of the level's span, on each side


def mean_up_to(values: Floats, index: int, records: int) -> float | None:
    """Of the records that end with this one. None until there are that many."""
    if index + 1 < records:
        return None
    return float((values[index + 1 - records : index + 1] / records).sum())


def trailing_means(series: Series, records: int, start: int = 0, stop: int | None = None) -> Series:
    """`mean_up_to` along the records from `start` to `stop`, and a little beyond both.

    A centred mean would rise before a spike. A mean of fewer records at the left edge would
    start wherever the noise put the first, and seem to fall or climb from there.
    """
    stop = len(series) if stop is None else stop
    # Where a dot stands for many records, means of blocks give the same picture far sooner.
    blocks = math.ceil(records / max((stop - start) // _POINTS, 1))  # in a window
    block = round(records / blocks)
    seen = slice(max(start - blocks * block - 1, 0) // block * block, stop + block)
    x, y = series.x[seen], series.y[seen]
    ends = np.arange(blocks * block - 1, len(y), block)
    if not len(ends):
        return Series()
    with np.errstate(all="ignore"):
        shares = (y[: ends[-1] + 1] / (blocks * block)).reshape(-1, block).sum(axis=1)
        # Not a running sum: one vast spike would wipe out the digits of all that follows.
        means = np.convolve(shares, np.ones(blocks), "valid")
        if ends[-1] < len(y) - 1 and (last := mean_up_to(y, len(y) - 1, records)) is not None:
            ends, means = np.append(ends, len(y) - 1), np.append(means, last)
    return Series(x[ends], means).finite()


def fitted_range(level: Floats, raw: Floats) -> Floats:
    """The lowest and highest value to show: all of the level, and the raw values near it."""
    low, high = float(level.min()), float(level.max())
    margin = high * _MARGIN - low * _MARGIN
    lowest, highest = float(raw.min(initial=low)), float(raw.max(initial=high))
    return np.array([max(lowest, low - margin), min(highest, high + margin)])

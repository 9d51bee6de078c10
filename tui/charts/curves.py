"""A series made ready to draw: finite, cut to what is in sight, smoothed and thinned."""

import math

import numpy as np

from runwatch.model.smoothing import trailing_means
from runwatch.model.steps import Floats, Series


def finite(series: Series) -> Series:
    kept = np.isfinite(series.y)
    if series.x.dtype.kind == "f":
        kept &= np.isfinite(series.x)
    return series if kept.all() else Series(series.x[kept], series.y[kept])


def fingerprint(series: Series) -> tuple[int, bytes, bytes, int]:
    """Changes when the series does, and takes under a millisecond for a million points."""
    total = series.y.astype(np.float64, copy=False).view(np.uint64).sum()
    return len(series), series.x[:1].tobytes(), series.x[-1:].tobytes(), int(total)


def index_range(series: Series, first: float, last: float) -> tuple[int, int]:
    """Where the points from `first` to `last` start and stop."""
    if series.x.dtype.kind == "i":  # a float key would have numpy convert the whole column
        first, last = math.ceil(first), math.floor(last)
    return int(series.x.searchsorted(first)), int(series.x.searchsorted(last, "right"))


def thinned(series: Series, edges: Floats) -> Series:
    """The lowest and highest value between each two edges, and where the line comes and goes."""
    start, stop = index_range(series, edges[0], edges[-1])
    x, y = series.x[start:stop], series.y[start:stop]
    if len(y) > len(edges):
        keys = np.ceil(edges[:-1]).astype(np.int64) if x.dtype.kind == "i" else edges[:-1]
        starts = np.unique(x.searchsorted(keys))
        starts = starts[starts < len(y)]
        ends = np.append(starts[1:], len(y)) - 1
        low, high = np.minimum.reduceat(y, starts), np.maximum.reduceat(y, starts)
        rising = y[starts] <= y[ends]
        x = np.column_stack([x[starts], x[ends]]).ravel()
        y = np.column_stack([np.where(rising, low, high), np.where(rising, high, low)]).ravel()
    if start and start < len(series) and not (len(x) and x[0] == edges[0]):
        x, y = np.append(edges[0], x), np.append(_crossing(series, start, edges[0]), y)
    if stop and stop < len(series) and not (len(x) and x[-1] == edges[-1]):
        x, y = np.append(x, edges[-1]), np.append(y, _crossing(series, stop, edges[-1]))
    return Series(x, y)


def sampled(series: Series, edges: Floats) -> Series:
    """Evenly spaced records in sight, a few for each column."""
    start, stop = index_range(series, edges[0], edges[-1])
    picked = slice(start, stop, max((stop - start) // (2 * len(edges)), 1))
    return Series(series.x[picked], series.y[picked])


def records_in(series: Series, steps: int) -> int:
    """How many records a window of steps holds; many logs print only every tenth step."""
    spacing = float(np.median(np.diff(series.x[-100:]))) if len(series) > 1 else 1
    return max(round(steps / spacing), 1)


def smoothed(series: Series, records: int, first: float, last: float) -> Series:
    return trailing_means(series, records, *index_range(series, first, last))


def _crossing(series: Series, after: int, x: float) -> float:
    """The height at `x` of the line that leads to the point `after`."""
    (left, right), (before, behind) = (
        series.x[after - 1 : after + 1],
        series.y[after - 1 : after + 1],
    )
    share = (x - left) / (right - left)
    return float(before * (1 - share) + behind * share)

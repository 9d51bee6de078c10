"""Tell by their losses whether two logs are of the same training."""

import math

import numpy as np
from numpy.typing import NDArray

from runwatch.model.steps import Series

_RELATIVE_TOLERANCE = 0.01  # a log may round to three digits
_ABSOLUTE_TOLERANCE = 1e-4
_MIN_SHARE_ALIKE = 0.9
_SINGLE_PRECISION = 2e-6
_COARSEST_ROUNDING = 0.0051
_LARGEST_ROUNDED = 1e15

_Values = NDArray[np.float64]


def agreeing_steps(ours: Series, theirs: Series) -> int | None:
    """At how many steps the losses are the same: 0 if they differ, None if no step is common."""
    first, second = at_common_steps(ours, theirs)
    if not len(first):
        return None
    alike = _count_alike(first, second, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)
    return alike if alike >= _MIN_SHARE_ALIKE * len(first) else 0


def are_identical(ours: Series, theirs: Series) -> bool:
    """Whether they have common steps, and at those differ only by how they were rounded."""
    first, second = at_common_steps(ours, theirs)
    if not len(first):
        return False
    last, other = float(first[-1]), float(second[-1])
    if abs(last - other) > _COARSEST_ROUNDING * max(1, abs(last)):  # most pairs end here, quickly
        return False
    rounding = max(_rounding(first), _rounding(second))
    return _count_alike(first, second, _SINGLE_PRECISION, rounding) == len(first)


def at_common_steps(ours: Series, theirs: Series) -> tuple[_Values, _Values]:
    if not len(theirs):
        return ours.y[:0], theirs.y
    places = np.minimum(theirs.x.searchsorted(ours.x), len(theirs) - 1)
    common = theirs.x[places] == ours.x
    return ours.y[common], theirs.y[places[common]]


def _count_alike(first: _Values, second: _Values, relative: float, absolute: float) -> int:
    """As `np.isclose` with `equal_nan` would, which takes several times as long."""
    with np.errstate(all="ignore"):
        near = np.isfinite(second) & (abs(first - second) <= absolute + relative * abs(second))
    return int(np.count_nonzero(near | (first == second) | (np.isnan(first) & np.isnan(second))))


def _rounding(values: _Values) -> float:
    """How far they may be from the true values, going by the decimals that they have."""
    finite = values[abs(values) < _LARGEST_ROUNDED]
    if not finite.any():  # zeros show no decimals
        return 0.0
    if all(float(f"{value:.4g}") == value for value in finite[:: len(finite) // 32 + 1]):
        largest = float(np.abs(finite).max())
        significant = 5.1e-4 * 10.0 ** math.floor(math.log10(largest))  # as the Trainer prints them
    else:
        significant = 0.0
    for decimals in range(2, 7):
        if (np.abs(finite.round(decimals) - finite) < 1e-9).all():
            return max(0.51 * 10.0**-decimals, significant)
    return significant

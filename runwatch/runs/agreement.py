"""Tell by their losses whether two logs are of the same training."""

import numpy as np
from numpy.typing import NDArray

from runwatch.model.steps import Series

_RELATIVE_TOLERANCE = 0.01  # a log may round to three digits
_ABSOLUTE_TOLERANCE = 1e-4
_MIN_SHARE_ALIKE = 0.9
_SINGLE_PRECISION = 2e-6


def agreeing_steps(ours: Series, theirs: Series) -> int | None:
    """At how many steps the losses are the same: 0 if they differ, None if no step is common."""
    _, left, right = np.intersect1d(ours.x, theirs.x, assume_unique=True, return_indices=True)
    if not len(left):
        return None
    alike = np.isclose(
        ours.y[left], theirs.y[right], _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE, equal_nan=True
    )
    return int(alike.sum()) if alike.mean() >= _MIN_SHARE_ALIKE else 0


def are_identical(ours: Series, theirs: Series) -> bool:
    """Whether they have common steps, and at those differ only by how they were rounded."""
    _, left, right = np.intersect1d(ours.x, theirs.x, assume_unique=True, return_indices=True)
    first, second = ours.y[left], theirs.y[right]
    if not len(left) or abs(first[-1] - second[-1]) > _RELATIVE_TOLERANCE * (1 + abs(first[-1])):
        return False
    rounding = max(_rounding(first), _rounding(second))
    return bool(np.isclose(first, second, _SINGLE_PRECISION, rounding, equal_nan=True).all())


def _rounding(values: NDArray[np.float64]) -> float:
    """How far they may be from the true values, going by the decimals that they have."""
    finite = values[np.isfinite(values)]
    if all(float(f"{value:.4g}") == value for value in finite[:: len(finite) // 32 + 1]):
        largest = float(np.abs(finite).max(initial=1))
        significant = 5.1e-4 * 10.0 ** np.floor(np.log10(largest))  # as the Trainer prints them
    else:
        significant = 0.0
    for decimals in range(2, 7):
        if (np.abs(finite.round(decimals) - finite) < 1e-9).all():
            return max(0.51 * 10.0**-decimals, significant)
    return significant

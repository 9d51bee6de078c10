"""How a mismatch begins, which tells where to look."""

import numpy as np

from runwatch.findings.comparison.errors import Pair
from runwatch.model.comparison import MismatchShape

_FEW_RECORDS = 5
_LASTING_RECORDS = 10


def shape_of(pair: Pair, limit_percent: float) -> tuple[MismatchShape | None, int | None]:
    """With the step to examine: where the error first stays over the limit, or else is largest."""
    sizes = np.abs(pair.percents())
    apart = sizes > limit_percent
    if not apart.any():
        return None, None
    ahead = np.convolve(apart, np.ones(_LASTING_RECORDS))[_LASTING_RECORDS - 1 :]
    lasting = np.flatnonzero(apart & (ahead > _LASTING_RECORDS / 2))
    is_brief = not len(lasting) and sizes.max() > 2 * limit_percent and len(pair) > _FEW_RECORDS
    row = int(lasting[0] if len(lasting) else sizes.argmax() if is_brief else apart.argmax())
    if row == 0:
        return "from_start", int(pair.steps[0])
    if row <= _FEW_RECORDS and pair.window_steps is None:
        return "after_few", int(pair.steps[row])
    before = float(np.median(sizes[max(0, row - _FEW_RECORDS) : row]))
    is_sudden = sizes[row] - before > limit_percent and sizes[row] > 4 * before
    return "jump" if is_sudden else "drift", int(pair.steps[row])

"""How many steps a run makes between two checkpoints."""

from itertools import pairwise

import numpy as np

from runwatch.model.metric_names import is_evaluation
from runwatch.runs.run import RunData

_GAPS_COMPARED = 3
_MAX_SPREAD = 1.25  # of the longest gap over the shortest; saves by the clock are not quite even


def save_interval(run: RunData) -> int | None:
    """None unless its saves can be seen, and come as stated or at an even pace."""
    steps = run.checkpoints.saved_steps[-_GAPS_COMPARED - 1 :]
    gaps = [later - earlier for earlier, later in pairwise(steps)]
    stated = run.job_config.get("save_interval")
    if isinstance(stated, int) and steps and steps[-1] % stated == 0 and set(gaps) <= {stated}:
        return stated
    is_even = len(gaps) >= 2 and max(gaps) <= _MAX_SPREAD * min(gaps)
    return max(gaps) if is_even and not _may_keep_only_the_best(run, steps) else None


def _may_keep_only_the_best(run: RunData, steps: list[int]) -> bool:
    """Such saves follow evaluations, and are even for as long as the score improves."""
    table = run.timeline.current
    scores = filter(is_evaluation, table.columns)
    evaluated = np.concatenate(
        [run.steps_before("evaluation"), *(table.series(n).x for n in scores)]
    )
    spacing = run.record_spacing
    return len(evaluated) > 0 and all(np.abs(evaluated - step).min() <= spacing for step in steps)

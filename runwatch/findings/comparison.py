"""How a run differs from a baseline, step for step."""

import numpy as np

from runwatch.findings.curves.noise import true_spans
from runwatch.model.comparison import Comparison
from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Ints, Mask, Series

_DIVERGED_PERCENT = 1.0
_DIVERGED_RECORDS = 10
_MIN_DIVERGED_RECORDS = 3  # at the end of the curves, where ten are not to be had
_LOGGED_MEMORY = (
    "mem_peak_allocated_bytes",
    "mem_allocated_bytes",
    "mem_peak_reserved_bytes",
    "mem_reserved_bytes",
)


def compare(run: Run, baseline: Run) -> Comparison:
    steps, ours, theirs = _paired(run, baseline, "loss")
    with np.errstate(all="ignore"):
        percents = 100 * np.abs(ours - theirs) / np.abs(theirs)
    percents[(ours == theirs) | (np.isnan(ours) & np.isnan(theirs))] = 0
    finite = np.flatnonzero(np.isfinite(percents))
    largest = finite[percents[finite].argmax()] if len(finite) else None
    return Comparison(
        baseline=baseline.id,
        table=baseline.table,
        shared_steps=len(steps),
        errors={"loss": Series(steps, np.copysign(percents, ours - theirs))},
        parted_at=_divergence_step(steps, ~(percents <= _DIVERGED_PERCENT)),
        mean_loss_difference_percent=float(percents[finite].mean()) if len(finite) else None,
        largest_loss_difference_percent=None if largest is None else float(percents[largest]),
        largest_at=None if largest is None else int(steps[largest]),
        step_time_change_percent=_step_time_change(run, baseline),
        memory_change_percent=_memory_change(run, baseline),
    )


def _paired(run: Run, baseline: Run, metric: str) -> tuple[Ints, Floats, Floats]:
    ours, theirs = run.table.series(metric), baseline.table.series(metric)
    if not len(ours) or not len(theirs):
        return np.empty(0, np.int64), np.empty(0), np.empty(0)
    indices = np.searchsorted(theirs.x, ours.x).clip(max=len(theirs) - 1)
    shared = theirs.x[indices] == ours.x
    return ours.x[shared].astype(np.int64), ours.y[shared], theirs.y[indices[shared]]


def _divergence_step(steps: Ints, apart: Mask) -> int | None:
    starts, ends = true_spans(apart)
    needed = np.where(ends == len(steps), _MIN_DIVERGED_RECORDS, _DIVERGED_RECORDS)
    lasting = starts[ends - starts >= needed]
    return int(steps[lasting[0]]) if len(lasting) else None


def _step_time_change(run: Run, baseline: Run) -> float | None:
    _, ours, theirs = _paired(run, baseline, "step_time_s")
    timed = np.isfinite(ours) & np.isfinite(theirs)
    if not timed.any():
        return None
    return _change(float(np.median(ours[timed])), float(np.median(theirs[timed])))


def _memory_change(run: Run, baseline: Run) -> float | None:
    """Of the fullest rank, by the first measure that both runs have."""
    for metric in _LOGGED_MEMORY:
        ours, theirs = (_max_logged(each, metric) for each in (run, baseline))
        if ours and theirs:
            return _change(ours, theirs)
    ours, theirs = (
        max((rank.mem_used_bytes or 0 for rank in each.ranks), default=0)
        for each in (run, baseline)
    )
    return _change(ours, theirs) if ours else None


def _max_logged(run: Run, metric: str) -> float:
    return max(each.get(metric, 0) for each in (run.latest, *(r.latest for r in run.ranks)))


def _change(ours: float, theirs: float) -> float | None:
    return 100 * (ours / theirs - 1) if theirs > 0 else None

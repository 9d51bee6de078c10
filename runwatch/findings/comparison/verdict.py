"""Judge one metric: its mean error, overall and in the first and last tenths, must be in bounds."""

from dataclasses import replace

import numpy as np

from runwatch.findings.comparison.errors import ENOUGH_TO_TELL_NOISE, Pair, tenth_of
from runwatch.findings.comparison.shape import shape_of
from runwatch.model.comparison import MetricVerdict, is_cost, percent_text
from runwatch.model.steps import Floats
from runwatch.model.units import counted

_ROUNDING = 1e-9  # an error of exactly the tolerance is within it


def judge(
    metric: str, tolerance: float, shared: Pair, pair: Pair, share_done: float | None
) -> MetricVerdict | None:
    """`pair` is what can be compared of `shared`. None: it is too early to tell.

    `share_done` is how much of the steps to compare a live run has made, and None at the end.
    """
    failed = MetricVerdict(metric, tolerance, "fail", "", window_steps=pair.window_steps)
    one_sided = np.flatnonzero(np.isfinite(shared.ours) != np.isfinite(shared.theirs))
    if len(one_sided):
        step = int(shared.steps[one_sided[0]])
        side = "the baseline" if np.isfinite(shared.ours[one_sided[0]]) else "this run"
        reason = f"{metric} is not finite at step {step:,} in {side} only"
        return replace(failed, reason=reason, shape="non_finite", examine_step=step)
    if not len(pair):
        reason = f"no step has a finite {metric} in both"
        return replace(failed, verdict="unknown", reason=reason) if share_done is None else None

    errors = pair.percents() if is_cost(metric) else np.abs(pair.percents())
    tenth = tenth_of(len(errors))
    whole, first, last = (float(part.mean()) for part in (errors, errors[:tenth], errors[-tenth:]))
    overall = _change_text(whole) if is_cost(metric) else f"{percent_text(whole)} off"
    if share_done is None:
        is_within = max(whole, first, last) <= tolerance + _ROUNDING
        part = _change_text if is_cost(metric) else percent_text
        figures = (
            f"{overall} on average, {part(first)} in the first tenth and {part(last)} in the last"
        )
    elif len(shared) >= ENOUGH_TO_TELL_NOISE and _is_lost(
        errors, tolerance, share_done, may_cancel=is_cost(metric) or bool(pair.window_steps)
    ):
        is_within = False
        figures = f"{overall} so far, more than the remaining steps can make up"
    else:
        return None

    reason = f"{metric} is {figures} (tolerance {tolerance:g}%)"
    if pair.window_steps:
        reason += f"; not step-for-step, so by means of {counted(pair.window_steps, 'step')}"
    if pair.is_near_zero:
        reason += "; the baseline is near zero, so relative to its mean size"
    shape, examine = (None, None) if is_within or is_cost(metric) else shape_of(pair, tolerance)
    return replace(
        failed,
        verdict="pass" if is_within else "fail",
        reason=reason,
        error_percent=_finite(whole),
        first_tenth_percent=_finite(first),
        last_tenth_percent=_finite(last),
        shape=shape,
        examine_step=examine,
    )


def _change_text(percent: float) -> str:
    return f"{percent_text(abs(percent))} {'lower' if percent < 0 else 'higher'}"


def _is_lost(errors: Floats, tolerance: float, share_done: float, may_cancel: bool) -> bool:
    """Whether the run fails even if every step still to come is exact."""
    if not share_done:
        return False
    planned = round(len(errors) / share_done)
    tenth, limit = tenth_of(planned), tolerance + _ROUNDING
    if may_cancel:  # later steps may offset these, so only a whole first tenth counts
        return len(errors) >= tenth and bool(errors[:tenth].mean() > limit)
    return bool(errors[:tenth].sum() / tenth > limit or errors.sum() / planned > limit)


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None

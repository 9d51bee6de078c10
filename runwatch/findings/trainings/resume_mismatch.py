"""After a resume, the loss is not what it was: on the repeated steps, or just before."""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from runwatch.findings.curves.noise import record_noise
from runwatch.model.findings import Evidence, Finding
from runwatch.model.job_config import SETTINGS
from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Series
from runwatch.model.training import SettingChange
from runwatch.model.units import number

_MIN_RECORDS = 5
_MIN_HISTORY = 10
_WINDOW_RECORDS = 30  # so the verdict settles soon after the resume
_MAX_INDEPENDENT = 9  # neighbouring losses are correlated, so more of them add little certainty
_SIGMAS = 5.0
_MIN_OFFSET_SAME_BATCHES = 0.01
_MIN_OFFSET = 0.03
_MIN_LEAP = 0.1
_MOVES_LOSS = ("lr", "lr_schedule", "global_batch_size", "batch_size", "sequence_length")
_ADVICE = (
    "Check that the launch loaded the intended weights, the optimizer's state, the schedule and "
    "the position in the data. If one was missed, resume again before the checkpoint is deleted."
)


def between_launches(
    before: Run, after: Run, resumed_at: int, changes: Sequence[SettingChange]
) -> Finding | None:
    if after.has_policy_loss:
        return None
    earlier = before.table.series("loss")
    split = int(earlier.x.searchsorted(resumed_at, "right"))
    return _judge(
        history=_part(earlier, slice(split)),
        first_time=_part(earlier, slice(split, None)),
        resumed=after.table.series("loss"),
        causes=[SETTINGS[change.name] for change in changes if change.name in _MOVES_LOSS],
    )


def within_log(run: Run) -> Iterator[Finding]:
    """For the restarts whose steps are still in the run's table."""
    if run.has_policy_loss:
        return
    loss = run.table.series("loss")
    end = (run.step or 0) + 1
    for step in reversed(run.restarts):
        if step >= end:
            continue
        start, stop = loss.x.searchsorted([step, end])
        end = step
        history, resumed = _part(loss, slice(start)), _part(loss, slice(start, stop))
        # With nothing before it, a restart is a rerun from the first step.
        if len(history) >= _MIN_HISTORY and (found := _judge(history, run.abandoned_loss, resumed)):
            yield found


def _judge(
    history: Series, first_time: Series, resumed: Series, causes: Sequence[str] = ()
) -> Finding | None:
    """`history` leads up to the resume, and `first_time` is what followed it then."""
    recent = _part(history, slice(-_WINDOW_RECORDS, None)).finite().y
    resumed = _part(resumed, slice(_WINDOW_RECORDS)).finite()
    if len(resumed) < _MIN_RECORDS:
        return None
    first_time = first_time.finite()
    steps, old_rows, new_rows = np.intersect1d(first_time.x, resumed.x, return_indices=True)
    old, new = first_time.y[old_rows], resumed.y[new_rows]
    if len(steps) >= _MIN_RECORDS and _is_offset(old, new, recent):
        was, now = float(np.median(old)), float(np.median(old) + np.median(new - old))
        where = f"on steps {steps[0]:,} to {steps[-1]:,}"
        summary = f"After the resume, the loss {where} is {_change(was, now)} the first time"
    elif _is_leap(recent, old[:_MIN_RECORDS], resumed.y[:_MIN_RECORDS]):
        was = float(np.median(recent[-_MIN_HISTORY:]))
        now = float(np.median(resumed.y[:_MIN_RECORDS]))
        summary = f"On resuming at step {resumed.x[0]:,}, the loss is {_change(was, now)} before"
    else:
        return None
    evidence = []
    for step, then, again in zip(steps[:3], old, new, strict=False):
        evidence.append(Evidence(f"step {step:,}: loss {number(then)}, then {number(again)}"))
    return Finding(
        kind="resume_mismatch",
        severity="info" if causes else "warning",
        summary=f"{summary}; the {' and '.join(causes)} changed too" if causes else summary,
        advice=_ADVICE,
        evidence=tuple(evidence),
        step=int(resumed.x[0]),
    )


def _is_offset(old: Floats, new: Floats, recent: Floats) -> bool:
    level, differences = float(np.median(old)), new - old
    offset = float(np.median(differences))
    noise = max(record_noise(differences), float(differences.std(ddof=1)))
    curve_noise = record_noise(np.append(recent, old))
    # On the same batches the two curves rise and fall together, and their noise cancels.
    if len(old) >= _MIN_HISTORY and noise < curve_noise / 2:
        offset, least_share = abs(offset), _MIN_OFFSET_SAME_BATCHES
    else:  # Only a rise counts: a running mean that starts afresh is lower, and so is a rollback.
        noise, least_share = max(noise, curve_noise), _MIN_OFFSET
    error = noise / sqrt(min(len(old), _MAX_INDEPENDENT))
    return level > 0 and offset > max(least_share * level, _SIGMAS * error)


def _is_leap(recent: Floats, old: Floats, new: Floats) -> bool:
    if len(recent) < _MIN_HISTORY:
        return False
    level = float(np.median(recent[-_MIN_HISTORY:]))
    noise = max(record_noise(recent), float(recent[-_MIN_HISTORY:].std()))
    # A rise that the first launch had there too belongs to the data.
    expected = max(level, float(np.median(old))) if len(old) else level
    rise = float(np.median(new)) - expected
    return level > 0 and rise > max(_MIN_LEAP * level, _SIGMAS * noise)


def _change(was: float, now: float) -> str:
    direction = "above" if now > was else "below"
    return f"{number(now)}, {abs(now / was - 1):.0%} {direction} the {number(was)} of"


def _part(series: Series, rows: slice) -> Series:
    return Series(series.x[rows], series.y[rows])

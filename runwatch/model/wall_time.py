"""Where the time between a run's first and last record went, as far as its log shows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Ints, Mask, StepRange, StepTable

_MIN_STALL_S = 60
_STALL_GAPS = 5  # a stall lasts at least this many usual gaps between records


@dataclass(frozen=True, slots=True)
class WallTime:
    """Seconds. A part is None where the log shows nothing of its kind."""

    first_step: int
    last_step: int
    total_s: float
    steps_s: float | None = None
    evaluation_s: float | None = None
    checkpoints_s: float | None = None
    evaluation_and_checkpoints_s: float | None = None  # both in one gap, which no stamp divides
    stalls_s: float | None = None
    restarts_s: float | None = None  # with the steps that had to be taken again
    unaccounted_s: float = 0.0


def wall_time(run: Run, now: float) -> WallTime | None:
    """None without time stamps."""
    table = run.table.within(run.chosen_steps or StepRange()).within(StepRange(last=run.step))
    dated = table.rows(np.isfinite(table.times))
    gaps = np.maximum(np.diff(dated.times), 0)  # a clock may be set back
    if not gaps.any():
        return None
    spent = _break_down(run, dated, gaps)
    if run.state == "stalled" and run.written_at is not None and not run.chosen_steps:
        silent_s = max(now - run.written_at, 0)
        stalls_s = (spent.stalls_s or 0) + silent_s
        return replace(spent, total_s=spent.total_s + silent_s, stalls_s=stalls_s)
    return spent


def _break_down(run: Run, dated: StepTable, gaps: Floats) -> WallTime:
    steps, total_s = dated.steps, float(gaps.sum())
    span = int(steps[0]), int(steps[-1])
    step_times = _seconds_of(dated, "step_time_s")[1:]  # of the record that ends each gap
    if np.isnan(step_times).all():
        return WallTime(*span, total_s, unaccounted_s=total_s)
    strides = np.diff(steps)
    usual = np.nanmedian(step_times) * strides
    # Some trainers count a pause into the next step's time, so that step is taken as a usual one.
    excess = np.maximum(gaps - np.fmin(step_times * strides, usual), 0)
    restarted = _gaps_after((step - 1 for step in run.restarts), steps)
    evaluations = (*run.evaluations, *run.table.series("eval_loss").x.tolist())
    evaluated = _gaps_after(evaluations, steps) & ~restarted
    saved = _gaps_after(run.checkpoints, steps) & ~restarted
    explained = restarted | evaluated | saved
    stalled = ~explained & (excess > np.maximum(_MIN_STALL_S, _STALL_GAPS * usual))
    paused = explained | stalled
    # Stamps of whole seconds say little of one gap, so only the sums are set against each other.
    plain_s = min(np.nansum((step_times * strides)[~paused]), gaps[~paused].sum())

    # Where an evaluation printed its own duration, the rest of a shared gap is the checkpoint's.
    printed = np.minimum(_seconds_of(dated, "eval_runtime")[:-1], excess)
    shared = evaluated & saved & np.isnan(printed)
    evaluating = np.where(evaluated, np.where(saved, printed, excess), 0)

    def seconds(which: Mask, parts: Floats = excess) -> float | None:
        return float(parts[which].sum()) if which.any() else None

    return WallTime(
        *span,
        total_s,
        steps_s=float(plain_s + (gaps - excess)[paused].sum()),
        evaluation_s=seconds(evaluated & ~shared, evaluating),
        checkpoints_s=seconds(saved & ~shared, excess - evaluating),
        evaluation_and_checkpoints_s=seconds(shared),
        stalls_s=seconds(stalled),
        restarts_s=seconds(restarted),
        unaccounted_s=float(gaps[~paused].sum() - plain_s),
    )


def _seconds_of(table: StepTable, duration: str) -> Floats:
    """NaN where it is unknown."""
    if (column := table.columns.get(duration)) is None:
        return np.full(len(table), np.nan)
    known = column.present & np.isfinite(column.values) & (column.values >= 0)
    return np.where(known, column.values, np.nan)


def _gaps_after(marked: Iterable[float], steps: Ints) -> Mask:
    gaps = steps.searchsorted(list(marked), "right") - 1
    return np.isin(np.arange(len(steps) - 1), gaps)

"""Where a training's time went."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from runwatch.model.snapshot import Run
from runwatch.model.steps import StepRange, StepTable
from runwatch.model.training import TrainingTime
from runwatch.model.wall_time import WallTime, wall_time


@dataclass(frozen=True, slots=True)
class LaunchTime:
    """One launch's seconds, from the start of its first step to the end of its last."""

    began: float
    ended: float
    is_log_clock: bool  # whose zone is unknown, so it cannot be set against ours
    kept_steps_s: float
    lost_steps_s: float
    restarts_s: float = 0.0
    evaluation_s: float = 0.0
    checkpoints_s: float = 0.0


def median_step_time(run: Run) -> float | None:
    seconds = run.table.series("step_time_s").finite().y
    median = float(np.median(seconds)) if len(seconds) else run.latest.get("step_time_s", 0)
    return median if 0 < median < np.inf else None


def launch_time(run: Run, resumed_at: int, kept_until: int) -> LaunchTime | None:
    """None unless its log dates its steps, or it was watched."""
    step_time_s = median_step_time(run)
    if step_time_s is None or run.step is None:
        return None
    table = run.table.within(StepRange(last=run.step))
    dated = table.rows(np.isfinite(table.times))
    if (whole := _wall_time(run, dated)) is None or whole.steps_s is None:
        if run.started_at is None or run.written_at is None:
            return None
        kept_s = (kept_until - resumed_at) * step_time_s
        lost_s = (run.step - kept_until) * step_time_s
        began = max(run.written_at - kept_s - lost_s, run.started_at)
        return LaunchTime(began, run.written_at, False, kept_s, lost_s)

    # The steps before its first record, and after its last, took the usual time.
    lead_s = max(whole.first_step - resumed_at, 0) * step_time_s
    tail_s = (run.step - whole.last_step) * step_time_s
    steps_s = lead_s + whole.steps_s + tail_s
    lost_s = steps_s * (run.step - kept_until) / max(run.step - resumed_at, 1)
    return LaunchTime(
        began=float(dated.times[0]) - lead_s,
        ended=float(dated.times[-1]) + tail_s,
        is_log_clock=True,
        kept_steps_s=steps_s - lost_s,
        lost_steps_s=lost_s,
        restarts_s=whole.restarts_s or 0,
        evaluation_s=whole.evaluation_s or 0,
        checkpoints_s=whole.checkpoints_s or 0,
    )


def training_time(launches: Sequence[LaunchTime | None]) -> TrainingTime | None:
    """`launches` are those that made steps. None if one is undated, or their clocks disagree."""
    timed = [launch for launch in launches if launch]
    if len(timed) < len(launches) or len({launch.is_log_clock for launch in timed}) != 1:
        return None
    if any(later.ended < earlier.ended for earlier, later in pairwise(timed)):
        return None
    between_s = sum(max(later.began - earlier.ended, 0) for earlier, later in pairwise(timed))
    total_s = between_s + sum(launch.ended - launch.began for launch in timed)
    parts = {
        "kept_steps_s": sum(launch.kept_steps_s for launch in timed),
        "lost_steps_s": sum(launch.lost_steps_s for launch in timed),
        "restarts_s": between_s + sum(launch.restarts_s for launch in timed),
        "evaluation_s": sum(launch.evaluation_s for launch in timed),
        "checkpoints_s": sum(launch.checkpoints_s for launch in timed),
    }
    told_s = sum(parts.values())
    if not 0 < told_s < np.inf:
        return None
    total_s = max(total_s, told_s)
    return TrainingTime(total_s=total_s, other_s=total_s - told_s, **parts)


def _wall_time(run: Run, dated: StepTable) -> WallTime | None:
    """Without the silence of a stalled run, which would change with every snapshot."""
    return wall_time(replace(run, table=dated, written_at=None), now=0)

"""What the owner of a failed run needs next."""

from datetime import datetime, timezone

import numpy as np

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.snapshot import Run
from runwatch.model.units import counted, duration

_SPOILS_WEIGHTS = {"nan": "the NaN", "loss_divergence": "the divergence"}


def recovery_sentence(run: Run, now: float) -> str | None:
    """`died at 03:12; resume from step 44,000 in /ckpt; 800 steps (2h 10m) lost`, where known."""
    if run.state != "failed":
        return None
    parts = [_time_of_death(run, now)]
    if run.checkpoint and (spoiled := _spoiled(run, run.checkpoint)):
        parts.append(spoiled)
    elif run.checkpoint:
        parts += [f"resume from {_named(run.checkpoint)}", _loss_of_work(run)]
    return "; ".join(filter(None, parts)) or None


def _time_of_death(run: Run, now: float) -> str | None:
    if run.died_at is None:
        return None
    try:
        ended, today = (
            datetime.fromtimestamp(at, timezone.utc).astimezone() for at in (run.died_at, now)
        )
    except (OverflowError, OSError, ValueError):  # a file's time can be anything
        return None
    day = "" if ended.date() == today.date() else f" on {ended:%Y-%m-%d}"
    return f"died at {ended:%H:%M %Z}{day}"


def _named(checkpoint: Checkpoint) -> str:
    step = None if checkpoint.step is None else f"step {checkpoint.step:,}"
    return " in ".join(filter(None, (step, checkpoint.path)))


def _spoiled(run: Run, checkpoint: Checkpoint) -> str | None:
    """A run can go on saving after its weights are ruined."""
    for finding in run.findings:
        lasted = finding.kind in _SPOILS_WEIGHTS and (finding.active or finding.is_cause)
        if lasted and finding.step is not None and finding.step <= (checkpoint.step or -1):
            return (
                f"resume from before step {finding.step:,}: its newest checkpoint, "
                f"{_named(checkpoint)}, follows {_SPOILS_WEIGHTS[finding.kind]}"
            )
    return None


def _loss_of_work(run: Run) -> str | None:
    if not run.steps_lost or run.step is None:
        return None
    times = run.table.series("step_time_s")
    lost = times.y[(times.x > run.step - run.steps_lost) & (times.x <= run.step)]
    pace_s = float(np.median(lost)) if len(lost) else run.latest.get("step_time_s", 0)
    took = f" ({duration(run.steps_lost * pace_s)})" if 0 < pace_s < np.inf else ""
    return f"{counted(run.steps_lost, 'step')}{took} lost"

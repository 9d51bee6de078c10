"""Hand-made launches of a training."""

import numpy as np

from runwatch.findings.trainings.tracker import TrainingTracker
from runwatch.model.checkpoint import Checkpoint
from runwatch.model.findings import Cause
from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.steps import MetricColumn, StepTable

ECC = Cause("hardware", "Rank 5 met an uncorrectable memory error", rank=5, host="node02")
_BEGAN = 1_772_000_000.0


def course(first, last):
    return 2 + 4 / (1 + np.arange(first, last + 1) / 100)


def launch(id, first, last, *, at=0, seconds=10, losses=None, loads=None, saves=None, **changes):
    """It begins `at` seconds into the training, and saves every 100 steps if it `saves`."""
    steps = np.arange(first, last + 1)
    present = np.ones(len(steps), bool)
    columns = {
        "loss": MetricColumn(course(first, last) if losses is None else losses, present),
        "step_time_s": MetricColumn(np.full(len(steps), float(seconds)), present),
    }
    times = (np.nan if at is None else _BEGAN + at) + (steps - first + 1.0) * seconds
    saved = tuple(int(step) for step in steps[steps % 100 == 0]) if saves else ()
    facts = {
        "id": id,
        "name": id,
        "state": "failed" if changes.get("cause") else "unknown",
        "step": last if len(steps) else None,
        "total_steps": 2000,
        "table": StepTable(steps, times, columns),
        "checkpoints": saved,
        "checkpoint": Checkpoint(saved[-1], saves) if saved else None,
        "resumed_from": Checkpoint(first - 1, loads) if loads else None,
    }
    return Run(**facts | changes)


def trained(*runs):
    return TrainingTracker()(Snapshot(_BEGAN + 40_000, runs=runs))

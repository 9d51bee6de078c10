"""A run that goes on training, and has stopped saving."""

from collections.abc import Iterator
from dataclasses import dataclass

from runwatch.findings.detector import Detector
from runwatch.findings.save_interval import save_interval
from runwatch.model.findings import Evidence, Finding
from runwatch.model.units import counted, duration
from runwatch.runs.run import RunData


@dataclass
class CheckpointOverdue(Detector):
    kind = "checkpoint_overdue"
    reads_steps = False

    intervals: float = 2.5
    min_unsaved_s: float = 600.0

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        checkpoint, unsaved = run.checkpoints.newest, run.unsaved_steps
        if checkpoint is None or checkpoint.step is None or not unsaved:
            return
        if run.completed or any(log.is_behind for log in run.logs):
            return
        unsaved_s = unsaved * (run.pace_s or 0)
        interval = save_interval(run) if unsaved_s >= self.min_unsaved_s else None
        if interval is None or unsaved <= self.intervals * interval:
            return
        saves = ", ".join(f"{step:,}" for step in run.checkpoints.saved_steps[-4:])
        yield Finding(
            kind=self.kind,
            severity="warning",
            summary=(
                f"No complete checkpoint has been seen since step {checkpoint.step:,}, "
                f"though one is due every {counted(interval, 'step')}; "
                f"{duration(unsaved_s)} of work is unsaved"
            ),
            advice="Look for a failed or unfinished save in the log, and check the disk and quota.",
            evidence=(Evidence(f"latest saves: steps {saves}"),),
            step=checkpoint.step + interval,
        )

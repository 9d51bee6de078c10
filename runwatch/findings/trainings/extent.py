"""Where a run began and ended, in steps, in time and on disk."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import numpy as np

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.snapshot import Run
from runwatch.model.steps import Ints, usual_spacing

_SPACING_RECORDS = 20
_NUMBER = re.compile(r"\d+")
_NEWEST = re.compile(r"last|latest", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Extent:
    """What linking needs to know of a run."""

    run: Run
    first_step: int | None  # of its first record
    spacing: int  # the steps between two records
    stamps: tuple[float, float] | None  # of its first and last record, on the log's clock
    loaded_from: tuple[str, ...]  # a folder's parts; empty where it is unknown
    saves_to: tuple[str, ...]

    @classmethod
    def of(cls, run: Run) -> "Extent":
        steps = _record_steps(run)
        first_step = int(steps[0]) if len(steps) else None
        spacing = usual_spacing(steps[:_SPACING_RECORDS])
        times = run.table.times[np.isfinite(run.table.times)]
        stamps = (float(times.min()), float(times.max())) if len(times) else None
        loaded_from, saves_to = folder_of(run.resumed_from), folder_of(run.checkpoint)
        return cls(run, first_step, spacing, stamps, loaded_from, saves_to)

    @cached_property
    def stated_step(self) -> int | None:
        """The step of the checkpoint that it says it loaded."""
        return self.run.resumed_from.step if self.run.resumed_from else None

    @cached_property
    def start_step(self) -> int:
        """The step that it went on from; 0 if it counts from the beginning, as a fine-tune does."""
        if self.first_step is None:
            return self.stated_step or 0
        if self.stated_step is not None:
            return self.stated_step if self.stated_step <= self.first_step else 0
        before_first = self.first_step - self.spacing
        has_spacing = len(self.run.table) > 1
        return before_first if has_spacing and before_first >= max(self.spacing, 2) else 0

    @cached_property
    def saved_steps(self) -> set[int]:
        newest = self.run.checkpoint.step if self.run.checkpoint else None
        return {*self.run.checkpoints, *([] if newest is None else [newest])}

    @cached_property
    def reach(self) -> int:
        """The furthest step that it can have saved. That may lie just past its last record."""
        last_record = -1 if self.run.step is None else self.run.step + self.spacing - 1
        return max([last_record, *self.saved_steps])

    @cached_property
    def undated_order(self) -> tuple[int, bool, float, str]:
        """By the step resumed, with failed ones first; then by start, and by the id's numbers."""
        padded_id = _NUMBER.sub(lambda digits: digits[0].zfill(20), self.run.id)
        return self.start_step, self.run.state != "failed", self.run.started_at or 0, padded_id


def same_folder(one: tuple[str, ...], other: tuple[str, ...]) -> bool | None:
    """None if either is unknown. A relative path matches the end of an absolute one."""
    shared = min(len(one), len(other))
    return one[-shared:] == other[-shared:] if shared else None


def _record_steps(run: Run) -> Ints:
    """An evaluation before the first step is no record of training."""
    for metric in ("loss", "reward"):
        if column := run.table.columns.get(metric):
            return run.table.steps[column.present]
    return run.table.steps


def folder_of(checkpoint: Checkpoint | None) -> tuple[str, ...]:
    """The folder that holds a run's checkpoints: the path, up to the part that names this one."""
    if checkpoint is None or not checkpoint.path:
        return ()
    parts = tuple(part for part in PurePosixPath(checkpoint.path).parts if part != "..")
    for index in range(len(parts))[-2:]:
        numbers = [int(digits[:18]) for digits in _NUMBER.findall(parts[index])]
        if checkpoint.step in numbers:
            return parts[:index]
    is_file = PurePosixPath(checkpoint.path).suffix[1:].isalpha()
    return parts[:-1] if parts and (is_file or _NEWEST.fullmatch(parts[-1])) else parts

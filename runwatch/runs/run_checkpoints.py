"""One run's checkpoints, from all its logs and its output folder."""

import math
from collections.abc import Sequence
from dataclasses import replace

from runwatch.model.checkpoint import Checkpoint
from runwatch.runs.checkpoints import CheckpointHistory, LoggedCheckpoint
from runwatch.runs.log_clock import in_our_zone, is_dated

_MAX_STEPS_KEPT = 64


class RunCheckpoints:
    def __init__(self) -> None:
        self.logged: Sequence[CheckpointHistory] = ()
        self._found: Sequence[Checkpoint] = ()
        self._found_steps: set[int] = set()  # with those that the trainer has since deleted
        self._found_resume: Checkpoint | None = None

    def set_found(self, found: Sequence[Checkpoint]) -> None:
        self._found = found
        steps = self._found_steps.union(each.step for each in found if each.step)
        self._found_steps = set(sorted(steps)[-_MAX_STEPS_KEPT:])

    def set_found_resume(self, loaded: Checkpoint | None) -> None:
        self._found_resume = self._found_resume or loaded

    @property
    def newest(self) -> Checkpoint | None:
        """The newest complete one that it saved, or else the one that it loaded."""
        logged = [_dated(history.newest) for history in self.logged if history.newest]
        return max([*logged, *self._found], key=_preference, default=self._found_resume)

    @property
    def resumed_from(self) -> Checkpoint | None:
        loaded = [history.resumed_from for history in self.logged if history.resumed_from]
        if self._found_resume:
            loaded.append(self._found_resume)
        return min(loaded, key=lambda each: (each.step or math.inf, not each.path), default=None)

    @property
    def saved_steps(self) -> list[int]:
        """Of its latest saves, in order."""
        logged = (save.checkpoint.step for history in self.logged for save in history.saves)
        return sorted(self._found_steps.union(filter(None, logged)))


def _dated(logged: LoggedCheckpoint) -> Checkpoint:
    if not is_dated(logged.stamp):
        return logged.checkpoint
    return replace(logged.checkpoint, saved_at=in_our_zone(logged.stamp))


def _preference(checkpoint: Checkpoint) -> tuple[int, bool, bool]:
    return checkpoint.step or 0, checkpoint.path is not None, checkpoint.saved_at is not None

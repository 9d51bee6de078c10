"""Which checkpoints a log says were saved and loaded."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.checkpoint_names import numbered_part
from runwatch.model.records import Error, Event, Mark
from runwatch.model.text import sanitize

_MAX_SAVES = 64
_FIRST_RESUMABLE_STEP = 2  # converted base models are stored as step 0 or 1
# A checkpoint's number below this share of the log's step counts something else, such as epochs.
MIN_SHARE_OF_STEP = 0.6
_MAX_FIRST_STEP_FACTOR = 20  # the same for a load, whose first record may be far off


class LoggedCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    stamp: float = math.nan  # of its line, in the log's own zone


class _BegunSave(NamedTuple):
    logged: LoggedCheckpoint
    reached: int  # the log's step when it began
    background: bool


class CheckpointHistory:
    """One log's complete checkpoints.

    A save is complete once a line says so, or once training has gone on after it. One that is
    written in the background needs that line, or else the next save or the finish.
    """

    def __init__(self) -> None:
        self.saves: deque[LoggedCheckpoint] = deque(maxlen=_MAX_SAVES)
        self.resumed_from: Checkpoint | None = None  # before its first step
        self.first_step: int | None = None
        self._loaded: Checkpoint | None = None  # since its last save
        self._load_is_checked = True
        self._begun: _BegunSave | None = None
        self._confirms_saves = False

    @property
    def newest(self) -> LoggedCheckpoint | None:
        if self._loaded is None:
            return self.saves[-1] if self.saves else None
        own = (save for save in reversed(self.saves) if save.checkpoint.step == self._loaded.step)
        return next(own, LoggedCheckpoint(self._loaded))

    def is_interrupted_by(self, event: Event) -> bool:
        return isinstance(event, Error) and (self._begun is not None or self._fails_load(event))

    def add_event(self, event: Event, reached: int | None) -> None:
        """`reached` is the log's step at that line."""
        if isinstance(event, Mark):
            self._add_mark(event, reached)
        else:  # it may be the save that failed, and steps after it may have been buffered
            self._begun = None
            if isinstance(event, Error) and self._fails_load(event):
                self._loaded = None

    def _fails_load(self, error: Error) -> bool:
        """Whether it is about the checkpoint just loaded, from which no step has been made."""
        if self._loaded is None or self._load_is_checked or error.caught:
            return False
        return self._loaded.path is not None and self._loaded.path in error.line.text

    def _add_mark(self, mark: Mark, reached: int | None) -> None:
        if mark.kind == "checkpoint":
            self._begin(mark, reached)
        elif mark.kind == "saved":
            self._confirm(mark, reached)
        elif mark.kind == "resume":
            self._load(_named_by(mark))
        elif mark.kind == "finish":
            self._complete_unconfirmed()
        elif mark.kind == "start":
            self._begun = None

    def add_progress(self, reached: int) -> None:
        begun = self._begun
        if begun is None or begun.background:
            return
        if reached < begun.reached:  # a restart
            self._begun = None
        elif reached > begun.reached and reached >= (begun.logged.checkpoint.step or 0):
            self._complete_unconfirmed()

    def add_record(self, step: int) -> None:
        """The first of some steps with a record. A run that starts over had loaded a base model."""
        loaded = self._loaded
        if loaded and not self._load_is_checked and step < (loaded.step or 0) - 1:
            self._loaded = None
            if self.first_step is None:
                self.resumed_from = None
        elif loaded and not self._load_is_checked and _is_far_below(loaded, step):
            self._loaded = replace(loaded, step=None) if loaded.path else None
            if self.first_step is None:
                self.resumed_from = self._loaded
        self._load_is_checked = True
        if self.first_step is None:
            self.first_step = step

    def _begin(self, mark: Mark, reached: int | None) -> None:
        named, begun = _in_log_steps(_named_by(mark), reached), self._begun
        # One save takes several lines, and those that give no step have the log's.
        if begun and named.step in (begun.logged.checkpoint.step, begun.reached or None):
            first = begun.logged.checkpoint
            merged = Checkpoint(first.step, first.path or named.path)
            logged = begun.logged._replace(checkpoint=merged)
            self._begun = _BegunSave(logged, begun.reached, begun.background or mark.background)
            return
        if begun and begun.background:
            self._complete_unconfirmed()
        self._begun = _BegunSave(LoggedCheckpoint(named, mark.time), reached or 0, mark.background)

    def _confirm(self, mark: Mark, reached: int | None) -> None:
        named, begun = _named_by(mark), self._begun
        self._confirms_saves = True
        begun_at = begun.logged.checkpoint.step if begun else None
        if begun and (named.step is None or abs(named.step - (begun_at or 0)) <= 1):
            path = begun.logged.checkpoint.path or named.path
            named, self._begun = Checkpoint(named.step or begun_at, path), None
        else:
            named = _in_log_steps(named, reached)
        self._add_save(LoggedCheckpoint(named, mark.time))

    def _complete_unconfirmed(self) -> None:
        begun, self._begun = self._begun, None
        if begun and not (begun.background and self._confirms_saves):
            self._add_save(begun.logged)

    def _add_save(self, save: LoggedCheckpoint) -> None:
        checkpoint = save.checkpoint
        if checkpoint.step == 0 or (checkpoint.step is None and checkpoint.path is None):
            return
        if self.saves and self.saves[-1].checkpoint.step == checkpoint.step:
            save = save._replace(checkpoint=_merged(self.saves.pop().checkpoint, checkpoint))
        self.saves.append(save)
        self._loaded = None

    def _load(self, named: Checkpoint) -> None:
        self._begun = None
        if self._loaded and not self._load_is_checked:  # one load takes several lines
            named = _merged(self._loaded, named)
        is_base_model = named.step is not None and named.step < _FIRST_RESUMABLE_STEP
        self._loaded, self._load_is_checked = None if is_base_model else named, False
        if self.first_step is None:
            self.resumed_from = self._loaded


def _named_by(mark: Mark) -> Checkpoint:
    if mark.path is None:
        return Checkpoint(mark.step)
    path, step = numbered_part(mark.path) or (mark.path, None)
    if mark.step is not None and step is not None and abs(mark.step - step) > 1:
        path = mark.path  # the number is part of the run's name
    return Checkpoint(step if mark.step is None else mark.step, sanitize(path))


def _in_log_steps(named: Checkpoint, reached: int | None) -> Checkpoint:
    if named.step is None or named.step < MIN_SHARE_OF_STEP * (reached or 0):
        return replace(named, step=reached)
    return named


def _is_far_below(loaded: Checkpoint, first_step: int) -> bool:
    return loaded.step is not None and first_step > _MAX_FIRST_STEP_FACTOR * loaded.step


def _merged(earlier: Checkpoint, later: Checkpoint) -> Checkpoint:
    """Two lines about one checkpoint. The first names its folder, and later ones its parts."""
    step = earlier.step if later.step is None else later.step
    is_other = None not in (earlier.step, later.step) and earlier.step != later.step
    return Checkpoint(step, later.path if is_other else earlier.path or later.path)

"""Which checkpoints a log says were saved and loaded."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.checkpoint_names import numbered_part
from runwatch.model.records import Error, Event, Mark
from runwatch.model.text import sanitize

_MAX_SAVES = 64
_FIRST_RESUMABLE_STEP = 2  # converted base models are stored as step 0 or 1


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
        self._loaded: Checkpoint | None = None  # since its last save
        self._load_is_checked = True
        self._begun: _BegunSave | None = None
        self._confirms_saves = False
        self._has_steps = False

    @property
    def newest(self) -> LoggedCheckpoint | None:
        if self._loaded is None:
            return self.saves[-1] if self.saves else None
        own = (save for save in reversed(self.saves) if save.checkpoint.step == self._loaded.step)
        return next(own, LoggedCheckpoint(self._loaded))

    def is_interrupted_by(self, event: Event) -> bool:
        return self._begun is not None and isinstance(event, Error)

    def add_event(self, event: Event, reached: int | None) -> None:
        """`reached` is the log's step at that line."""
        if isinstance(event, Mark):
            self._add_mark(event, reached)
        else:  # it may be the save that failed, and steps after it may have been buffered
            self._begun = None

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
            if not self._has_steps:
                self.resumed_from = None
        self._has_steps = self._load_is_checked = True

    def _begin(self, mark: Mark, reached: int | None) -> None:
        named, begun = _named_by(mark), self._begun
        if begun and _is_same_save(begun, named, reached):
            logged = begun.logged._replace(checkpoint=_merged(begun.logged.checkpoint, named))
            self._begun = _BegunSave(logged, begun.reached, begun.background or mark.background)
            return
        if begun and begun.background:
            self._complete_unconfirmed()
        step = reached if named.step is None else named.step
        logged = LoggedCheckpoint(replace(named, step=step), mark.time)
        self._begun = _BegunSave(logged, reached or 0, mark.background)

    def _confirm(self, mark: Mark, reached: int | None) -> None:
        named, begun = _named_by(mark), self._begun
        self._confirms_saves = True
        if begun and named.step in (None, begun.logged.checkpoint.step):
            named, self._begun = _merged(begun.logged.checkpoint, named), None
        step = reached if named.step is None else named.step
        self._add_save(LoggedCheckpoint(replace(named, step=step), mark.time))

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
        if not self._has_steps:
            self.resumed_from = self._loaded


def newest_logged(histories: Sequence[CheckpointHistory]) -> LoggedCheckpoint | None:
    """Of one run's logs. A rank that names the path is preferred."""
    found = [history.newest for history in histories if history.newest]
    return max(found, key=lambda each: _preference(each.checkpoint), default=None)


def first_loaded(histories: Sequence[CheckpointHistory]) -> Checkpoint | None:
    found = [history.resumed_from for history in histories if history.resumed_from]
    return min(found, key=lambda each: (each.step or math.inf, not each.path), default=None)


def _preference(checkpoint: Checkpoint) -> tuple[int, bool]:
    return checkpoint.step or 0, checkpoint.path is not None


def _named_by(mark: Mark) -> Checkpoint:
    if mark.path is None:
        return Checkpoint(mark.step)
    path, step = numbered_part(mark.path) or (mark.path, None)
    if mark.step is not None and step is not None and abs(mark.step - step) > 1:
        path = mark.path  # the number is part of the run's name
    return Checkpoint(step if mark.step is None else mark.step, sanitize(path))


def _is_same_save(begun: _BegunSave, named: Checkpoint, reached: int | None) -> bool:
    if named.step is None:
        return (reached or 0) == begun.reached
    return named.step == begun.logged.checkpoint.step


def _merged(earlier: Checkpoint, later: Checkpoint) -> Checkpoint:
    """Two lines about one checkpoint. The first names its folder, and later ones its parts."""
    step = earlier.step if later.step is None else later.step
    is_other = None not in (earlier.step, later.step) and earlier.step != later.step
    return Checkpoint(step, later.path if is_other else earlier.path or later.path)

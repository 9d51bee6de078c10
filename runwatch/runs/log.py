"""What one log has told of one run so far."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from runwatch.logs.format import Format
from runwatch.logs.metrics.run_file import RunFileReader
from runwatch.logs.rows import STEP_REACHED
from runwatch.logs.stream import LogStream
from runwatch.model.job_config import JobConfig
from runwatch.model.records import (
    DiscardSteps,
    Doubts,
    Error,
    Event,
    LikelyProgress,
    Line,
    Mark,
    Progress,
    RankFigures,
    RecordNumber,
    Repeats,
    Rows,
    RunConstants,
    Writer,
)
from runwatch.runs.checkpoints import CheckpointHistory
from runwatch.runs.error_history import ErrorHistory, LoggedError
from runwatch.runs.step_time import StepTimer
from runwatch.runs.step_track import StepTrack

if TYPE_CHECKING:
    from runwatch.runs.log_file import Ending, LogFile

_MAX_STEPS_AFTER_FATAL_ERROR = 3  # a dying rank's buffered output can follow its error
_MAX_PINS_PER_CALL = 256  # each takes a search of the whole table


class Log:
    """One run's part of a log or metric file: its steps, errors, settings and progress.

    Most files have one part. Its `LogFile` fills it: `tracks` (the steps of each writer), `errors`,
    `figures` and `settings`. These carry on when a text log is rotated. Once a later stage has
    begun in the file, it `is_over`, and what happens to the file is no longer its concern.
    """

    def __init__(self, file: LogFile) -> None:
        self.file = file
        self.id = file.id
        self.is_over = False
        self.end_is_dated = True  # not so for a stage that was read at once with the next
        self.tracks: dict[Writer, StepTrack] = {}
        self.figures: defaultdict[Writer, dict[str, float]] = defaultdict(dict)
        self.settings: dict[str, float] = {}
        self.total_steps: int | None = None
        self.bar_step: int | None = None  # how far a progress bar has come
        self.bar_pace_s: float | None = None
        self.likely_bar: LikelyProgress | None = None
        self.likely_bar_moved_at = 0.0
        self.last_mark: Mark | None = None  # None again once steps follow it
        self.finished_at = 0.0  # when its latest finish mark was written, at the latest
        self.launched_again = False  # a launch is announced after its last step and its finish
        self.marked_steps: defaultdict[str, set[int]] = defaultdict(set)  # by the mark's kind
        self.checkpoints = CheckpointHistory()
        self.stepped_at: float | None = None  # when a step was last written
        self.step_timer = StepTimer()
        self.errors = ErrorHistory()
        self._error_steps: dict[Line, int | None] = {}
        self.last_step: int | None = None  # the step of the latest record
        self._bar_moves = 0
        self._record_number: int | None = None
        self.doubts: Doubts | None = None
        self._last_formats: Sequence[Format] = ()
        self._last_job_config: JobConfig = {}

    @property
    def stream(self) -> LogStream:
        return self.file.stream

    @property
    def partial(self) -> bool:
        return self.file.partial

    @property
    def formats(self) -> Sequence[Format]:
        return self._last_formats if self.is_over else self.stream.formats

    @property
    def job_config(self) -> JobConfig:
        return self._last_job_config if self.is_over else self.stream.job_config

    @property
    def is_metric_file(self) -> bool:
        return self.stream.is_metric_file

    @property
    def run_file(self) -> RunFileReader | None:
        return self.file.run_file

    @property
    def output(self) -> Log | None:
        """A tracker's copy of what the job printed."""
        return self.file.output.latest if self.file.output else None

    @property
    def may_lag(self) -> bool:
        return self.file.may_lag

    @property
    def caught_up(self) -> bool:
        return self.is_over or self.file.caught_up

    @property
    def is_behind(self) -> bool:
        return not self.is_over and self.file.is_behind

    @property
    def modified_at(self) -> float:
        if self.is_over:
            return max(self.stepped_at or 0, self.finished_at)
        return self.file.modified_at

    @property
    def grew_at(self) -> float | None:
        """When it last grew while being watched."""
        return None if self.is_over else self.file.clock.grew_at

    @property
    def _ending(self) -> Ending | None:
        return None if self.is_over else self.file.ending

    @property
    def unfinished_errors(self) -> list[Error]:
        """Errors that are not counted yet, since they will be read again."""
        if self.is_over:
            return []
        return self._ending.errors if self._ending else self.file.last_line_errors

    @property
    def has_unread_output(self) -> bool:
        """Whether bytes are still to come, and no error at its end has been read ahead of them."""
        shows_error = self._ending.errors if self._ending else self.partial and self.open_errors
        return self.is_behind and not shows_error

    @property
    def has_line_numbers(self) -> bool:
        return not (self.partial or (self._ending and self._ending.errors))

    @property
    def step_ahead(self) -> int | None:
        """The last step at the file's end, while that is read ahead."""
        return self._ending.preview.last_step if self._ending else None

    @property
    def steps_are_record_numbers(self) -> bool:
        return self._record_number is not None and self._record_number == self.last_step

    @property
    def open_errors(self) -> list[LoggedError]:
        """The errors that no steps have followed."""
        replaced = [error.replaces for error in self.unfinished_errors]
        counted = self.errors.open.values() if self.step_ahead is None else ()
        return [
            *(each for each in counted if each.error.line not in replaced),
            *(LoggedError(e, e.line.number) for e in self.unfinished_errors if not is_launch(e)),
        ]

    @property
    def writers(self) -> set[Writer]:
        unfinished = (error.line.writer for error in self.unfinished_errors)
        return {*self.tracks, *self.figures, *self.errors.writers, *unfinished}

    @property
    def shows_training(self) -> bool:
        """A bar with no label shows nothing: any script may draw one."""
        has_labelled_bar = self.likely_bar is not None and self.likely_bar.labelled
        return bool(self.tracks) or self.bar_step is not None or has_labelled_bar

    @property
    def finished(self) -> bool:
        return self.last_mark is not None and self.last_mark.kind == "finish"

    def last_lines(self) -> list[str]:
        if self.is_over:
            return []
        return (self._ending.preview if self._ending else self).stream.last_lines()

    def copy_as_over(self) -> Log:
        """What it will have been if a later stage turns out to begin here."""
        self.close_survived_errors()
        tracks = {writer: track.copy() for writer, track in self.tracks.items()}
        ready = {
            id(self.file): self.file,
            id(self.tracks): tracks,
            id(self.errors): self.errors.copy(),
            id(self._error_steps): dict(self._error_steps),
        }
        over = copy.deepcopy(self, ready)
        last_line = max(track.last_line for track in tracks.values())
        over._last_formats = self.formats
        over._last_job_config = self.stream.job_config_at(last_line)
        over.is_over = True
        over.end_is_dated = self.grew_at is not None or over.modified_at < self.modified_at
        return over

    def begin_new_file(self) -> None:
        self.pin_error_steps()
        for track in self.tracks.values():
            track.begin_new_file()
        self.errors.begin_new_file()

    def forget_rewritten_steps(self) -> None:
        self.tracks, self.last_step, self.bar_step = {}, None, None

    def pin_error_steps(self) -> None:
        """Note the step of each error, while its line can still be found among the steps."""
        lines = [logged.error.line for logged in self.errors]
        new = [line for line in lines if line not in self._error_steps]
        steps = self._error_steps | {
            line: self.step_before(line) for line in new[:_MAX_PINS_PER_CALL]
        }
        self._error_steps = {line: steps.get(line) for line in lines}

    def step_before(self, line: Line) -> int | None:
        if self._ending and (step := self._ending.steps.get(line)) is not None:
            return step
        if line in self._error_steps:
            return self._error_steps[line]
        steps = (track.step_before(line.number) for track in self.tracks.values())
        return max((step for step in steps if step is not None), default=None)

    def steps_after(self, line: int) -> int:
        return max((track.steps_after(line) for track in self.tracks.values()), default=0)

    def close_survived_errors(self) -> None:
        self.errors.mark_survived(self._training_continued)

    def repeats_survived(self, logged: LoggedError) -> int:
        """How many of an open error's earlier repeats had steps between them and its last."""
        if logged.first_line is None:
            return 0
        steps = self.steps_after(logged.first_line) - self.steps_after(logged.after_line)
        return min(logged.count - 1, steps) if steps > _MAX_STEPS_AFTER_FATAL_ERROR else 0

    def _training_continued(self, logged: LoggedError) -> bool:
        moves = self._bar_moves - logged.bar_moves
        return (
            moves > _MAX_STEPS_AFTER_FATAL_ERROR
            or self.steps_after(logged.after_line) > _MAX_STEPS_AFTER_FATAL_ERROR
        )

    def add_rows(self, writer: Writer, rows: Rows) -> None:
        if filled := self._with_steps_filled(rows):
            track = self.tracks.get(writer) or StepTrack(self.id, writer)
            self.tracks[writer] = track
            before = self.last_step
            track.add(filled)
            self.checkpoints.add_record(int(filled.table.steps[0]))
            self.last_step = int(track.table.steps[-1])
            if self.last_step != before:
                self._mark_progress()

    def _with_steps_filled(self, rows: Rows) -> Rows | None:
        """Give each record without a step the step before it; drop it if there is none."""
        steps = rows.table.steps
        if steps.min() > STEP_REACHED:
            return rows
        known = np.append(STEP_REACHED if self.last_step is None else self.last_step, steps)
        latest = np.maximum.accumulate(np.where(known > STEP_REACHED, np.arange(len(known)), 0))
        steps = known[latest][1:]
        filled = replace(rows, table=replace(rows.table, steps=steps))
        return filled.between(int(np.count_nonzero(steps == STEP_REACHED)), len(rows)) or None

    @property
    def _step_reached(self) -> int | None:
        return max(self.bar_step or 0, self.last_step or 0) or None

    def _mark_progress(self) -> None:
        self.checkpoints.add_progress(self._step_reached or 0)
        self.stepped_at = self.modified_at
        self.last_mark, self.launched_again = None, False

    def needs_rows_before(self, event: Event) -> bool:
        """Whether the rows above this event must be added first."""
        return isinstance(event, Mark) or self.checkpoints.is_interrupted_by(event)

    def add_event(self, event: Event) -> None:
        if self.needs_rows_before(event):
            self.checkpoints.add_event(event, self._step_reached)
        self._update_event(event)

    def _update_event(self, event: Event) -> None:
        match event:
            case Progress(step=step, total=total):
                self.total_steps = total or self.total_steps
                if step is not None and step != self.bar_step:
                    self.bar_step, self.bar_pace_s = step, event.pace_s
                    self._bar_moves += 1
                    self._mark_progress()
            case LikelyProgress():
                self._update_likely_bar(event)
            case RankFigures(line=line, values=values):
                self.figures[line.writer].update(values)
            case RunConstants(values=values):
                self.settings.update(values)
            case RecordNumber() | Doubts() | DiscardSteps():
                self._update_guess(event)
            case Mark():
                self._update_mark(event)
            case Error(line=line) if is_launch(event):
                self.errors.relaunch(line.writer)
                self.launched_again = bool(self.tracks)
            case Error() | Repeats():
                self._add_errors(event)

    def _add_errors(self, event: Error | Repeats) -> None:
        if isinstance(event, Error):
            event = Repeats(event.line, [(event, 1)], [event.line.number])
        for error, count in event.errors:
            self.errors.add(
                LoggedError(error, error.line.number, self.modified_at, self._bar_moves, count)
            )

    def _update_likely_bar(self, bar: LikelyProgress) -> None:
        before, mark = self.likely_bar, self.last_mark
        is_new = before is None or before.first_line != bar.first_line
        if is_new and not bar.labelled and mark and mark.kind in ("evaluation", "finish"):
            return
        self.likely_bar = bar
        if before is None or before.step != bar.step:
            self.likely_bar_moved_at = self.modified_at
            if not self.tracks and self.bar_step is None:
                self._bar_moves += 1
                self.last_mark = mark if self.finished else None

    def _update_guess(self, event: RecordNumber | Doubts | DiscardSteps) -> None:
        if isinstance(event, Doubts):
            self.doubts = event
        elif isinstance(event, DiscardSteps):
            self.tracks = {}
            self.last_step = self._record_number = self.total_steps = None
        else:
            self._record_number = event.number

    def _update_mark(self, mark: Mark) -> None:
        if mark.kind == "start":
            self._update_start(mark)
        elif mark.kind == "finish":
            self.last_mark, self.launched_again = mark, False
            self.finished_at = self.modified_at
        elif mark.kind in ("evaluation", "checkpoint") and not self.finished:  # they may follow it
            self.last_mark = mark
            if self.last_step is not None:
                self.marked_steps[mark.kind].add(self.last_step)

    def _update_start(self, mark: Mark) -> None:
        self.last_mark, self.bar_step, self.likely_bar = mark, None, None
        self.launched_again = bool(self.tracks)
        for track in self.tracks.values():
            if track.writer == mark.line.writer:
                track.expect_restart()
        self.errors.relaunch()


def is_launch(error: Error) -> bool:
    return error.signature is not None and error.signature.role == "launch"

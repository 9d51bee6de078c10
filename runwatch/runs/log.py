"""Everything read from one log so far."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runwatch.logs.catalog import Catalog
from runwatch.logs.format import Format
from runwatch.logs.metrics.run_file import RunFileReader
from runwatch.logs.rows import STEP_REACHED
from runwatch.logs.stream import LogStream
from runwatch.model.readings import LogChunk, LogId
from runwatch.model.records import (
    DiscardSteps,
    Doubts,
    Error,
    Event,
    LikelyProgress,
    Line,
    Mark,
    Parsed,
    Progress,
    RankFigures,
    RecordNumber,
    Repeats,
    Rows,
    RunConstants,
    Writer,
)
from runwatch.model.staleness import DEFAULT_INTERVAL_S
from runwatch.runs.checkpoints import CheckpointHistory
from runwatch.runs.error_history import ErrorHistory, LoggedError
from runwatch.runs.log_clock import FileClock, is_dated, recent_stamp_time
from runwatch.runs.step_time import StepTimer
from runwatch.runs.step_track import StepTrack

TOO_MANY_STEPS = (
    "it gains steps faster than any training run, so the rest is not read; log less often"
)
_MAX_BURST_STEPS = 300_000
_MAX_STEPS_PER_S = 1000
_BACKLOG_SLACK = 2  # a long log goes on growing while it is read

_MAX_STEPS_AFTER_FATAL_ERROR = 3  # a dying rank's buffered output can follow its error
_STILL_WRITING_S = 60
_MAX_ERROR_LINES = 100_000
_MAX_PINS_PER_CALL = 256  # each takes a search of the whole table
_OUTPUT_SUFFIX = "#output"
_PARSER_FAILED = (
    "its parser failed ({}), so the rest is not read; please report this bug in runwatch"
)


class StepRateLimit:
    """Detects a log that gains steps faster than any training could.

    It counts only what a host's log gained while watched. A saved log may be of any length.
    """

    def __init__(self) -> None:
        self.has_overflowed = False
        self._first: LogChunk | None = None
        self._old_steps = 0

    def update(self, chunk: LogChunk, steps: int) -> None:
        first = self._first = self._first or replace(chunk, data=b"")
        if chunk.log.host is None or (
            chunk.generation == first.generation and chunk.offset < _BACKLOG_SLACK * first.size
        ):
            self._old_steps = steps
        allowed = _MAX_BURST_STEPS + _MAX_STEPS_PER_S * (chunk.at - first.at)
        self.has_overflowed = steps - self._old_steps > allowed


@dataclass(frozen=True, slots=True)
class _Ending:
    """What a preview showed of a log's end, which the log's own parser has yet to reach."""

    preview: "Log"
    position: tuple[int, int]  # the generation, and the offset at which the preview ends
    errors: list[Error]  # the open ones, with line numbers beyond any that the log has
    steps: dict[Line, int | None]  # the step before each


class Log:
    """One log or metric file: its steps, errors, settings and progress.

    Pass its chunks to `read`, in order. A `LogStream` parses them, and the results land in `tracks`
    (the steps of each writer), `errors`, `figures` and `settings`. These carry on when a text log
    is rotated; a rewritten metric file replaces its steps. While it is behind, `read_ahead` adds
    the errors at the file's end.
    """

    def __init__(
        self,
        id: LogId,
        catalog: Catalog,
        partial: bool = False,
        interval_s: float = DEFAULT_INTERVAL_S,
    ) -> None:
        self.id = id
        self.partial = partial  # read from the middle, so its line numbers mean nothing
        self.stream = LogStream(catalog, id.path)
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
        self.clock = FileClock(interval_s)
        self.modified_at = 0.0  # on our clock
        self.stepped_at: float | None = None  # when a step was last written
        self.step_timer = StepTimer()
        self.caught_up = False
        self.is_behind = False  # its file holds bytes that are still to come
        self.errors = ErrorHistory()
        self.output: Log | None = None  # a tracker's copy of what the job printed
        self.output_chunk: LogChunk | None = None  # what the latest chunk added to that
        self._output_bytes = 0
        self._output_lags = False  # it is such a copy, and its tracker may hold lines back
        self._catalog, self._interval_s = catalog, interval_s
        self._last_line_errors: list[Error] = []  # in a last line that has no end yet
        self._ending: _Ending | None = None
        self._error_lines: deque[int] = deque(maxlen=_MAX_ERROR_LINES)
        self._error_steps: dict[Line, int | None] = {}
        self._rate_limit = StepRateLimit()
        self._parser_failed = False
        self._generation = 0
        self._outdated = False  # the steps so far are of a metric file that has been rewritten
        self._last_step: int | None = None  # the step of the latest record
        self._bar_moves = 0
        self._record_number: int | None = None
        self.doubts: Doubts | None = None

    @classmethod
    def of_preview(cls, chunk: LogChunk, catalog: Catalog) -> "Log":
        preview = cls(chunk.log, catalog, partial=True)
        first_whole_line = max(chunk.data.find(b"\n"), 0)
        preview.read(replace(chunk, data=chunk.data[first_whole_line:], size=0))
        preview.is_behind = True
        return preview

    @property
    def grew_at(self) -> float | None:
        """When it last grew while being watched."""
        return self.clock.grew_at

    @property
    def unfinished_errors(self) -> list[Error]:
        """Errors that are not counted yet, since they will be read again."""
        return self._ending.errors if self._ending else self._last_line_errors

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
        return self._ending.preview._last_step if self._ending else None

    @property
    def formats(self) -> Sequence[Format]:
        return self.stream.formats

    @property
    def steps_are_record_numbers(self) -> bool:
        return self._record_number is not None and self._record_number == self._last_step

    @property
    def is_metric_file(self) -> bool:
        return self.stream.is_metric_file

    @property
    def run_file(self) -> RunFileReader | None:
        reader = self.stream.reader
        return reader if isinstance(reader, RunFileReader) else None

    @property
    def may_lag(self) -> bool:
        """Whether a tracker may hold its latest steps back, so that its silence says nothing."""
        return self.run_file.may_lag if self.run_file else self._output_lags

    @property
    def open_errors(self) -> list[LoggedError]:
        """The errors that no steps have followed."""
        replaced = [error.replaces for error in self.unfinished_errors]
        counted = self.errors.open.values() if self.step_ahead is None else ()
        return [
            *(each for each in counted if each.error.line not in replaced),
            *(LoggedError(e, e.line.number) for e in self.unfinished_errors if not _is_launch(e)),
        ]

    @property
    def error_lines(self) -> list[int]:
        """In the file as it is now, with every repeat."""
        unfinished = (e.line.number for e in self._last_line_errors if not _is_launch(e))
        return sorted([*self._error_lines, *unfinished])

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

    def read(self, chunk: LogChunk) -> None:
        self.is_behind = not chunk.reaches_end
        self.output_chunk = None
        position = (chunk.generation, chunk.offset + len(chunk.data))
        if self._ending and (chunk.reaches_end or position >= self._ending.position):
            self._ending = None
        if self._parser_failed:
            return
        try:
            self._read(chunk)
            self._read_output(chunk)
        except Exception as error:  # A parser bug on one log must not stop the others.
            self.stream.refuse(_PARSER_FAILED.format(type(error).__name__))
            self._parser_failed, self.caught_up = True, False

    def read_ahead(self, chunk: LogChunk, preview: "Log") -> None:
        """Take in the file's end, as `of_preview` has parsed it."""
        errors, steps = [], {}
        for logged in preview.open_errors:
            # No file has more lines than bytes, so this puts them after all that has been read.
            errors.append(_moved_down(logged.error, chunk.offset))
            steps[errors[-1].line] = preview.step_before(logged.error.line)
        self._ending = _Ending(preview, (chunk.generation, chunk.size), errors, steps)
        self.is_behind = True
        self.modified_at = self.clock.update(chunk)
        if preview.tracks:
            self.stepped_at = self.modified_at

    def last_lines(self) -> list[str]:
        return (self._ending.preview if self._ending else self).stream.last_lines()

    def _read(self, chunk: LogChunk) -> None:
        if self._rate_limit.has_overflowed:
            self.stream.refuse(TOO_MANY_STEPS)
            self.caught_up = False  # so its silence says nothing about the job
            return
        if chunk.generation != self._generation:
            self._begin_new_file(chunk.generation)
        self.modified_at = self.clock.update(chunk)
        just_written = self.id.host is not None and chunk.at - self.modified_at < _STILL_WRITING_S
        self.stream.growing = just_written or self.grew_at is not None
        reader = self.stream.reader
        for parsed in self.stream.feed(chunk.data):
            if self.stream.reader is not reader:  # until now it was taken for a text log
                reader = self.stream.reader
                self._outdated |= self.is_metric_file
            self._update(parsed)
        step_count = max((len(track.table) for track in self.tracks.values()), default=0)
        self._rate_limit.update(chunk, step_count)
        if chunk.reaches_end:
            self._read_unfinished_line()
            if not self.caught_up:
                self._check_file_time(chunk.at)
            self.caught_up = True
            if (step := self.bar_step or self._last_step) is not None:
                self.step_timer.update(chunk.modified_at, step)

    def _read_output(self, chunk: LogChunk) -> None:
        """Read the output in a run file as a text log of its own."""
        if not self.run_file:
            return
        if text := self.run_file.take_output():
            id = LogId(self.id.host, self.id.path + _OUTPUT_SUFFIX)
            self.output = self.output or Log(id, self._catalog, interval_s=self._interval_s)
        if not self.output:
            return
        if text or not self.output.caught_up or self.output.is_behind:
            offset, self._output_bytes = self._output_bytes, self._output_bytes + len(text)
            size = self._output_bytes + self.is_behind
            self.output_chunk = replace(
                chunk, log=self.output.id, offset=offset, data=text, size=size, on_disk=False
            )
            self.output.read(self.output_chunk)
        self.output._output_lags = self.may_lag

    def _check_file_time(self, now: float) -> None:
        """Before any growth is seen, only a fresh stamp can show that the file's clock is slow."""
        if now - self.modified_at < _STILL_WRITING_S or not self.tracks:
            return
        stamps = [track.table.view().times[-1] for track in self.tracks.values()]
        stamp = max(filter(is_dated, stamps), default=None)
        stamped_at = None if stamp is None else recent_stamp_time(float(stamp), now)
        if stamped_at is not None and stamped_at > self.modified_at:
            self.modified_at = self.stepped_at = stamped_at

    def _begin_new_file(self, generation: int) -> None:
        """The file was rotated, truncated or rewritten."""
        self._generation = generation
        self._outdated = self.is_metric_file
        self.output, self._output_bytes = None, 0
        self.stream = self.stream.successor()
        self.pin_error_steps()
        for track in self.tracks.values():
            track.begin_new_file()
        self.errors.begin_new_file()
        self._error_lines.clear()

    def _read_unfinished_line(self) -> None:
        peeked = self.stream.peek()
        # These will be read again with the rest of their line, so they are not counted yet.
        self._last_line_errors = [e for e in peeked.events if isinstance(e, Error)]
        other_events = [e for e in peeked.events if not isinstance(e, Error)]
        self._update(replace(peeked, events=other_events))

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

    def _update(self, parsed: Parsed) -> None:
        if self._outdated and parsed.rows:
            self._outdated, self.tracks, self._last_step, self.bar_step = False, {}, None, None
        done = 0
        for event in parsed.events:
            if isinstance(event, DiscardSteps):
                self.tracks, done = {}, event.line.number - 1
                self._last_step = self._record_number = self.total_steps = None
            elif isinstance(event, Mark) or self.checkpoints.is_interrupted_by(event):
                self._add_rows(parsed, done, event.line.number)
                done = max(done, event.line.number)
                self.checkpoints.add_event(event, self._step_reached)
            self._update_event(event)
        self._add_rows(parsed, done, None)
        self.errors.mark_survived(self._training_continued)

    def _training_continued(self, logged: LoggedError) -> bool:
        moves = self._bar_moves - logged.bar_moves
        return (
            moves > _MAX_STEPS_AFTER_FATAL_ERROR
            or self.steps_after(logged.after_line) > _MAX_STEPS_AFTER_FATAL_ERROR
        )

    def _add_rows(self, parsed: Parsed, after_line: int, up_to_line: int | None) -> None:
        # Writers with numbered steps go first, so that the others can refer to those.
        for writer, rows in sorted(parsed.rows.items(), key=lambda i: i[1].table.steps[0] < 0):
            start = int(rows.lines.searchsorted(after_line, "right"))
            stop = len(rows) if up_to_line is None else rows.lines.searchsorted(up_to_line, "right")
            if start < stop and (filled := self._with_steps_filled(rows.between(start, int(stop)))):
                track = self.tracks.get(writer) or StepTrack(self.id, writer)
                self.tracks[writer] = track
                before = self._last_step
                track.add(filled)
                self.checkpoints.add_record(int(filled.table.steps[0]))
                self._last_step = int(track.table.steps[-1])
                if self._last_step != before:
                    self._mark_progress()

    def _with_steps_filled(self, rows: Rows) -> Rows | None:
        """Give each record without a step the step before it; drop it if there is none."""
        steps = rows.table.steps
        if steps.min() > STEP_REACHED:
            return rows
        known = np.append(STEP_REACHED if self._last_step is None else self._last_step, steps)
        latest = np.maximum.accumulate(np.where(known > STEP_REACHED, np.arange(len(known)), 0))
        steps = known[latest][1:]
        filled = replace(rows, table=replace(rows.table, steps=steps))
        return filled.between(int(np.count_nonzero(steps == STEP_REACHED)), len(rows)) or None

    @property
    def _step_reached(self) -> int | None:
        return max(self.bar_step or 0, self._last_step or 0) or None

    def _mark_progress(self) -> None:
        self.checkpoints.add_progress(self._step_reached or 0)
        self.stepped_at = self.modified_at
        self.last_mark, self.launched_again = None, False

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
            case RecordNumber() | Doubts():
                self._update_guess(event)
            case Mark():
                self._update_mark(event)
            case Error(line=line) if _is_launch(event):
                self.errors.relaunch(line.writer)
                self.launched_again = bool(self.tracks)
            case Error() | Repeats():
                self._add_errors(event)

    def _add_errors(self, event: Error | Repeats) -> None:
        if isinstance(event, Error):
            event = Repeats(event.line, [(event, 1)], [event.line.number])
        self._error_lines.extend(event.line_numbers)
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

    def _update_guess(self, event: RecordNumber | Doubts) -> None:
        if isinstance(event, Doubts):
            self.doubts = event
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
            if self._last_step is not None:
                self.marked_steps[mark.kind].add(self._last_step)

    def _update_start(self, mark: Mark) -> None:
        self.last_mark, self.bar_step, self.likely_bar = mark, None, None
        self.launched_again = bool(self.tracks)
        for track in self.tracks.values():
            if track.writer == mark.line.writer:
                track.expect_restart()
        self.errors.relaunch()


def _moved_down(error: Error, lines: int) -> Error:
    line = replace(error.line, number=error.line.number + lines)
    frame = error.frame and replace(error.frame, number=error.frame.number + lines)
    return replace(error, line=line, frame=frame, replaces=None)


def _is_launch(error: Error) -> bool:
    return error.signature is not None and error.signature.role == "launch"

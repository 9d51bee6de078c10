"""Hand a file's records, in order, to the stage that they belong to."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import merge

import numpy as np

from runwatch.logs.rows import STEP_REACHED
from runwatch.model.records import (
    DiscardSteps,
    Error,
    Event,
    Mark,
    Parsed,
    Progress,
    Repeats,
    Rows,
    RunConstants,
    Writer,
)
from runwatch.runs.log import Log, is_launch
from runwatch.runs.stages import first_step, is_new_stage
from runwatch.runs.step_track import FIRST_RECORDS, training_rows

_MAX_STAGES = 64
_MAX_RESTARTS = 100  # a count that goes back more often is not one of stages


@dataclass(slots=True)
class _Candidate:
    """A launch that may be a new stage. Until that shows, it counts as a restart too."""

    earlier: Log  # the stage before, as it was when this launch began
    later: Log  # this launch alone


class StageSplitter:
    """Give `update` each block of a file. Where the blocks end makes no difference.

    Rows are added in bulk, and so may be added after events that follow them. They are put in order
    only where a log needs that, and where a launch may begin.
    """

    def __init__(self, first: Log) -> None:
        self.stages = [first]
        self._candidate: _Candidate | None = None
        self._rows: dict[Writer, Rows] = {}  # of the block, and still to be added

    def begin_new_file(self) -> None:
        undecided = (self._candidate.earlier, self._candidate.later) if self._candidate else ()
        for log in (*self.stages, *undecided):
            log.begin_new_file()

    def update(self, parsed: Parsed) -> None:
        # Writers with numbered steps go first, so that the others can refer to those.
        self._rows = dict(sorted(parsed.rows.items(), key=lambda item: item[1].table.steps[0] < 0))
        turns = sorted(set(self._turning_rows(parsed)))
        for item in merge(turns, parsed.events, key=_line_of) if turns else parsed.events:
            if isinstance(item, tuple):
                self._update_turn(*item)
            else:
                self._update_event(item)
        self._add_rows(None)
        self.stages[-1].close_survived_errors()

    def _turning_rows(self, parsed: Parsed) -> Iterator[tuple[int, int]]:
        """The line and step of each record that goes far back, or is the first after a finish."""
        log = self.stages[-1]
        if log.is_metric_file or not parsed.rows:
            return
        finishes = [event.line.number for event in parsed.events if _is_finish(event)]
        finishes += [0] if log.finished else []
        for writer, rows in parsed.rows.items():
            numbered = np.flatnonzero(rows.table.steps > STEP_REACHED)
            steps, track = rows.table.steps[numbered], log.tracks.get(writer)
            reached = track.table.steps[-1] if track and len(track.table) else 0
            before = np.append(reached, steps)[:-1]
            turns = numbered[(steps < before) & (2 * steps <= before)].tolist()
            if finishes:
                training = np.flatnonzero(training_rows(rows.table))
                following = rows.lines[training].searchsorted(finishes, "right")
                turns += training[following[following < len(training)]].tolist()
            yield from ((int(rows.lines[row]), int(rows.table.steps[row])) for row in turns)

    def _update_turn(self, line: int, step: int) -> None:
        self._add_rows(line - 1)
        log = self.stages[-1]
        if self._may_split() and (log.finished or step <= first_step(log)):
            self._open_candidate()

    def _update_event(self, event: Event) -> None:
        if isinstance(event, DiscardSteps):
            self._add_rows(event.line.number - 1)
            self._candidate = None
        elif self._may_open_launch(event):
            self._add_rows(event.line.number)
            if self._may_split():
                self._open_candidate()
        elif self.stages[-1].needs_rows_before(event):
            self._add_rows(event.line.number)
        self.stages[-1].add_event(event)
        if self._candidate:
            self._candidate.later.add_event(event)
            if isinstance(event, Progress) or _is_finish(event):
                self._judge(self._candidate, is_last_word=_is_finish(event))

    def _may_open_launch(self, event: Event) -> bool:
        log = self.stages[-1]
        match event:
            case Progress(step=step, total=total):
                goes_far_back = step is not None and 2 * step < (log.bar_step or 0)
                return goes_far_back or (bool(total) and total != log.total_steps)
            case Mark(kind=kind):
                return kind in ("resume", "start")
            case RunConstants(values=values):
                return not values.items() <= log.settings.items()
            case Error():
                return log.finished or is_launch(event)
        return isinstance(event, Repeats) and log.finished

    def _may_split(self) -> bool:
        log = self.stages[-1]
        if self._candidate or not log.tracks or log.is_metric_file or log.partial:
            return False
        restarts = max(len(track.restarts) for track in log.tracks.values())
        return len(self.stages) < _MAX_STAGES and restarts < _MAX_RESTARTS

    def _open_candidate(self) -> None:
        log = self.stages[-1]
        later = Log(log.file)
        later.settings.update(log.settings)
        self._candidate = _Candidate(log.copy_as_over(), later)

    def _add_rows(self, up_to_line: int | None) -> None:
        while self._candidate and (line := self._next_line()) is not None:
            if up_to_line is not None and line > up_to_line:
                return
            self._add_candidate_line(self._candidate, line)
        for writer, rows in self._take_rows(up_to_line):
            self.stages[-1].add_rows(writer, rows)

    def _add_candidate_line(self, candidate: _Candidate, line: int) -> None:
        for writer, rows in self._take_rows(line):
            self.stages[-1].add_rows(writer, rows)
            candidate.later.add_rows(writer, rows)
        tracks = candidate.later.tracks.values()
        records = max((len(track.first_records) for track in tracks), default=0)
        self._judge(candidate, is_last_word=records >= FIRST_RECORDS)

    def _judge(self, candidate: _Candidate, is_last_word: bool) -> None:
        if is_new_stage(candidate.earlier, candidate.later):
            self.stages[-1:] = candidate.earlier, candidate.later
            self._candidate = None
        elif is_last_word:
            self._candidate = None

    def _next_line(self) -> int | None:
        return min((int(rows.lines[0]) for rows in self._rows.values()), default=None)

    def _take_rows(self, up_to_line: int | None) -> list[tuple[Writer, Rows]]:
        taken = []
        for writer, rows in list(self._rows.items()):
            if up_to_line is None or rows.lines[-1] <= up_to_line:
                taken.append((writer, self._rows.pop(writer)))
            elif count := int(rows.lines.searchsorted(up_to_line, "right")):
                taken.append((writer, rows.between(0, count)))
                self._rows[writer] = rows.between(count, len(rows))
        return taken


def _is_finish(event: Event) -> bool:
    return isinstance(event, Mark) and event.kind == "finish"


def _line_of(item: tuple[int, int] | Event) -> int:
    return item[0] if isinstance(item, tuple) else item.line.number

"""Follow the Trainer's progress bar, which has no label, among the other bars that have none.

To print a record, tqdm wipes the bar with spaces and then redraws it with the exact step. That
reaches the log at once, even when the record itself waits for hours in a buffer.
"""

from dataclasses import dataclass

from runwatch.logs.fields import to_seconds
from runwatch.logs.line_match import LineMatch
from runwatch.model.records import ELAPSED, Line

_FRAME_GROUPS = ("step", "total", ELAPSED, "per_s", "pace_s")


@dataclass(frozen=True, slots=True)
class BarFrame:
    step: int
    total: int
    elapsed: float
    line: Line
    pace_s: float | None

    @classmethod
    def read(cls, matched: LineMatch) -> "BarFrame":
        """Straight from the rule's groups, as `numbers` takes several times as long."""
        step, total, clock, per_s, pace = matched.match.group(*_FRAME_GROUPS)
        elapsed = to_seconds(clock)
        if elapsed is None:
            elapsed = matched.numbers()[1].get(ELAPSED, 0)
        pace_s = float(pace) if pace else None
        if per_s and float(per_s):
            pace_s = 1 / float(per_s)
        return cls(int(step), int(total), elapsed, matched.line, pace_s)

    def continues(self, earlier: "BarFrame | None") -> bool:
        return (
            earlier is not None
            and self.total == earlier.total
            and self.step >= earlier.step
            and self.elapsed >= earlier.elapsed
        )


@dataclass(frozen=True, slots=True)
class Pause:
    """A moment at which the bar made way for a record."""

    step: int
    elapsed: float  # without the time spent on evaluations
    evaluating: bool = False

    def __deepcopy__(self, memo: object) -> "Pause":
        return self


class TrainerBar:
    def __init__(self) -> None:
        self.announced_total: int | None = None
        self.training: BarFrame | None = None  # the last frame of a bar known to be the Trainer's
        self.outer: BarFrame | None = None  # the last frame of any bar that is not nested
        self._inner: BarFrame | None = None
        self._wipe: Line | None = None
        self._record_in_wipe = False
        self.evaluating = False
        self._closing = False  # an evaluation's bar wipes itself as it ends
        self.evaluated_s = 0.0
        self.finished = False  # the Trainer has said so, and no other training has begun

    @property
    def is_wiped(self) -> bool:
        return self._wipe is not None

    def wipe(self, line: Line) -> None:
        # Some launchers turn each carriage return into a newline.
        if self.outer and not self._wipe and (line.redrawn or not self.outer.line.redrawn):
            self._wipe = line

    def mark_record(self) -> None:
        self._record_in_wipe = self.is_wiped

    def draw(self, frame: BarFrame) -> Pause | None:
        if not self._is_outer(frame):
            if not frame.continues(self._inner) or not (self._closing or self.evaluating):
                self.evaluating, self._closing = True, False
            self._inner = frame
            return None
        before = self.outer if frame.continues(self.outer) else None
        if not before and not frame.continues(self.training):
            self.evaluated_s, self.evaluating = 0.0, False
        paused = self._wipe is not None and self._held_a_record(self._wipe, frame)
        evaluated = paused and self.evaluating
        if evaluated and before and before.step == frame.step:
            self.evaluated_s += frame.elapsed - before.elapsed
        if paused or frame.total == self.announced_total or self._resumes_training(frame):
            self.training = frame
        self.outer, self._wipe, self._closing = frame, None, evaluated
        self._record_in_wipe = self.evaluating = False
        self._inner = self._inner if evaluated else None
        return Pause(frame.step, frame.elapsed - self.evaluated_s, evaluated) if paused else None

    def _resumes_training(self, frame: BarFrame) -> bool:
        """Whether it goes on with the Trainer's bar, or is that of a relaunch."""
        last = self.training
        if last is None or frame.total != last.total:
            return False
        return frame.continues(last) or max(frame.step, last.step) < last.total

    def _is_outer(self, frame: BarFrame) -> bool:
        outer, inner = self.outer, self._inner
        if outer is None or frame.continues(outer) or frame.continues(self.training):
            return True
        if self.finished and outer.step == outer.total:  # nothing is left to be nested in
            return True
        if frame.line.redrawn:  # each frame of a nested bar has a line of its own
            same_line = inner is not None and inner.line.number == frame.line.number
            return same_line and frame.continues(inner)
        return frame.total == outer.total or (outer.step == outer.total and not self.training)

    def _held_a_record(self, wipe: Line, redraw: BarFrame) -> bool:
        if self._record_in_wipe or self._closing:
            return self._record_in_wipe
        other_text = wipe.redrawn and redraw.line.number > wipe.number
        return self.evaluating or not other_text

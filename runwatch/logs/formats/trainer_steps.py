"""Find the step of a Trainer record, which prints only its epoch."""

import math
from collections import deque
from itertools import islice
from typing import NamedTuple

from runwatch.logs.formats.trainer_bar import Pause

_MAX_PAUSES = 4096  # more records than an output buffer holds
_USUAL_INTERVALS = (1000, 500, 100, 50, 10, 5, 1)


class Epoch(NamedTuple):
    value: float
    error: float  # from rounding


class StepFinder:
    """Pairs records with the bar's pauses, in order, and checks each pair against the epoch."""

    def __init__(self) -> None:
        self.pauses: deque[Pause] = deque(maxlen=_MAX_PAUSES)
        self.steps_per_epoch: float | None = None  # as announced
        self.step = 0  # of the last training record
        self._epoch: Epoch | None = None
        self._interval = 0

    def begin(self, step: int = 0) -> None:
        self.step, self._epoch, self._interval = step, None, 0

    def settle(self, step: int, epoch: Epoch | None) -> None:
        self._interval = max(step - self.step, 0)
        self.step, self._epoch = step, epoch

    def training_pause(self, epoch: Epoch | None, more_to_come: bool) -> Pause | None:
        """Pauses that were made for something else are dropped."""
        pauses = self.pauses
        while pauses and (pauses[0].evaluating or pauses[0].step in (0, self.step)):
            pauses.popleft()
        if pauses and pauses[0].step < self.step:
            self.begin()
        while self._epoch is None and (
            self._first_is_irregular() or (pauses and pauses[0].evaluating)
        ):
            pauses.popleft()
        if pauses and (span := self._span(epoch)):
            low = span[0] - 1 - 0.02 * (span[1] - self.step)  # an epoch may end on a short batch
            if more_to_come or pauses[-1].step >= low:
                while pauses and (pauses[0].evaluating or pauses[0].step < low):
                    pauses.popleft()
        return pauses.popleft() if pauses else None

    def evaluation_pause(self) -> Pause | None:
        return self.pauses.popleft() if self.pauses else None

    def allows(self, step: int, epoch: Epoch | None) -> bool:
        span = self._span(epoch)
        return step > self.step and (span is None or span[0] - 1 <= step <= span[1] + 1)

    def training_step(self, epoch: Epoch | None) -> int:
        """With no bar to go by: the step that the epoch tells, or else the record's number."""
        if epoch and self._epoch and epoch.value < self._epoch.value:
            self.begin()
        regular = self.step + (self._interval or 1)
        span = self._span(epoch) if self.steps_per_epoch or self._interval > 1 else None
        if span is None or (self._interval and span[0] - 0.5 <= regular <= span[1] + 0.5):
            return regular
        return self.step + 1 if span[0] <= self.step else _roundest(*span)

    def evaluation_step(self, epoch: Epoch | None) -> int:
        span = self._span(epoch) if self.steps_per_epoch or self._interval > 1 else None
        return self.step if span is None or span[0] <= self.step else _roundest(*span)

    def _first_is_irregular(self) -> bool:
        """Records come at step 1 and at multiples of an interval, which later pauses show."""
        steps = [*islice((pause.step for pause in self.pauses if not pause.evaluating), 4)]
        if len(steps) < 4:
            return False
        first, second, third, fourth = steps
        interval = third - second
        regular = interval > 0 and fourth - third == interval and second % interval == 0
        return regular and first != 1 and first % interval != 0

    def _span(self, epoch: Epoch | None) -> tuple[float, float] | None:
        """The lowest and the highest step that the epoch may stand for."""
        if epoch is None:
            return None
        low, high = epoch.value - epoch.error, epoch.value + epoch.error
        last = self._epoch
        if self.steps_per_epoch and not (self.pauses and last):
            return low * self.steps_per_epoch, high * self.steps_per_epoch
        if last is None or last.value <= last.error or epoch.value < last.value:
            return None
        return (
            self.step * low / (last.value + last.error),
            self.step * high / (last.value - last.error),
        )


def _roundest(low: float, high: float) -> int:
    middle = (low + high) / 2
    nearest = (round(middle / interval) * interval for interval in _USUAL_INTERVALS)
    fitting = (step for step in nearest if step and low - 0.5 <= step <= high + 0.5)
    return next(fitting, math.ceil(middle))

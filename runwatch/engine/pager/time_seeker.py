"""Tell the lines that are stamped at or after a time."""

from runwatch.logs.timestamps import find_stamp
from runwatch.model.paging import ClockTime

_DAY_S = 86_400


class TimeSeeker:
    """Give it lines in order: a time with no date is the first such time in the log."""

    def __init__(self, time: ClockTime) -> None:
        self._time = time
        self._target = None if time.midnight is None else time.midnight + time.seconds

    def is_reached(self, line: str) -> bool:
        stamp = find_stamp(line)
        if stamp is None or (self._time.midnight is not None and not stamp.dated):
            return False
        if self._target is None:
            minute = stamp.seconds - stamp.seconds % 60
            self._target = minute + (self._time.seconds - minute) % _DAY_S
        return stamp.seconds >= self._target

"""When a log was written, on our clock: file times may be off, and stamps have no zone."""

import time

from runwatch.model.readings import LogChunk

_MAX_DELIVERY_S = 5.0  # from a write to our reading of it, beyond the interval
_FIRST_DATE, _LAST_DATE = 1e9, 4e9  # in 2001 and 2096
_JUST_NOW_S = 300.0
_MAX_ZONE_LAG_S = 13 * 3600.0  # no zone is further behind UTC than 12 hours; one more is slack


class FileClock:
    """Turns one file's modification times into times on our clock.

    A file server's clock may be off. Growth that we watched happened just now, whatever the file
    says, and shows by how much.
    """

    def __init__(self, interval_s: float) -> None:
        self.grew_at: float | None = None  # when it last grew while being watched
        self._max_lag_s = interval_s + _MAX_DELIVERY_S
        self._offset_s = 0.0
        self._extent: tuple[int, int] | None = None  # the file's generation and size
        self._is_in_sight = False

    def lose_sight(self) -> None:
        """What it gains from now until the next chunk may have been written at any time."""
        self._is_in_sight = False

    def update(self, chunk: LogChunk) -> float:
        """When the file was last written."""
        extent = (chunk.generation, chunk.size)
        if self._extent is not None and extent > self._extent:
            self.grew_at = chunk.at
            if self._is_in_sight:
                lag_s = chunk.at - chunk.modified_at
                self._offset_s = 0 if 0 <= lag_s <= self._max_lag_s else lag_s
        self._extent, self._is_in_sight = max(extent, self._extent or extent), True
        return min(chunk.modified_at + self._offset_s, chunk.at)


def is_dated(stamp: float) -> bool:
    """False for a missing stamp, one without a year, and nonsense."""
    return _FIRST_DATE < stamp < _LAST_DATE


def recent_stamp_time(stamp: float, now: float) -> float | None:
    """A stamp's time if it reads as just now, in our zone or in UTC."""
    times = (in_our_zone(stamp), stamp)
    recent = (each for each in times if -_MAX_DELIVERY_S <= now - each <= _JUST_NOW_S)
    return next((min(each, now) for each in recent), None)


def saved_log_time(stamp: float, file_time: float, is_utc: bool) -> float:
    """The file's time, unless no zone brings the stamp near it: then the file is a later copy."""
    if file_time - stamp <= _MAX_ZONE_LAG_S:
        return file_time
    return stamp if is_utc else min(in_our_zone(stamp), file_time)


def is_written_at(stamp: float, file_time: float) -> bool:
    """Whether a stamp, read as UTC or in our zone, is about the file's time."""
    if not is_dated(stamp):
        return False
    return any(abs(file_time - at) <= _JUST_NOW_S for at in (stamp, in_our_zone(stamp)))


def in_our_zone(stamp: float) -> float:
    return stamp - time.localtime(stamp).tm_gmtoff

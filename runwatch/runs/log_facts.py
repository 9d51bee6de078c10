"""What one log tells about its launch, and how two logs compare."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from runwatch.model.steps import Series, StepTable
from runwatch.runs.agreement import are_identical, at_common_steps
from runwatch.runs.log import Log
from runwatch.runs.log_clock import is_dated
from runwatch.runs.log_paths import LogPath

_MAX_ZONE_HOURS = 14
_SAME_MOMENT_S = 2
_SAME_WRITE_S = 60
_QUIET_S = 1800  # a node that prints only at start-up may be done this long before step 1
_MIN_SHARE_OF_STEPS = 0.9  # one copy of the output may lag behind another
_MAX_COMPARISONS = 4000
_MIN_NEIGHBOURS = 4

T = TypeVar("T")


class LogFacts:
    """A log as it was when it was last compared. Each fact is worked out on first use."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.name = str(log.id)
        self.path = LogPath.of(log.id.path)
        tables = (track.table.view() for track in log.tracks.values())
        self.steps = max(tables, key=len, default=StepTable())
        self.has_steps = len(self.steps) > 0

    @cached_property
    def loss(self) -> Series:
        losses = (track.table.view().series("loss") for track in self.log.tracks.values())
        return max(losses, key=len, default=Series())

    @cached_property
    def curve(self) -> Series:
        return self.loss if len(self.loss) else self.steps.series("reward")

    @cached_property
    def times(self) -> Series:
        stamped = np.isfinite(self.steps.times)
        return Series(self.steps.steps[stamped], self.steps.times[stamped])

    @cached_property
    def dates(self) -> tuple[float, float] | None:
        """Its first and its last time stamp."""
        stamps = list(filter(is_dated, [*self.steps.times[:1], *self.steps.times[-1:]]))
        if len(stamps) < 2 and not self.log.is_metric_file:
            stamps += self.log.stream.dates() or ()
        return (float(min(stamps)), float(max(stamps))) if stamps else None

    @cached_property
    def output(self) -> "LogFacts | None":
        """Of a tracker's copy of what the job printed."""
        return LogFacts(self.log.output) if self.log.output else None

    @cached_property
    def ranks(self) -> set[int]:
        return {writer.rank for writer in self.log.writers if writer.rank is not None}

    @property
    def has_errors(self) -> bool:
        return bool(self.log.open_errors)

    @cached_property
    def kind(self) -> str:
        return "".join(format.name for format in self.log.formats)


def beyond_time_zone(difference_s: float) -> float:
    """What is left of a difference between two clocks once a time zone's hours are taken off."""
    hours = max(-_MAX_ZONE_HOURS, min(round(difference_s / 3600), _MAX_ZONE_HOURS))
    return abs(difference_s - 3600 * hours)


def are_in_step(first: LogFacts, second: LogFacts) -> bool | None:
    """Whether both put the same steps at the same moments. None if they do not both say."""
    if not (len(first.times) and len(second.times)):
        return None
    ours, theirs = at_common_steps(first.times, second.times)
    if not len(ours):
        return None
    lags = np.sort(ours - theirs)
    lag = float(lags[len(lags) // 2])
    drift = float(lags[len(lags) * 3 // 4] - lags[len(lags) // 4]) / 2
    return max(beyond_time_zone(lag), drift) <= _SAME_MOMENT_S


def are_copies(first: LogFacts, second: LogFacts) -> bool:
    """Identical losses at the same moments. A rerun has other moments, and a fork another end."""
    if not (first.curve.y.any() and second.curve.y.any()):  # many policies' losses are all zero
        return False
    shorter, longer = sorted((first.curve.x[-1], second.curve.x[-1]))
    both_grow = first.log.grew_at and second.log.grew_at
    ends_sooner = shorter + 1 < _MIN_SHARE_OF_STEPS * longer and not both_grow
    if ends_sooner or not are_identical(first.curve, second.curve):
        return False
    ours, theirs = first.path.date, second.path.date
    if (
        ours
        and theirs
        and abs(ours - theirs) > _QUIET_S
        and first.log.id.host == second.log.id.host
    ):
        return False
    if (in_step := are_in_step(first, second)) is not None:
        return in_step
    if first.dates and second.dates:
        return max(first.dates[0], second.dates[0]) <= min(first.dates[1], second.dates[1])
    return abs(first.log.modified_at - second.log.modified_at) <= _SAME_WRITE_S


def may_overlap(first: LogFacts, second: LogFacts) -> bool:
    """Whether their time stamps allow that they were written together."""
    if not (first.dates and second.dates):
        return True
    return max(first.dates[0], second.dates[0]) - min(first.dates[1], second.dates[1]) <= _QUIET_S


def neighbour_count(searches: int) -> int:
    """With how many logs each is compared: all of a few, and only the nearest of very many."""
    return max(_MIN_NEIGHBOURS, _MAX_COMPARISONS // max(searches, 1))


class Neighbours(Generic[T]):
    """Finds the items whose logs are nearest to a given log, by path and by time of writing."""

    def __init__(self, items: Sequence[T], lead: Callable[[T], LogFacts], searches: int) -> None:
        self._items = items
        self._reach = neighbour_count(searches) // 2
        self._by_name = sorted((lead(item).name, n) for n, item in enumerate(items))
        self._by_time = sorted((lead(item).log.modified_at, n) for n, item in enumerate(items))

    def of(self, facts: LogFacts) -> list[T]:
        by_name = self._around(bisect_left(self._by_name, (facts.name, 0)))
        by_time = self._around(bisect_left(self._by_time, (facts.log.modified_at, 0)))
        near = {n for _, n in (*self._by_name[by_name], *self._by_time[by_time])}
        return [self._items[n] for n in sorted(near)]

    def _around(self, place: int) -> slice:
        return slice(max(place - self._reach, 0), place + self._reach)

"""A job that is launched again and again, and fails each time, sends one alert and a count."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from runwatch.model.events import Event, RunEvent
from runwatch.model.snapshot import Run

_QUIET_S = 600.0  # the count is sent once no launch has failed for this long,
_MAX_HOLD_S = 3600.0  # or this long after the first failure that it covers
_LOOP_GAP_S = 1800.0  # a failure later than this after the last one is news again
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class Alert:
    """The events of one message."""

    events: Sequence[Event]
    failures: int | None = None  # of a crash loop so far; `events` are then those of its latest


@dataclass
class _Loop:
    failed_at: float
    ended_at: float | None  # of its latest launch
    runs: set[str]
    held: Sequence[Event] = ()  # the events of the latest failure, until they are sent
    held_since: float = 0.0


class CrashLoopFilter:
    """Passes groups of events on, but holds back the repeats of a failure and counts them.

    It needs no chain of checkpoints, which launches that die at their start do not have. It holds
    the loops that are going on. The clock is passed in.
    """

    def __init__(self) -> None:
        self._loops: dict[tuple[Hashable, str | None], _Loop] = {}  # by job and cause

    def alerts(self, groups: Iterable[Sequence[Event]], now: float, flush: bool) -> list[Alert]:
        alerts = []
        for events in groups:
            run = _ended_run(events)
            if run and run.state == "finished":  # or the count would follow the good news
                for (job, _), loop in self._loops.items():
                    alerts += _release(loop) if job == _job_key(run) else []
            if not (run and run.state == "failed" and self._hold(run, events, now)):
                alerts.append(Alert(events))
        for key, loop in list(self._loops.items()):
            if flush or now - loop.failed_at >= _QUIET_S or now - loop.held_since >= _MAX_HOLD_S:
                alerts += _release(loop)
            if now - loop.failed_at >= _LOOP_GAP_S:
                del self._loops[key]
        return alerts

    def _hold(self, run: Run, events: Sequence[Event], now: float) -> bool:
        key = _job_key(run), run.cause.kind if run.cause else None
        loop = self._loops.get(key)
        if loop is None or now - loop.failed_at >= _LOOP_GAP_S:
            self._loops[key] = _Loop(now, run.ended_at, {run.id})
            return False
        if run.id in loop.runs:  # restarts within one run are the grouper's to damp
            return False
        if run.started_at and loop.ended_at and run.started_at < loop.ended_at:
            return False  # they ran side by side, so they are two jobs
        if not loop.held:
            loop.held_since = now
        loop.failed_at, loop.ended_at, loop.held = now, run.ended_at, events
        loop.runs.add(run.id)
        return True


def _release(loop: _Loop) -> list[Alert]:
    held, loop.held = loop.held, ()
    return [Alert(held, len(loop.runs))] if held else []


def _ended_run(events: Sequence[Event]) -> Run | None:
    return next((each.run for each in reversed(events) if isinstance(each, RunEvent)), None)


def _job_key(run: Run) -> Hashable:
    """Who ran what, or else where it logs. Launches number their logs, so numbers are left out."""
    if run.script:
        return run.user, run.script
    return frozenset(_NUMBER.sub("", log.path) for log in run.logs) or _NUMBER.sub("", run.id)

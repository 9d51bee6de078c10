"""The simulated cluster as a source of readings."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from runwatch.collectors.demo.host import SimulatedHost
from runwatch.collectors.demo.job import SimulatedJob, earlier_launches
from runwatch.collectors.demo.scenario import Scenario
from runwatch.model.readings import CaughtUp, HostStatus, Reading

# The history has a reading every few seconds at its end, and fewer before that.
_RECENT_S, _RECENT_INTERVAL_S, _EARLIER_INTERVAL_S = 120, 3, 30
_MAX_EARLIER_READINGS = 120
_SKETCHED_INTERVAL_S = 5.0
_STOP_WAIT_S = 1.0


class DemoSource:
    def __init__(
        self, scenario: Scenario, *, interval_s: float, clock: Callable[[], float] = time.time
    ) -> None:
        """The same scenario and the same times from `clock` give the same readings."""
        self._scenario = scenario
        self._interval_s = interval_s
        self._clock = clock
        self._hosts: list[SimulatedHost] = []
        self._read_at = -math.inf
        self._owe_stacks: deque[tuple[SimulatedHost, int]] = deque()
        self._stopping = False
        self._wake = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, emit: Callable[[Reading], None]) -> None:
        self._thread = threading.Thread(target=self._run, args=(emit,), name="demo", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        if self._thread:
            self._thread.join(_STOP_WAIT_S)

    def take_stacks(self, seconds: int = 0) -> int:
        hosts = [host for host in self._hosts if host.has_ranks]
        self._owe_stacks += [(host, seconds) for host in hosts]
        self._wake.set()
        return len(hosts)

    def poll(self) -> Iterator[Reading]:
        """What is new by the clock. Call it in place of `start` to step without threads."""
        now = self._clock()
        if not self._hosts:
            yield from self._opening(now)
        elif not self._scenario.sketched or now - self._read_at >= _SKETCHED_INTERVAL_S:
            yield from self._readings(now)
        while self._owe_stacks:
            host, seconds = self._owe_stacks.popleft()
            yield host.stacks(now, seconds)

    def _opening(self, now: float) -> Iterator[Reading]:
        scenario = self._scenario
        job = SimulatedJob(scenario, opened_at=now)
        earlier = earlier_launches(job)
        jobs = [*earlier, job, *(SimulatedJob(each, opened_at=now) for each in scenario.beside)]
        host_count = max(each.scenario.first_host + each.scenario.hosts for each in jobs)
        self._hosts = [SimulatedHost(job, jobs, number) for number in range(host_count)]
        moments = [at for each in earlier for at in _turning_points(each)]
        moments += [now - age for age in _ages(scenario.history_s) if now - age >= job.under_way_at]
        moments.append(now)
        for host in self._hosts:
            yield HostStatus(host.name, moments[0], "connecting")
        for at in moments:
            yield from self._readings(at)
        yield CaughtUp(now)

    def _readings(self, at: float) -> Iterator[Reading]:
        self._read_at = at
        for host in self._hosts:
            yield from host.readings(at)

    def _run(self, emit: Callable[[Reading], None]) -> None:
        while not self._stopping:
            for reading in self.poll():
                if self._stopping:
                    return
                emit(reading)
            self._wake.wait(self._interval_s)
            self._wake.clear()


def _ages(history_s: int) -> tuple[int, ...]:
    """How long ago each reading of the history was taken."""
    earlier_interval_s = max(_EARLIER_INTERVAL_S, history_s // _MAX_EARLIER_READINGS)
    return (
        *range(history_s, _RECENT_S, -earlier_interval_s),
        *range(min(history_s, _RECENT_S), 0, -_RECENT_INTERVAL_S),
    )


def _turning_points(job: SimulatedJob) -> tuple[float, ...]:
    """When a launch that is long over is read: at its start, and on either side of its end."""
    ends = [job.ending(host).at for host in range(job.scenario.hosts)]
    return job.under_way_at, min(ends) - 1, max(ends)

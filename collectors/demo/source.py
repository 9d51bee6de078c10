"""The simulated cluster as a source of readings."""

import threading
import time
from collections.abc import Callable, Iterator

from runwatch.collectors.demo.host import SimulatedHost
from runwatch.collectors.demo.job import Job
from runwatch.collectors.demo.scenario import Scenario
from runwatch.model.readings import CaughtUp, HostStatus, Reading

# The demo opens as if it had been watching for this long, so that memory has a history.
_HISTORY_S = 120
_HISTORY_INTERVAL_S = 3
_STOP_WAIT_S = 1.0


class DemoSource:
    def __init__(
        self, scenario: Scenario, *, interval_s: float, clock: Callable[[], float] = time.time
    ) -> None:
        self._scenario = scenario
        self._interval_s = interval_s
        self._clock = clock
        self._hosts: list[SimulatedHost] = []
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self, emit: Callable[[Reading], None]) -> None:
        self._thread = threading.Thread(target=self._run, args=(emit,), name="demo", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join(_STOP_WAIT_S)

    def poll(self) -> Iterator[Reading]:
        """What is new by the clock. Call it in place of `start` to step without threads."""
        now = self._clock()
        yield from self._readings(now) if self._hosts else self._opening(now)

    def _opening(self, now: float) -> Iterator[Reading]:
        job = Job(self._scenario, opened_at=now)
        self._hosts = [SimulatedHost(job, number) for number in range(self._scenario.hosts)]
        moments = (now - ago for ago in range(_HISTORY_S, 0, -_HISTORY_INTERVAL_S))
        moments_in_run = [*(at for at in moments if at >= job.training_at), now]
        for host in self._hosts:
            yield HostStatus(host.name, moments_in_run[0], "connecting")
        for at in moments_in_run:
            yield from self._readings(at)
        yield CaughtUp(now)

    def _readings(self, at: float) -> Iterator[Reading]:
        for host in self._hosts:
            yield from host.readings(at)

    def _run(self, emit: Callable[[Reading], None]) -> None:
        while not self._stopping.is_set():
            for reading in self.poll():
                if self._stopping.is_set():
                    return
                emit(reading)
            self._stopping.wait(self._interval_s)

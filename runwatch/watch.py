"""Carry readings from the sources' threads to the monitor, and snapshots from it."""

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from runwatch.model.feed import Excerpt
from runwatch.model.readings import Reading, Source
from runwatch.model.snapshot import Rank, Snapshot
from runwatch.monitor import Monitor

_BACKLOG = 8  # readings; a chunk of a log may be a megabyte
_POLL_S = 0.25
_GATHER_S = 0.05  # readings come in bursts, and one snapshot should show the whole burst
_IDLE_S = 1.0  # ages and silences grow without any news
_WORK_SHARE = 0.1  # of the time, at most, goes into making snapshots


class Watch:
    """The Feed of a real or a simulated cluster. The caller's thread does all the folding."""

    def __init__(
        self,
        sources: Sequence[Source],
        monitor: Monitor,
        listeners: Sequence[Callable[[Reading], None]] = (),
    ) -> None:
        self._sources = sources
        self._monitor = monitor
        self._listeners = listeners
        self._readings: queue.Queue[Reading | None] = queue.Queue(_BACKLOG)
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._started = False

    @property
    def read_anything(self) -> bool:
        return self._monitor.read_anything

    def start(self) -> None:
        if not self._started:
            self._started = True
            for source in self._sources:
                source.start(self._emit)

    def settle(
        self, duration_s: float = 0, interrupted: Callable[[], bool] = lambda: False
    ) -> Snapshot:
        """Read all there is, and go on for at least this long."""
        end = time.monotonic() + duration_s
        self.start()
        while not (interrupted() or (self._monitor.caught_up and time.monotonic() >= end)):
            self._fold_next(_POLL_S)
        return self._snapshot()

    def snapshots(self) -> Iterator[Snapshot]:
        self.start()
        rest_s = _GATHER_S
        while not self._closed.is_set():
            deadline = time.monotonic() + rest_s
            while (left_s := deadline - time.monotonic()) > 0 and not self._closed.is_set():
                self._fold_next(left_s)
            began = time.monotonic()
            snapshot = self._snapshot()
            rest_s = max(_GATHER_S, (time.monotonic() - began) / _WORK_SHARE)
            yield snapshot
            self._fold_next(_IDLE_S)

    def last_lines(self, run_id: str, rank: Rank) -> Excerpt | None:
        with self._lock:
            return self._monitor.last_lines(run_id, rank)

    def close(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        with suppress(queue.Full):
            self._readings.put_nowait(None)
        for source in self._sources:
            source.stop()

    def _emit(self, reading: Reading) -> None:
        while not self._closed.is_set():
            with suppress(queue.Full):
                self._readings.put(reading, timeout=_POLL_S)
                return

    def _fold_next(self, timeout_s: float) -> None:
        try:
            reading = self._readings.get(timeout=timeout_s)
        except queue.Empty:
            return
        if reading is not None:
            for listener in self._listeners:
                listener(reading)
            with self._lock:
                self._monitor.fold(reading)

    def _snapshot(self) -> Snapshot:
        with self._lock:
            return self._monitor.snapshot(time.time())

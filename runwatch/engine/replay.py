"""`--replay`: a Watch on a recording's readings and on its clock."""

import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from runwatch.engine.monitor import Monitor
from runwatch.engine.pager.log_store import LogStore
from runwatch.engine.watch import Watch
from runwatch.model.playback import Position
from runwatch.model.readings import Reading, Source
from runwatch.model.snapshot import Snapshot
from runwatch.outputs.recording.reader import Recording

_SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16, 60, 300)

_FRAME_S = 0.1
_TICK_S = 0.25
_BEFORE_FAILURE_S = 10.0


class Replay(Watch):
    """A Watch whose readings come from a recording. It is also the app's Playback.

    A moment is the index of a snapshot that the recorded session took. `snapshots` and `settle` go
    through the moments without waiting; `played` follows a ReplayClock that the user controls.
    Seeking back starts again with a new Monitor. There are no sinks, so a replay sends no alert.
    """

    def __init__(
        self,
        recording: Recording,
        new_monitor: Callable[[], Monitor],
        baselines: Sequence[Source] = (),
        listeners: Sequence[Callable[[Reading], None]] = (),
    ) -> None:
        super().__init__(baselines, new_monitor(), listeners)
        self._recording = recording
        self._new_monitor = new_monitor
        self._entries = recording.entries()
        self._moment = -1  # the last one processed
        self._latest = Snapshot(recording.moments[0], loading=True)
        self._failures = FailureFinder()
        self._clock = ReplayClock(recording.moments)
        self._control_changed = threading.Event()
        self._seeks_failure = False
        self._remark: str | None = None

    def settle(
        self,
        duration_s: float = 0,
        interrupted: Callable[[], bool] = lambda: False,
        stacks: bool = False,
        profile_s: int = 0,
    ) -> Snapshot:
        """How things stood at the recording's end."""
        self._await_baselines(interrupted)
        while self._advance(interrupted):
            pass
        return self._latest

    def snapshots(self) -> Iterator[Snapshot]:
        """Those of the recorded session, without waiting."""
        self._await_baselines(self._closed.is_set)
        while self._advance(self._closed.is_set):
            yield self._latest

    def played(self) -> Iterator[Snapshot]:
        self._log_store = LogStore(())
        self._await_baselines(self._closed.is_set)
        shown, snapshot = None, self._latest
        while not self._closed.is_set():
            self._control_changed.clear()
            caught_up = self._follow_clock()
            position = self._clock.position(not caught_up, self._remark)
            # While it reads again from the start, the screen keeps what it has.
            is_rereading = self._seeks_failure or self._latest.taken_at < snapshot.taken_at
            if caught_up or not is_rereading:
                snapshot = self._latest
            if shown != (snapshot.taken_at, position):
                shown = snapshot.taken_at, position
                yield replace(snapshot, replay=position)
            if caught_up:
                self._control_changed.wait(_TICK_S / min(position.speed, 2))

    def toggle_pause(self) -> None:
        self._clock.toggle_pause()
        self._on_control()

    def change_speed(self, steps: int) -> None:
        self._clock.change_speed(steps)
        self._on_control()

    def seek(self, seconds: float) -> None:
        self._clock.move(seconds)
        self._on_control()

    def seek_failure(self) -> None:
        self._on_control(seeks_failure=True)

    def close(self) -> None:
        super().close()
        self._control_changed.set()

    def _on_control(self, seeks_failure: bool = False) -> None:
        self._seeks_failure, self._remark = seeks_failure, None
        self._control_changed.set()

    def _follow_clock(self) -> bool:
        """Process readings for up to one frame's time. Return whether the clock was reached."""
        last = len(self._recording.moments) - 1
        if self._seeks_failure and self._failures.seen > last:
            self._stop_before_failure()
        wanted = last if self._seeks_failure else self._clock.moment
        if wanted < self._moment:
            self._rewind()
        due = time.monotonic() + _FRAME_S
        while self._moment < wanted and time.monotonic() < due:
            self._advance(self._closed.is_set)
        return self._moment == wanted and not self._seeks_failure

    def _stop_before_failure(self) -> None:
        self._seeks_failure = False
        if (moment := self._failures.moment) is not None:
            self._clock.stop_before(moment, _BEFORE_FAILURE_S)
            self._remark = "Paused shortly before the failure; space plays"
        elif self._failures.from_the_start:
            self._remark = "The failure came before the recording began"
        else:
            self._remark = "No failure was found in this recording"

    def _rewind(self) -> None:
        with self._lock:
            self._monitor, self._log_store = self._new_monitor(), LogStore(())
        self._entries, self._moment = self._recording.entries(), -1

    def _advance(self, stopped: Callable[[], bool]) -> bool:
        """Process readings up to the next moment. False if there is none."""
        for entry in self._entries:
            if stopped():
                break
            if not isinstance(entry, float):
                self._process(entry)
                continue
            self._moment += 1
            self._latest = self._snapshot_at(entry)
            if self._moment == self._failures.seen:
                self._failures.update(self._latest)
            return True
        return False

    def _await_baselines(self, stopped: Callable[[], bool]) -> None:
        """Each sends one CaughtUp, which is no part of the recording."""
        self.start()
        while len(self._queue) < len(self._sources) and not stopped():
            self._closed.wait(_FRAME_S)


class ReplayClock:
    """The position in a recording, with its speed and pause. It is thread-safe."""

    def __init__(
        self, moments: Sequence[float], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._times = list(accumulate(moments, max))  # a client's clock can be set back
        self._clock = clock
        self._lock = threading.Lock()
        self._at = self._times[0]
        self._ticked_at: float | None = None  # None until the clock is first read
        self._speed_index = _SPEEDS.index(1)
        self._paused = False

    @property
    def moment(self) -> int:
        """The index of the last moment that is due."""
        with self._lock:
            self._tick()
            return bisect_right(self._times, self._at) - 1

    def position(self, seeking: bool, remark: str | None) -> Position:
        first, last = self._times[0], self._times[-1]
        with self._lock:
            at = last if self._at >= last else first + int(self._at - first)
            return Position(
                at, first, last, _SPEEDS[self._speed_index], self._paused, seeking, remark
            )

    def toggle_pause(self) -> None:
        with self._lock:
            self._tick()
            self._paused = not self._paused

    def change_speed(self, steps: int) -> None:
        with self._lock:
            self._tick()
            self._speed_index = min(max(self._speed_index + steps, 0), len(_SPEEDS) - 1)

    def move(self, seconds: float) -> None:
        with self._lock:
            self._tick()
            self._go_to(self._at + seconds)

    def stop_before(self, moment: int, seconds: float) -> None:
        with self._lock:
            self._paused = True
            self._go_to(self._times[moment] - seconds)

    def _tick(self) -> None:
        before, self._ticked_at = self._ticked_at, self._clock()
        if before is not None and not self._paused:
            self._go_to(self._at + (self._ticked_at - before) * _SPEEDS[self._speed_index])

    def _go_to(self, at: float) -> None:
        self._at = min(max(at, self._times[0]), self._times[-1])


class FailureFinder:
    """Finds the moment of the failure. Call `update` with each moment's snapshot, in order."""

    def __init__(self) -> None:
        self.seen = 0
        self.from_the_start = False  # the first full snapshot already showed a failure
        self._known: tuple[set[str], set[tuple[str, str]]] | None = None
        self._last_stop: int | None = None
        self._first_critical: int | None = None

    @property
    def moment(self) -> int | None:
        """When a run last died or hung; failing that, when the first critical finding began."""
        return self._first_critical if self._last_stop is None else self._last_stop

    def update(self, snapshot: Snapshot) -> None:
        stopped = {run.id for run in snapshot.runs if run.cause}
        findings = [("", f) for f in snapshot.findings]
        findings += [(run.id, f) for run in snapshot.runs for f in run.findings]
        critical = {(id, f.kind) for id, f in findings if f.active and f.severity == "critical"}
        if self._known is not None:
            was_stopped, was_critical = self._known
            if stopped - was_stopped:
                self._last_stop = self.seen
            if critical - was_critical and self._first_critical is None:
                self._first_critical = self.seen
            self._known = stopped, critical
        elif not snapshot.loading:
            self.from_the_start = bool(stopped or critical)
            self._known = stopped, critical
        self.seen += 1

"""Read logs on this machine: files, folders of them, and streams such as standard input."""

import os
import select
import stat
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from runwatch.collectors.gathered import GatheredEvidence, kind_of
from runwatch.collectors.probe.checkpoints import LOOK_INTERVAL_S, checkpoints_in
from runwatch.collectors.probe.folders import REST_FACTOR, logs_in
from runwatch.collectors.probe.ranges import read_range
from runwatch.collectors.probe.tail import CHUNK_BYTES, FileChunk, Tail, describe_read_error
from runwatch.model.checkpoint_names import folder_of_log
from runwatch.model.problem import Problem
from runwatch.model.readings import (
    CaughtUp,
    CheckpointReading,
    FoundCheckpoint,
    LogChunk,
    LogId,
    LogProblem,
    Reading,
)

STANDARD_INPUT = "-"
MAX_FILES = 4096
_NO_LOGS = (
    "no logs in this folder (looked for *.log, *.out, *.txt, workerlog.N and metric files); "
    "name the file"
)
_TOO_MANY = f"it has more than {MAX_FILES:,} logs, and the rest are not read; name one run's folder"


class FileSource:
    """The source of readings for files, folders and streams on this machine.

    It holds a `Tail` for each file. After `start`, one thread polls them all and searches the
    folders for new logs, and each stream has a thread of its own. `CaughtUp` follows once the files
    are read to their ends and the streams have closed.
    """

    def __init__(self, paths: Sequence[str], interval_s: float, previews: bool) -> None:
        self._paths = list(dict.fromkeys(paths))
        self._interval_s = interval_s
        self._previews = previews
        self._stopping = threading.Event()
        self._emit: Callable[[Reading], None] = lambda reading: None
        self._tails: dict[str, Tail] = {}
        self._seen: set[str] = set()
        self._real_paths: set[str] = set()
        self._problems: dict[str, str] = {}
        self._checkpoints_due_at = 0.0
        self._evidence = GatheredEvidence()
        self._evidence_due_at = 0.0
        self._behind = 0
        self._lock = threading.Lock()

    def start(self, emit: Callable[[Reading], None]) -> None:
        files, streams = self._begin(emit)
        threading.Thread(target=self._follow, args=(files,), name="files", daemon=True).start()
        for path in streams:
            threading.Thread(target=self._stream, args=(path,), name="stream", daemon=True).start()

    def read_once(self, emit: Callable[[Reading], None]) -> None:
        """In place of `start`: read all there is now, on the caller's thread."""
        files, streams = self._begin(emit)
        self._catch_up(files)
        for path in streams:
            self._stream(path)

    def stop(self) -> None:
        self._stopping.set()

    def read_range(self, log: LogId, offset: int, size: int, rotated: int = 0) -> bytes | None:
        if log.host is not None or log.path not in self._tails:
            return None
        try:
            return read_range(log.path, offset, size, rotated)
        except OSError as error:
            raise Problem(describe_read_error(error)) from None

    def _begin(self, emit: Callable[[Reading], None]) -> tuple[list[str], list[str]]:
        self._emit = emit
        streams = [path for path in self._paths if _is_stream(path)]
        self._behind = len(streams) + 1
        return [path for path in self._paths if path not in streams], streams

    def _catch_up(self, paths: list[str]) -> None:
        self._search(paths)
        self._read_all(previews=False)
        self._find_checkpoints()
        self._mark_caught_up()

    def _follow(self, paths: list[str]) -> None:
        self._catch_up(paths)
        search_at = 0.0
        while not self._stopping.wait(self._interval_s):
            self._read_all()
            if (started := time.monotonic()) >= search_at:
                self._search(paths)
                search_at = started + REST_FACTOR * (time.monotonic() - started)
                self._read_all()
            self._find_checkpoints()

    def _find_checkpoints(self) -> None:
        if (started := time.monotonic()) < self._checkpoints_due_at:
            return
        for folder in dict.fromkeys(map(folder_of_log, self._tails)):
            if found := tuple(FoundCheckpoint(*each) for each in checkpoints_in([folder])):
                self._report(CheckpointReading(None, time.time(), folder, found))
        rest_s = max(LOOK_INTERVAL_S, REST_FACTOR * (time.monotonic() - started))
        self._checkpoints_due_at = started + rest_s

    def _find_evidence(self, paths: list[str]) -> None:
        if (started := time.monotonic()) < self._evidence_due_at:
            return
        for reading in self._evidence.look(paths):
            self._report(reading)
        rest_s = max(LOOK_INTERVAL_S, REST_FACTOR * (time.monotonic() - started))
        self._evidence_due_at = started + rest_s

    def _search(self, paths: list[str]) -> None:
        self._find_evidence(paths)
        earlier = list(self._tails.values())
        for path in paths:
            if not os.path.isdir(path):
                if not (kind_of(path) and os.path.isfile(path)):
                    self._add(path)
                continue
            try:
                os.scandir(path).close()  # to say why, if it cannot be read
                found = logs_in([path], self._seen, MAX_FILES + 1, kind_of)
            except OSError as error:
                self._report_problem(path, describe_read_error(error))
                continue
            if len(found) > MAX_FILES:
                del found[MAX_FILES:]
                self._report_problem(os.path.join(path, "…"), _TOO_MANY)
            for log in found:
                if log not in self._seen and not any(tail.has_read(log) for tail in earlier):
                    self._add(log)
            self._seen.update(found)
            if path not in self._evidence.folders and not any(
                log in self._tails or os.path.realpath(log) in self._real_paths for log in found
            ):
                self._report_problem(path, _NO_LOGS)

    def _add(self, path: str) -> None:
        real_path = os.path.realpath(path)
        if path in self._tails or real_path in self._real_paths:
            return
        self._real_paths.add(real_path)
        tail = self._tails[path] = Tail(path, already_read=self._has_read)
        if self._previews and (preview := tail.preview()):
            self._send(path, preview)

    def _has_read(self, path: str) -> bool:
        return any(tail.has_read(path) for tail in self._tails.values())

    def _read_all(self, previews: bool = True) -> None:
        """With `previews`, a file that is far ahead has its end sent first, at each interval."""
        for path, tail in self._tails.items():
            preview_at = 0.0
            try:
                while not self._stopping.is_set() and (chunk := tail.read()):
                    self._problems.pop(path, None)
                    self._send(path, chunk)
                    if chunk.offset + len(chunk.data) >= chunk.size:
                        break
                    if previews and time.monotonic() >= preview_at:
                        preview_at = time.monotonic() + self._interval_s
                        if preview := tail.preview():
                            self._send(path, preview)
            except OSError as error:
                self._report_problem(path, describe_read_error(error))

    def _stream(self, path: str) -> None:
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for its writer beyond `stop`.
            is_input = path == STANDARD_INPUT
            descriptor = os.dup(0) if is_input else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                self._copy(path, descriptor)
            finally:
                os.close(descriptor)
        except OSError as error:
            self._report_problem(path, describe_read_error(error))
        self._mark_caught_up()

    def _copy(self, path: str, descriptor: int) -> None:
        offset = 0
        while not self._stopping.is_set():
            if not select.select([descriptor], [], [], 0.2)[0]:
                continue
            data = os.read(descriptor, CHUNK_BYTES)
            if data or not offset:
                self._send(path, FileChunk(0, offset, data, offset + len(data), time.time()))
            if not data:
                return
            offset += len(data)

    def _send(self, path: str, chunk: FileChunk) -> None:
        on_disk = path in self._tails
        self._report(LogChunk(LogId(None, path), time.time(), **chunk._asdict(), on_disk=on_disk))

    def _report_problem(self, path: str, message: str) -> None:
        if self._problems.get(path) != message:
            self._problems[path] = message
            self._report(LogProblem(LogId(None, path), time.time(), message))

    def _mark_caught_up(self) -> None:
        with self._lock:
            self._behind -= 1
            was_last = not self._behind
        if was_last:
            self._report(CaughtUp(time.time()))

    def _report(self, reading: Reading) -> None:
        if not self._stopping.is_set():
            self._emit(reading)


def _is_stream(path: str) -> bool:
    if path == STANDARD_INPUT:
        return True
    with suppress(OSError):
        return stat.S_ISFIFO(os.stat(path).st_mode)
    return False

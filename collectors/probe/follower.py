"""Send the logs that the client has asked for, a piece of each in turn."""

import queue
import re
import time
from collections import deque
from contextlib import suppress
from typing import Callable, Dict, List, Optional

from .frames import Message, Send
from .metricnames import named_like_metrics
from .panes import pane_at
from .panetail import PaneTail
from .patience import Stuck, patiently
from .procfs import read_link
from .tail import Mark, Piece, Tail, explain

_DESCRIPTOR = re.compile(r"/proc/\d+/fd/")
_BURST_BYTES = 64 << 20
_BYTES_A_SECOND = 4 << 20  # of a log's growth, so that a flood cannot keep the node busy


class _Log:
    def __init__(self, path: str, tail: Tail, wants_preview: bool) -> None:
        self.path = path
        self.tail = tail
        self.is_file = not isinstance(tail, PaneTail)
        self.problem: Optional[str] = None
        self.unsent: "deque[Piece]" = deque()  # a slow read ends after we have stopped waiting
        self._wants_preview = wants_preview
        self._began = time.monotonic()
        self._credit: Optional[int] = None  # in bytes; all that was there at first is free

    def read(self) -> None:
        earned = _BURST_BYTES + _BYTES_A_SECOND * (time.monotonic() - self._began)
        if self.unsent or (self._credit or 0) + earned < 0:
            return
        if self.tail.path.startswith("/proc/") and not named_like_metrics(self.tail.path):
            self.tail.hold()
        preview = self.tail.preview() if self._wants_preview else None
        self._wants_preview = False
        piece = preview or self.tail.read()
        if piece:
            self._credit = (piece.size if self._credit is None else self._credit) - len(piece.data)
            self.unsent.append(piece)


class Follower:
    def __init__(self, send: Send, source_of: Callable[[str], str], settings: Message) -> None:
        self.requests: "queue.Queue[Message]" = queue.Queue()
        self._send = send
        self._source_of = source_of
        self._interval_s = settings["interval_s"]
        self._logs: Dict[int, _Log] = {}  # by the id of the request
        self._tails = {  # by path, with those that earlier connections read
            path: Tail(path, [Mark(*mark) for mark in marks])
            for path, marks in settings.get("marks", {}).items()
        }

    def run(self) -> None:
        while True:
            behind = list(self._logs)
            due = time.monotonic() + self._interval_s
            # Logs that are behind go round by themselves, until it is time to look at all again.
            while True:
                behind = [number for number in behind if self._step(number)]
                behind += self._accept(0 if behind else due - time.monotonic())
                if time.monotonic() >= due:
                    break

    def has_read(self, path: str) -> bool:
        """Whether this is another log, under the name that rotation gave it."""
        return any(tail.has_read(path) for tail in list(self._tails.values()))

    def file_of(self, number: int) -> Optional[str]:
        """Where the log is that this request follows, unless it is no file."""
        log = self._logs.get(number)
        return self._locate(log.path) if log and log.is_file else None

    def _accept(self, timeout_s: float) -> List[int]:
        wanted = []
        with suppress(queue.Empty):
            wanted = self.requests.get(timeout=max(0, timeout_s))["logs"]
        for log in wanted:
            path, marks = log["path"], [Mark(*mark) for mark in log["marks"]]
            pane = pane_at(self._source_of(path))
            tail = PaneTail(pane, marks) if pane else Tail(path, marks, self.has_read)
            self._tails[path] = tail
            self._logs[log["id"]] = _Log(path, tail, log["preview"])
        return [log["id"] for log in wanted]

    def _locate(self, path: str) -> str:
        source = self._source_of(path)
        # A descriptor's number is used again, and then leads to a file that is not ours to read.
        is_reused = _DESCRIPTOR.match(source) and not read_link(source).startswith(path)
        return path if is_reused else source

    def _step(self, number: int) -> bool:
        """Send one piece. True if more may be waiting."""
        log = self._logs[number]
        log.tail.path = self._locate(log.path)
        try:
            patiently(log.tail.path, log.read)
        except Stuck as stuck:
            if stuck.has_stalled:  # The client asks again, here or on a host that can read it.
                del self._logs[number]
                problem = "{}; check its server and the network".format(stuck.strerror)
                self._send({"kind": "stalled", "id": number, "problem": problem}, b"")
            return False
        except OSError as error:
            if log.problem != explain(error):
                log.problem = explain(error)
                self._send({"kind": "unreadable", "id": number, "problem": log.problem}, b"")
            return False
        if not log.unsent:
            return False
        log.problem, piece = None, log.unsent.popleft()
        message = {
            "kind": "chunk",
            "id": number,
            "generation": piece.generation,
            "offset": piece.offset,
            "size": piece.size,
            "age_s": time.time() - piece.modified_at,
            "preview": piece.preview,
            "on_disk": log.is_file,
            "mark": log.tail.mark,
        }
        self._send(message, piece.data)
        return piece.preview or piece.offset + len(piece.data) < piece.size

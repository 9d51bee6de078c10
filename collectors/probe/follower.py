"""Send the logs that the client has asked for, a piece of each in turn."""

import queue
import re
import time
from contextlib import suppress
from typing import Callable, Dict, List

from .frames import Message, Send
from .metricnames import named_like_metrics
from .procfs import read_link
from .tail import Mark, Piece, Tail, explain

_DESCRIPTOR = re.compile(r"/proc/\d+/fd/")


class Follower:
    def __init__(self, send: Send, source_of: Callable[[str], str], interval_s: float) -> None:
        self.requests: "queue.Queue[Message]" = queue.Queue()
        self._send = send
        self._source_of = source_of
        self._interval_s = interval_s
        self._tails: Dict[int, Tail] = {}  # by the id of the request, as are the next two
        self._paths: Dict[int, str] = {}
        self._problems: Dict[int, str] = {}

    def run(self) -> None:
        while True:
            behind = list(self._tails)
            due = time.monotonic() + self._interval_s
            # Logs that are behind go round by themselves, until it is time to look at all again.
            while True:
                behind = [number for number in behind if self._step(number)]
                behind += self._accept(0 if behind else due - time.monotonic())
                if time.monotonic() >= due:
                    break

    def has_read(self, path: str) -> bool:
        return any(tail.has_read(path) for tail in list(self._tails.values()))

    def _accept(self, timeout_s: float) -> List[int]:
        wanted = []
        with suppress(queue.Empty):
            wanted = self.requests.get(timeout=max(0, timeout_s))["logs"]
        for log in wanted:
            number, path = log["id"], log["path"]
            tail = Tail(self._locate(path), Mark(*log["mark"]) if log["mark"] else None)
            self._paths[number], self._tails[number] = path, tail
            preview = tail.preview() if log["preview"] else None
            if preview:
                self._send_piece(number, preview)
        return [log["id"] for log in wanted]

    def _locate(self, path: str) -> str:
        source = self._source_of(path)
        # A descriptor's number is used again, and then leads to a file that is not ours to read.
        is_reused = _DESCRIPTOR.match(source) and not read_link(source).startswith(path)
        return path if is_reused else source

    def _step(self, number: int) -> bool:
        """Send one piece. True if more may be waiting."""
        tail = self._tails[number]
        tail.path = self._locate(self._paths[number])
        if tail.path.startswith("/proc/") and not named_like_metrics(tail.path):
            tail.hold()
        try:
            piece = tail.read()
        except OSError as error:
            problem = explain(error)
            if self._problems.get(number) != problem:
                self._problems[number] = problem
                self._send({"kind": "unreadable", "id": number, "problem": problem}, b"")
            return False
        if piece is None:
            return False
        self._problems.pop(number, None)
        self._send_piece(number, piece)
        return piece.offset + len(piece.data) < piece.size

    def _send_piece(self, number: int, piece: Piece) -> None:
        message = {
            "kind": "chunk",
            "id": number,
            "generation": piece.generation,
            "offset": piece.offset,
            "size": piece.size,
            "age_s": time.time() - piece.modified_at,
            "preview": piece.preview,
            "mark": self._tails[number].mark,
        }
        self._send(message, piece.data)

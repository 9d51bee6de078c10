"""Read parts of the followed logs again, for the log viewer: one at a time, with pauses."""

import os
import queue
import time
from typing import Callable, Optional

from .frames import Message, Send
from .mount_timeout import with_mount_timeout
from .rotation import gunzip_head, rotated_files
from .tail import CHUNK_BYTES, describe_read_error, open_regular

_MAX_BYTES_PER_S = 32 << 20
_PAUSE_FACTOR = 3  # so that a search takes at most a quarter of a core
_MAX_PAUSE_S = 1.0
_NOT_FOLLOWED = "the host no longer follows this log"


def read_range(path: str, offset: int, size: int, rotated: int = 0) -> bytes:
    """With `rotated`, from the nth newest file that rotation has left of this log."""
    size = min(size, CHUNK_BYTES)
    if rotated:
        older = rotated_files(path)
        if rotated > len(older):
            return b""
        path = older[rotated - 1]
    with open_regular(path) as file:
        if rotated and path.endswith(".gz"):
            return gunzip_head(file, offset + size)[offset:]
        return os.pread(file.fileno(), size, offset)


class RangeServer:
    def __init__(self, send: Send, file_of: Callable[[int], Optional[str]]) -> None:
        """A request names its log by the id of the request to follow it, never by a path."""
        self.requests: "queue.Queue[Message]" = queue.Queue()
        self._send = send
        self._file_of = file_of

    def run(self) -> None:
        while True:
            request = self.requests.get()
            began = time.monotonic()
            size = self._answer(request)
            pause_s = max(_PAUSE_FACTOR * (time.monotonic() - began), size / _MAX_BYTES_PER_S)
            time.sleep(min(pause_s, _MAX_PAUSE_S))

    def _answer(self, request: Message) -> int:
        path = self._file_of(request["log"])
        data, problem = b"", None if path else _NOT_FOLLOWED
        if path:
            try:
                data = with_mount_timeout(
                    path,
                    lambda: read_range(
                        path, request["offset"], request["size"], request.get("rotated", 0)
                    ),
                )
            except OSError as error:
                problem = describe_read_error(error)
        self._send({"kind": "range", "id": request["id"], "problem": problem}, data)
        return len(data)

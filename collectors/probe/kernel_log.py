"""Pick GPU faults and kills for lack of memory from the kernel's log. Reading consumes nothing."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from typing import Iterator, List, Optional

from .frames import Message

MAX_LINES = 512
_KMSG = "/dev/kmsg"
_KMSG_DEVICE = os.makedev(1, 11)
_MAX_RECORDS = 200000
# A priority above 7 marks a line that a program wrote, and not the kernel.
_RECORD = re.compile(
    rb"[0-7],(\d{1,20}),(\d{1,20}),[^;\n]*;"
    rb"(.*(?:NVRM: Xid|SXid \(.*, Fatal|NVRM: .*fallen off the bus|Killed process \d).*)"
)


class KernelLog:
    def __init__(self) -> None:
        self._descriptor: Optional[int] = None
        self._read_at: Optional[float] = None
        with suppress(OSError):
            if os.stat(_KMSG).st_rdev == _KMSG_DEVICE:  # In some containers it is the console.
                self._descriptor = os.open(_KMSG, os.O_RDONLY | os.O_NONBLOCK)

    def new_entries(self) -> Optional[Message]:
        """The first call always has some, if only that the log may not be read."""
        since, self._read_at = self._read_at, time.monotonic()
        if self._descriptor is None:
            return {"lines": [], "readable": False} if since is None else None
        lines = wanted_lines(_records(self._descriptor), since)
        return {"lines": lines, "readable": True} if lines or since is None else None


def wanted_lines(records: Iterator[bytes], since: Optional[float]) -> List[Message]:
    """The log's clock drifts over weeks, but a new line cannot be older than the last read."""
    matches = deque(filter(None, map(_RECORD.match, records)), MAX_LINES)
    now = time.monotonic()
    return [
        {
            "number": int(found.group(1)),
            "age_s": max(0.0, now - max(int(found.group(2)) / 1e6, since or 0.0)),
            "text": os.fsdecode(found.group(3)[:1000]),
        }
        for found in matches
    ]


def _records(descriptor: int) -> Iterator[bytes]:
    for _ in range(_MAX_RECORDS):
        try:
            yield os.read(descriptor, 8192)
        except BrokenPipeError:
            continue  # Older lines were overwritten; the next read gives the oldest that is left.
        except OSError:
            return

"""The lines of a plog that matter: its errors, and HCCL's word on who the process is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timezone

from runwatch.model.findings import Evidence
from runwatch.model.readings import LogId
from runwatch.model.text import sanitize

_MAX_LINE_BYTES = 2048  # CANN cuts its own at 1,024
_HEAD = re.compile(
    rb"\[(?P<level>[A-Z]+)\] ?(?P<module>\w+)\([^)]{0,80}\):"
    rb"(?P<time>\d{4}-\d\d-\d\d-\d\d:\d\d:\d\d)\.(?P<ms>\d{3})\.?(?P<us>\d{3}) ?"
)
_WORTH_READING = re.compile(
    rb"\[ERROR\]|rankNum\[|[rR]anks\[|Listen on ip\[|HcclCommResume:success"
)
_SOURCE = re.compile(r"^(?:\[[\w.]+:\d+\] ?|\[\d+\] ?)+")
_NO_NUMBER = 2**32 - 1  # how HCCL prints "none"
_END_BYTES = 2 * _MAX_LINE_BYTES


@dataclass(frozen=True, slots=True)
class PlogLine:
    """A line without its head."""

    log: LogId
    line: int
    is_error: bool
    module: str
    at: float  # the wall clock read as if it were UTC
    text: str

    @property
    def evidence(self) -> Evidence:
        text = " ".join(_SOURCE.sub("", self.text).split())
        return Evidence(sanitize(text), self.log, self.line)

    def value(self, *names: str) -> str | None:
        """The first of these fields that it has. CANN writes `a[1]`, `a:[1]` and `a:1`."""
        for name in names:
            pattern = rf"(?<![\w.]){name}(?::? ?\[([^\[\]]+)\]|:([^\s,\[][^,]*))"
            if name in self.text and (found := re.search(pattern, self.text)):
                return sanitize(found[1] or found[2]).strip()
        return None

    def number(self, *names: str) -> int | None:
        for name in names:
            value = self.value(name) or ""
            if re.fullmatch("[0-9]{1,18}", value) and int(value) != _NO_NUMBER:
                return int(value)
        return None


def read_lines(log: LogId, data: bytes) -> Iterator[PlogLine]:
    for number, raw in enumerate(data.split(b"\n"), 1):
        if not _WORTH_READING.search(raw, 0, _MAX_LINE_BYTES):
            continue
        head = _HEAD.match(raw)
        if head and (at := _time(head)) is not None:
            text = raw[head.end() : _MAX_LINE_BYTES].decode(errors="replace")
            is_error = head["level"] == b"ERROR"
            yield PlogLine(log, number, is_error, head["module"].decode(), at, text)


def time_span(data: bytes) -> tuple[float, float] | None:
    """From its first line to its last, whatever they say."""
    heads = [*_HEAD.finditer(data[:_END_BYTES]), *_HEAD.finditer(data[-_END_BYTES:])]
    times = [at for at in map(_time, heads) if at is not None]
    return (times[0], times[-1]) if times else None


def _time(head: re.Match[bytes]) -> float | None:
    year, month, day, hour, minute, second = map(int, re.split(b"[-:]", head["time"]))
    try:
        moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
    except ValueError:
        return None
    return moment.timestamp() + int(head["ms"] + head["us"]) / 1e6

"""One file's bytes, from its first, however it was saved."""

from collections.abc import Iterator, Sequence

from runwatch.logs.catalog import Catalog
from runwatch.logs.decoding import Inflater, Transcoder, tidy
from runwatch.logs.format import Format
from runwatch.logs.parser import TextParser
from runwatch.logs.timestamps import find_stamp
from runwatch.model.problem import Problem
from runwatch.model.records import Parsed

_HEAD_BYTES = 4096
_TAIL_BYTES = 16384
_TEXT_BYTES = bytes([0, 7, 8, 9, 10, 12, 13, 27, *range(32, 256)])
_MAX_CONTROL_SHARE = 0.025


class LogStream:
    def __init__(self, catalog: Catalog, parser: TextParser | None = None) -> None:
        self.problem: str | None = None  # why the rest cannot be read
        self.binary = False
        self._catalog = catalog
        self._inflater = Inflater()
        self._transcoder = Transcoder()
        self._parser = parser or TextParser(catalog)
        self._head = self._tail = b""

    @property
    def formats(self) -> Sequence[Format]:
        return self._parser.formats

    @property
    def empty(self) -> bool:
        return not self._head.strip()

    @property
    def cut_short(self) -> bool:
        return self._inflater.cut_short

    def successor(self) -> "LogStream":
        """For the file that takes this one's place: the same program goes on writing."""
        self._parser.begin_new_file()
        return LogStream(self._catalog, self._parser)

    def feed(self, data: bytes) -> Iterator[Parsed]:
        if self.problem:
            return
        try:
            for piece in self._inflater.feed(data):
                text = self._transcoder.feed(piece)
                self._keep_ends(text)
                yield from self._parser.feed(text)
        except Problem as problem:
            self.problem = str(problem)

    def peek(self) -> Parsed:
        return self._parser.peek()

    def last_lines(self) -> list[str]:
        """As a terminal would show them: of a progress bar, only its last frame."""
        lines = tidy(self._tail.replace(b"\0", b"")).decode(errors="replace").split("\n")
        if len(self._tail) == _TAIL_BYTES and len(lines) > 1:
            del lines[0]
        return [shown for line in lines if (shown := line.rstrip().rpartition("\r")[2])]

    def dates(self) -> tuple[float, float] | None:
        """The first and the last dated time stamp near the log's two ends."""
        lines = (self._head + b"\n" + self._tail).decode(errors="replace").splitlines()
        dates = [stamp.seconds for line in lines if (stamp := find_stamp(line)) and stamp.dated]
        return (dates[0], dates[-1]) if dates else None

    def _keep_ends(self, text: bytes) -> None:
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if len(self._head) < _HEAD_BYTES:
            self._head += text[: _HEAD_BYTES - len(self._head)]
            controls = len(self._head.translate(None, _TEXT_BYTES))
            if controls > max(4, _MAX_CONTROL_SHARE * len(self._head.replace(b"\0", b""))):
                self.binary = True
                raise Problem("not a text log; name the file that the job prints to")

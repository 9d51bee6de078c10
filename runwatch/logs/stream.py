"""Decode one file's bytes and pass them to the parser that its content needs."""

from collections.abc import Iterable, Iterator, Sequence

from runwatch.logs.catalog import Catalog
from runwatch.logs.decoding import Decoder, clean_lines
from runwatch.logs.format import Format
from runwatch.logs.metrics.reader import MetricReader
from runwatch.logs.metrics.sniffer import MAGIC_BYTES, Sniffer
from runwatch.logs.printed_settings import PrintedSettings
from runwatch.logs.text_parser import TextParser
from runwatch.logs.timestamps import find_stamp
from runwatch.model.job_config import JobConfig
from runwatch.model.metric_files import named_like_metrics
from runwatch.model.problem import Problem
from runwatch.model.records import DiscardSteps, Doubts, Parsed, RecordNumber

_HEAD_BYTES = 4096
_TAIL_BYTES = 16384
_TEXT_BYTES = bytes([0, 7, 8, 9, 10, 12, 13, 27, *range(32, 256)])
_MAX_CONTROL_SHARE = 0.025
_CUT_SHORT = "it ends in the middle of a record; what came before is kept"


class LogStream:
    """Turns one file's bytes, from its first, into `Parsed` blocks.

    `feed` unpacks and decodes them, then hands them to a `MetricReader` if the content is a metric
    file, or else to a `TextParser`. `peek` reads the unfinished last record. When the file is
    replaced, go on with `successor`.
    """

    def __init__(self, catalog: Catalog, path: str = "", parser: TextParser | None = None) -> None:
        self.reader: MetricReader | None = None  # once the content has shown that it needs one
        self.growing = False  # its writer may be in the middle of a record
        self._path = path
        self._named_like_metrics = named_like_metrics(path)
        self._stop_reason: str | None = None  # why the rest cannot be read
        self._at_end = False
        self._sniffer: Sniffer | None = Sniffer(path)
        self.binary = False
        self._catalog = catalog
        self._decoder = Decoder()
        self._parser = parser or TextParser(catalog)
        self._head = self._tail = b""

    @property
    def formats(self) -> Sequence[Format]:
        return [self.reader.format] if self.reader else self._parser.formats

    @property
    def printed_settings(self) -> PrintedSettings:
        return self._parser.printed_settings

    @property
    def job_config(self) -> JobConfig:
        return self._parser.job_config

    @property
    def is_metric_file(self) -> bool:
        """A table in a file with another name may be what a job prints, errors and all."""
        return self._named_like_metrics or (self.reader is not None and not self.reader.printable)

    @property
    def has_true_steps(self) -> bool:
        return self.reader is None or self.reader.has_true_steps

    @property
    def problem(self) -> str | None:
        if self._stop_reason or not self.reader:
            return self._stop_reason
        cut = self._at_end and self.reader.cut_short and not self.growing
        return self.reader.problem or (_CUT_SHORT if cut else None)

    @property
    def empty(self) -> bool:
        return not (self.reader or self._head.strip())

    @property
    def cut_short(self) -> bool:
        return self._decoder.cut_short

    def job_config_at(self, line: int) -> JobConfig:
        return self._parser.job_config_at(line)

    def refuse(self, reason: str) -> None:
        self._stop_reason = reason

    def successor(self) -> "LogStream":
        """For the file that takes this one's place: the same program goes on writing."""
        if self.is_metric_file:
            return LogStream(self._catalog, self._path)
        self._parser.begin_new_file()
        return LogStream(self._catalog, self._path, self._parser)

    def feed(self, data: bytes) -> Iterator[Parsed]:
        self._at_end = False
        if self._stop_reason:
            return
        try:
            for piece in self._decoder.feed(data):
                yield from self._read(piece)
        except Problem as problem:
            self._stop_reason = str(problem)
        self._stop_reason = self._stop_reason or self._decoder.problem

    def peek(self) -> Parsed:
        self._at_end = True
        reader = self.reader
        if not reader and self._sniffer and (reader := self._sniffer.guess()):
            list(reader.feed(self._sniffer.seen))
        if not reader:
            return self._parser.peek()
        last = reader.peek(self.growing)
        return last if last.rows or not reader.printable else _without_steps(self._parser.peek())

    def last_lines(self) -> list[str]:
        """As a terminal would show them: of a progress bar, only its last frame."""
        lines = clean_lines(self._tail.replace(b"\0", b"")).decode(errors="replace").split("\n")
        if len(self._tail) == _TAIL_BYTES and len(lines) > 1:
            del lines[0]
        return [shown for line in lines if (shown := line.rstrip().rpartition("\r")[2])]

    def dates(self) -> tuple[float, float] | None:
        """The first and the last dated time stamp near the log's two ends."""
        lines = (self._head + b"\n" + self._tail).decode(errors="replace").splitlines()
        first = next(_dates(lines), None)
        return None if first is None else (first, next(_dates(reversed(lines))))

    def _read(self, text: bytes) -> Iterator[Parsed]:
        reader, unread = self.reader, text
        if sniffer := self._sniffer:
            reader, unread = sniffer.feed(text), sniffer.seen
            self._sniffer = None if reader or sniffer.gave_up else sniffer
        if not (reader and reader.binary):
            self._keep_ends(text)
        self.reader = reader
        if not self.reader:
            yield from self._parser.feed(text)
            return
        yield from self.reader.feed(unread)
        yield from map(_without_steps, self._parser.feed(self.reader.printed_text(text)))

    def _keep_ends(self, text: bytes) -> None:
        self._tail = (self._tail + text[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if len(self._head) < _HEAD_BYTES:
            self._head += text[: _HEAD_BYTES - len(self._head)]
            if _looks_binary(self._head):
                self.binary = True
                raise Problem("not a text log; name the file that the job prints to")


def _without_steps(printed: Parsed) -> Parsed:
    """Beside a reader's records, the text parser's steps and its guesses at them do not count."""
    guesses = (RecordNumber, DiscardSteps, Doubts)
    return Parsed(events=[event for event in printed.events if not isinstance(event, guesses)])


def _dates(lines: Iterable[str]) -> Iterator[float]:
    return (stamp.seconds for line in lines if (stamp := find_stamp(line)) and stamp.dated)


def _looks_binary(head: bytes) -> bool:
    controls = len(head.translate(None, _TEXT_BYTES))
    allowed = max(4, _MAX_CONTROL_SHARE * len(head.replace(b"\0", b"")))
    return len(head) >= MAGIC_BYTES and controls > allowed

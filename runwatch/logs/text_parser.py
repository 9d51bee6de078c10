"""Read a text log forward, in chunks of any size, with the same result."""

import copy
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from runwatch.logs.bulk_reader import BulkReader, BulkResult
from runwatch.logs.catalog import Candidates, Catalog
from runwatch.logs.containers import ContainerLogDecoder
from runwatch.logs.decoding import clean_lines
from runwatch.logs.format import Format
from runwatch.logs.format_reader import NO_STEP, FormatReader
from runwatch.logs.idle_lines import IdleLines
from runwatch.logs.job_config import ConfigRule, StatedConfig
from runwatch.logs.line_finder import LineFinder
from runwatch.logs.line_match import LineMatch
from runwatch.logs.line_parser import LineParser
from runwatch.logs.partial_lines import split_glued_lines
from runwatch.logs.prefixes import split_writers
from runwatch.logs.printed_settings import PrintedSettings
from runwatch.logs.redraws import FrameRows, Redraws
from runwatch.logs.repeated_errors import RepeatedErrors
from runwatch.logs.rows import interleave_rows, rows_by_writer
from runwatch.model.records import Error, Event, Line, Parsed, Record, Repeats, Rows, Step, Writer

MAX_LINE_BYTES = 1 << 18
_FIRST_BLOCK_BYTES = 1 << 10  # small at first, so that a template is learnt early
_FIRST_BULK_BYTES = 1 << 15
_BLOCK_BYTES = 1 << 20
_MIN_STEPS_FOR_TEMPLATE = 24
_MAX_CONFIG_CHANGES = 256


class TextParser:
    """Turns a text log's decoded bytes into `Parsed` blocks. Give them to `feed`, in order.

    A `BulkReader` takes the step lines that fit a known template. Of the rest, only the lines that
    hold one of the catalog's needles, or that continue a record, go to the `LineParser`, less
    those that `IdleLines` knows, those that `RepeatedErrors` counts, and the frames that
    `Redraws` takes.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.job_config: StatedConfig = {}  # the settings and versions stated so far
        # The line of each change to them, and what they were before it.
        self._config_changes: deque[tuple[int, StatedConfig]] = deque(maxlen=_MAX_CONFIG_CHANGES)
        self.printed_settings = PrintedSettings()
        self._catalog = catalog
        self._line_parser = LineParser()
        self._container_decoder = ContainerLogDecoder(MAX_LINE_BYTES)
        self._bulk_reader: BulkReader | None = None
        self._redraws = Redraws()
        self._idle_lines = IdleLines()
        self._repeats = RepeatedErrors()
        self._unfinished = b""
        self._lines_read = 0
        self._redrawn = False
        self._last_step_text = ""
        self._block_bytes = _FIRST_BLOCK_BYTES

    @property
    def formats(self) -> Sequence[Format]:
        return list(self._line_parser.formats.values())

    def job_config_at(self, line: int) -> StatedConfig:
        later = (before for number, before in self._config_changes if number > line)
        return dict(next(later, self.job_config))

    def begin_new_file(self) -> None:
        """Lines are numbered anew. Half a line may still find its other half."""
        self._repeats.forget()
        self._config_changes.clear()
        self._lines_read = 0

    def feed(self, data: bytes) -> Iterator[Parsed]:
        if b"\0" in data:  # a network file system shows NULs where a write has not yet landed
            data = data.replace(b"\0", b"")
        position = 0
        while position < len(data):
            piece = data[position : position + self._block_bytes]
            position += len(piece)
            end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
            if end:
                much_follows = len(data) - position > _FIRST_BLOCK_BYTES
                yield self._read_block(self._unfinished + piece[:end], much_follows)
                self._unfinished = b""
            self._unfinished += piece[end:]
            if len(self._unfinished) > MAX_LINE_BYTES:  # the mark spoils a number that is cut
                self._unfinished = self._unfinished[:MAX_LINE_BYTES] + b"_"
            least = _FIRST_BULK_BYTES if self._bulk_reader else 0
            self._block_bytes = min(max(2 * self._block_bytes, least), _BLOCK_BYTES)

    def peek(self) -> Parsed:
        """What the unfinished last line holds if it is visibly complete. Nothing is consumed."""
        block = b"\n" + clean_lines(
            copy.deepcopy(self._container_decoder).unwrap(self._unfinished + b"\n")
        )
        wanted = self._line_parser.wants_next_line or self._catalog.reads_every_line
        if not self._unfinished or not (wanted or self._catalog.find_needles(block)):
            return Parsed()
        trial = copy.deepcopy(self._line_parser)
        records = list(self._read_lines(trial, block, unfinished=True))
        self._line_parser.formats.update(trial.formats)
        return _parsed(records)

    def _read_block(self, lines: bytes, much_follows: bool) -> Parsed:
        block = b"\n" + clean_lines(self._container_decoder.unwrap(lines))
        self.printed_settings.add(block)
        if (known := self._bulk_reader) and not known.reader.allows_bulk(known.sample):
            self._bulk_reader = None
        bulk_reader = None if self._line_parser.wants_next_line else self._bulk_reader
        bulk = bulk_reader.read_block(block) if bulk_reader else None
        others = bulk.others if bulk else block
        bulk_steps = len(bulk.texts) if bulk else 0
        parsed = _parsed(self._read_lines(self._line_parser, others, bulk))
        slow_steps = sum(map(len, parsed.rows.values()))
        if bulk:
            parsed = self._with_bulk_rows(parsed, bulk)
        is_first = much_follows and not self._bulk_reader
        if slow_steps >= (1 if is_first else max(_MIN_STEPS_FOR_TEMPLATE, bulk_steps)):
            bulk_sample = self._line_parser.bulk_sample
            self._bulk_reader = BulkReader.learn(*bulk_sample) if bulk_sample else None
        other_lines = bulk.other_lines if bulk else others.count(b"\n") - 1
        self._lines_read += other_lines + bulk_steps
        self._redrawn = lines.endswith(b"\r")
        return parsed

    def _with_bulk_rows(self, parsed: Parsed, bulk: BulkResult) -> Parsed:
        numbers = self._lines_read + bulk.others_before + np.arange(1, len(bulk.texts) + 1)
        for text in bulk.texts[-2:]:
            self._line_parser.remember(
                bulk.bulk_reader.sample.rule, split_writers(text.decode(), 0)[0]
            )
        by_writer = dict(parsed.rows)
        for writer, matched in bulk.writers.items():
            own = matched[bulk.table.steps[matched] != NO_STEP]
            if not len(own):
                continue
            rows = Rows(bulk.table, numbers, bulk.texts)
            if len(own) < len(rows):
                texts = [bulk.texts[row] for row in own.tolist()]
                rows = Rows(bulk.table.rows(own), numbers[own], texts)
            by_writer[writer] = (
                interleave_rows(rows, by_writer[writer]) if writer in by_writer else rows
            )
        return Parsed(by_writer, parsed.events)

    def _read_lines(
        self,
        line_parser: LineParser,
        block: bytes,
        bulk: BulkResult | None = None,
        unfinished: bool = False,
    ) -> Iterator[Record | FrameRows]:
        """`bulk` holds the lines that were taken out of the block."""
        lines = LineFinder(self._catalog, block)
        newlines = counted = 0
        continues = line_parser.wants_next_line
        while found := lines.next(take_any=continues):
            start, end, needles = found
            text = block[start : min(end, start + MAX_LINE_BYTES)]
            if not continues and self._idle_lines.holds(text, needles):
                continue
            newlines += block.count(b"\n", counted, start)
            counted = start
            if bulk and (passed := list(bulk.pass_rows(newlines))):
                yield from self._release_repeats()
                yield from passed
            number = self._lines_read + newlines + (bulk.passed if bulk else 0)
            redrawn = self._redrawn if start == 1 else block[start - 1] == ord("\r")
            candidates = self._catalog.candidates(needles)
            if not (redrawn or unfinished) and self._repeats.hold(text, number, candidates):
                continue
            yield from self._release_repeats()
            *torn_parts, last = split_writers(text.decode(errors="replace"), number, redrawn)
            *glued_parts, last = split_glued_lines(last, self._last_step_text)
            yield from _read_torn(line_parser, torn_parts + glued_parts, candidates)
            too_long = end - start > MAX_LINE_BYTES
            # The lines that a `BulkReader` took out may have stood between a bar's records.
            before = None if bulk else line_parser.sole_match
            records = line_parser.read(last, candidates, torn=too_long, unfinished=unfinished)
            yield from records
            continues = line_parser.wants_next_line
            if unfinished:
                continue
            self._note(last, records, () if too_long else candidates.job_config)
            if continues or torn_parts or glued_parts or too_long:
                self._repeats.forget()
                continue
            self._repeats.note(last, candidates, records)
            if not records and line_parser.was_idle(last, candidates):
                self._idle_lines.add(text, needles)
            if redrawn and self._redraws.is_due():
                position, more = self._read_redraws(block, start, end, last, records, before)
                lines.go_to(position)
                yield from more
        yield from self._release_repeats()
        yield from bulk.pass_rows(bulk.other_lines + 1) if bulk else ()

    def _release_repeats(self) -> list[Repeats]:
        return self._repeats.release(self._read_repeat)

    def _read_repeat(self, raw: str, number: int, candidates: Candidates) -> list[Record]:
        self._redraws.note_error()
        return self._line_parser.read(split_writers(raw, number)[0], candidates)

    def _note(self, line: Line, records: list[Record], rules: Sequence[ConfigRule]) -> None:
        for rule in rules:
            before = dict(self.job_config)
            rule.read(line.text, self.job_config)
            if before != self.job_config:
                self._config_changes.append((line.number, before))
        for record in records:
            if isinstance(record, Step) and record.values:
                self.printed_settings.end_before(line.raw)
            if isinstance(record, Step) and "loss" in record.values:
                self._last_step_text = line.text
            elif isinstance(record, Error):
                self._redraws.note_error()

    def _read_redraws(
        self,
        block: bytes,
        start: int,
        end: int,
        frame: Line,
        records: list[Record],
        before: tuple[LineMatch, FormatReader] | None,
    ) -> tuple[int, list[Record | FrameRows]]:
        """Take a shortcut through the frames that follow this one. `before` is the last line's."""
        if before and _is_placed_by(frame, records, *before):
            position, rows = self._redraws.read_wiped_records(block, start, end, *before)
            if rows:
                return position, rows
        if not any(isinstance(each, Step) and each.line.raw == frame.raw for each in records):
            position = self._redraws.skip_bare_frames(block, start, end)
            if position > end:
                return position, []
        if self._line_parser.sole_match:
            matched, reader = self._line_parser.sole_match
            if reader.allows_frames(matched):
                return self._redraws.read_frames(block, end, matched, reader)
        return end, []


def _is_placed_by(
    frame: Line, records: list[Record], matched: LineMatch, reader: FormatReader
) -> bool:
    """Whether the record on the line above got its step from this frame, as the next ones may."""
    return (
        matched.line.number == frame.number - 1
        and any(isinstance(each, Step) and each.line is matched.line for each in records)
        and reader.allows_wiped_records(matched)
    )


def _read_torn(line_parser: LineParser, parts: list[Line], candidates: Candidates) -> list[Record]:
    return [record for part in parts for record in line_parser.read(part, candidates, torn=True)]


def _parsed(records: Iterable[Record | FrameRows]) -> Parsed:
    parts: defaultdict[Writer, list[Rows]] = defaultdict(list)
    steps: list[Step] = []
    events: list[Event] = []

    def close_steps() -> None:
        for writer, rows in rows_by_writer(steps).items():
            parts[writer].append(rows)
        steps.clear()

    for record in records:
        if isinstance(record, Step):
            steps.append(record)
        elif isinstance(record, FrameRows):
            close_steps()
            parts[record.writer].append(record.rows)
        else:
            events.append(record)
    close_steps()
    return Parsed({writer: interleave_rows(*rows) for writer, rows in parts.items()}, events)

"""The slow path: read one line at a time, with every format and signature."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from runwatch.logs.catalog import Candidates, reader_for
from runwatch.logs.format import Format, LineRule
from runwatch.logs.format_reader import FormatReader
from runwatch.logs.freeform.match import FREEFORM, FreeformMatch, record_starts
from runwatch.logs.line_match import LineMatch
from runwatch.logs.partial_lines import drop_cut_field, is_whole
from runwatch.logs.tracebacks import OPENING, TracebackParser, concerns_no_error
from runwatch.model.records import Line, RankFigures, Record, RunConstants, Step

_MAX_RECORDS_PER_LINE = 256
_WITH_FIGURES = (Step, RankFigures, RunConstants)
_wants_next_line = attrgetter("wants_next_line")


class _Head(NamedTuple):
    """The start of a record in a line, and the rule that matched it."""

    match: re.Match[str]
    format: Format
    rule: LineRule


class LineParser:
    """Turns one line into records, and holds what a log's earlier lines mean for later ones.

    `read` tries the specific formats, then the fallback, then `--pattern`, then the error
    signatures. While `wants_next_line` is set, it must also be given the lines that hold no needle.
    """

    def __init__(self) -> None:
        self.formats: dict[str, Format] = {}  # those that gave figures, by name
        # The last step line that is fit to be the sample for bulk reading.
        self.bulk_sample: tuple[LineMatch, FormatReader] | None = None
        # The last line's record, if it held nothing else.
        self.sole_match: tuple[LineMatch, FormatReader] | None = None
        self._heeded = False  # the last line meant something to a reader
        self._readers: dict[Format, FormatReader] = {}
        self._recent: defaultdict[LineRule, deque[LineMatch | Line]] = defaultdict(
            partial(deque, maxlen=2)
        )
        self._tracebacks = TracebackParser()
        self._has_own_format = False

    @property
    def wants_next_line(self) -> bool:
        return bool(self._tracebacks) or any(map(_wants_next_line, self._readers.values()))

    def read(
        self, line: Line, candidates: Candidates, *, torn: bool = False, unfinished: bool = False
    ) -> list[Record]:
        """A `torn` line will never be completed; an `unfinished` one may yet be."""
        read_records = partial(self._read_records, line, torn=torn, unfinished=unfinished)
        self.sole_match, self._heeded = None, False
        heads = _find_heads(line.text, candidates.own)
        added = _find_heads(line.text, candidates.additive)
        if added and (marks := {head.rule.kind for head in heads} & {"checkpoint", "finish"}):
            added = [head for head in added if head.rule.kind not in marks]  # its format knows best
        records = read_records(heads, nothing_else=not (added or candidates.errors))
        if not heads and not torn:
            for reader in list(filter(_wants_next_line, self._readers.values())):
                records += self._track_format(reader.format, reader.read_next(line))
        has_format = self._has_own_format or any("loss" in h.match.re.groupindex for h in added)
        if not has_format and _leaves_figures_unread(heads, records):
            # A line that a format sets aside may still tell the fallback which epoch it is.
            set_aside = any(head.rule.kind == "other" for head in heads)
            found = read_records(
                _find_heads(line.text, candidates.fallback),
                nothing_else=not (records or set_aside or added or candidates.errors),
            )
            if not set_aside:
                records += found
        if added:
            self.sole_match = None
            records += read_records(added, nothing_else=not (records or candidates.errors))
        # A bar's last frame has no line end, so a traceback may begin right behind it.
        is_step = any(isinstance(each, Step) for each in records)
        may_be_error = candidates.errors or not is_step or OPENING in line.text
        if not may_be_error:
            self._tracebacks.pass_step(line)
        elif error := self._tracebacks.read(line, candidates.errors):
            records.append(error)
        return records

    def was_idle(self, line: Line, candidates: Candidates) -> bool:
        """Whether the line just read says nothing, wherever it stands and whatever its digits."""
        return (
            not (self._heeded or candidates.tell_digits_apart)
            and concerns_no_error(line.text, candidates.errors)
            and not any(rule.pattern.search(line.text) for rule in candidates.job_config)
        )

    def remember(self, rule: LineRule, line: Line) -> None:
        """Take note of a line that was read in bulk, as a sample of a whole record."""
        self._recent[rule].append(line)

    def _recent_matches(self, rule: LineRule) -> list[LineMatch]:
        """Lines from bulk reading are taken apart only now, since that is seldom needed."""
        matches = []
        for each in self._recent[rule]:
            if isinstance(each, LineMatch):
                matches.append(each)
            elif match := rule.head.search(each.text):
                matches.append(_line_match(rule, each, match, len(each.text)))
        return matches

    def _read_records(
        self,
        line: Line,
        heads: list[_Head],
        *,
        nothing_else: bool,
        torn: bool,
        unfinished: bool,
    ) -> list[Record]:
        """`nothing_else` says that the line holds nothing besides these records."""
        records: list[Record] = []
        for index, head in enumerate(heads, 1):
            followed = index < len(heads)
            end = heads[index].match.start() if followed else len(line.text)
            matched = _line_match(head.rule, line, head.match, end)
            if (followed or torn or unfinished) and not is_whole(
                matched, self._recent_matches(head.rule)
            ):
                if unfinished and not followed:
                    break
                drop_cut_field(matched)
            alone = nothing_else and len(heads) == 1 and not torn
            records += self._read_match(head.format, matched, alone=alone)
        return records

    def _read_match(self, format: Format, matched: LineMatch, *, alone: bool) -> list[Record]:
        reader = self._readers.get(format)
        if reader is None:
            reader = self._readers[format] = reader_for(format)
        records = self._track_format(format, reader.read(matched))
        if matched.whole and (records or not format.fallback):
            self._recent[matched.rule].append(matched)
        self._heeded |= not reader.ignores(matched)
        self.sole_match = (matched, reader) if alone else None
        numbered = records and isinstance(records[-1], Step) and records[-1].step is not None
        is_step_line = alone and numbered and matched.rule.kind == "step"
        if is_step_line and not matched.line.redrawn and reader.allows_bulk(matched):
            self.bulk_sample = (matched, reader)
        return records

    def _track_format(self, format: Format, records: Iterator[Record]) -> list[Record]:
        collected = list(records)
        for record in collected:
            if isinstance(record, _WITH_FIGURES):
                self.formats[format.name] = format
                is_training = "loss" in record.values or "reward" in record.values
                self._has_own_format |= is_training and not format.fallback
        return collected


def _line_match(rule: LineRule, line: Line, match: re.Match[str], end: int) -> LineMatch:
    return (FreeformMatch if rule.name == FREEFORM else LineMatch).read(rule, line, match, end)


def _find_heads(text: str, rules: Iterable[tuple[Format, LineRule]]) -> list[_Head]:
    """Where records begin. Of two rules that match the same text, the earlier listed wins."""
    heads: list[_Head] = []
    for format, rule in rules:
        for match in _matches(rule, text):
            if len(heads) == _MAX_RECORDS_PER_LINE:
                break
            start, end = match.span()
            if not heads or all(end <= h.match.start() or h.match.end() <= start for h in heads):
                heads.append(_Head(match, format, rule))
    return sorted(heads, key=lambda head: head.match.start()) if len(heads) > 1 else heads


def _matches(rule: LineRule, text: str) -> Iterator[re.Match[str]]:
    if rule.name == FREEFORM:
        return filter(None, (rule.head.match(text, start) for start in record_starts(text)))
    return rule.head.finditer(text)


def _leaves_figures_unread(heads: list[_Head], records: list[Record]) -> bool:
    """A format that only follows a progress bar leaves its postfix to the fallback."""
    unread = all(head.rule.kind in ("progress", "other") for head in heads)
    return unread and not any(isinstance(record, Step) for record in records)

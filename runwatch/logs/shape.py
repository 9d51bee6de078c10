"""The fast path: once one step line is understood, read all lines of its shape in bulk.

A shape is that line as a regular expression with a group for each number. Lines that differ in
any other way do not match it and are read one by one, so the result is the same either way.
"""

import re
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from runwatch.logs.fields import Field, Meaning
from runwatch.logs.format import COUNTERS, IGNORED
from runwatch.logs.hit import Hit
from runwatch.logs.reader import Reader
from runwatch.model.steps import Column, Floats, Ints, StepTable

_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_ISO_STAMP = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?P<fraction>[.,]\d+)?")
_STAMP_LENGTH = len("2026-01-01 00:00:00")
_FREE_DIGITS = re.compile(r"(?<![\w/.-])\d+(?=:\d)|(?<=\d:)\d+")  # a time left, such as 1:02:03


@dataclass(frozen=True, slots=True)
class Sieved:
    """A block, parted into the lines of one shape and the rest."""

    table: StepTable
    texts: list[bytes]
    others_before: Ints  # for each row, how many other lines precede it
    others: bytes


@dataclass(frozen=True, slots=True)
class Shape:
    model: Hit
    reader: Reader
    pattern: re.Pattern[bytes]
    groups: tuple[Field | str, ...]  # a field, "stamp" or "fraction" for each group after the line

    @classmethod
    def learn(cls, hit: Hit, reader: Reader) -> "Shape | None":
        """None when the line has something that only the careful path handles."""
        raw = hit.line.raw
        shift = len(raw) - len(hit.line.text)
        holes: list[tuple[int, int, str, Field | str | None]] = []
        for field in hit.fields:
            start, end = (edge + shift for edge in field.span)
            meaning = hit.meaning(field)
            name = meaning.metric if meaning else field.name
            if not _PLAIN_NUMBER.fullmatch(raw, start, end) or name in COUNTERS[2:]:
                return None
            if name == IGNORED:
                holes.append((start, end, r"[-+.\deE]+", None))
            elif name != "total":  # it stays literal, so that a new total is noticed
                holes.append((start, end, r"(\d+)" if name == "step" else r"([-+.\deE]+)", field))
        if hit.stamp:
            start, end = hit.stamp.span
            stamp = _ISO_STAMP.fullmatch(raw, start, end)
            if not stamp:
                return None
            holes.append((start, start + _STAMP_LENGTH, r"([-\d]{10}[ T][:\d]{8})", "stamp"))
            if stamp["fraction"]:
                holes.append((start + _STAMP_LENGTH + 1, end, r"(\d+)", "fraction"))
        holes.sort(key=lambda hole: hole[0])
        pattern, position = "", 0
        for start, end, group, _ in holes:
            if start < position:
                return None
            pattern += _literal(raw[position:start]) + group
            position = end
        pattern = rf"\n({pattern}{_literal(raw[position:])})\r?(?=\n)"
        groups = tuple(content for *_, content in holes if content)
        return cls(hit, reader, re.compile(pattern.encode()), groups)

    def sieve(self, block: bytes) -> Sieved | None:
        """`block` starts with a newline. None when no line matches, or a number is malformed."""
        parts = self.pattern.split(block)
        stride = len(self.groups) + 2
        if len(parts) == 1:
            return None
        try:
            table = self._table([parts[index::stride] for index in range(2, stride)])
        except ValueError:
            return None
        others = parts[::stride]
        newlines = np.fromiter(map(bytes.count, others, repeat(b"\n")), np.int64, len(others))
        return Sieved(table, parts[1::stride], newlines[:-1].cumsum(), b"".join(others))

    def _table(self, captured: list[list[bytes]]) -> StepTable:
        count = len(captured[0])
        times = np.full(count, np.nan)
        values: dict[str, Floats] = {}
        for content, texts in zip(self.groups, captured, strict=True):
            if isinstance(content, Field):
                meaning = self.model.meaning(content)
                name = meaning.metric if meaning else content.name
                values.setdefault(name, _converted(_floats(texts), meaning, content.unit))
            elif content == "stamp":
                times = np.array(texts).astype("datetime64[s]").astype(np.float64)
            else:
                times += _floats([b"." + text for text in texts])
        steps = values.pop("step")
        if steps.max() >= 1e15:
            raise ValueError("not a step")
        self.reader.adjust(values)
        present = np.ones(count, np.bool_)
        columns = {name: Column(column, present) for name, column in values.items()}
        return StepTable(steps.astype(np.int64), times, columns)


def _literal(text: str) -> str:
    """Padding and times left may change from line to line; all else must stay as it is."""
    pieces = (
        r"\d+".join(map(re.escape, _FREE_DIGITS.split(word))) for word in re.split(" +", text)
    )
    return " +".join(pieces)


def _floats(texts: list[bytes]) -> Floats:
    if texts[0] == texts[-1] and texts.count(texts[0]) == len(texts):  # many fields never change
        return np.full(len(texts), float(texts[0]))
    return np.fromiter(map(float, texts), np.float64, len(texts))


def _converted(numbers: Floats, meaning: Meaning | None, unit: str | None) -> Floats:
    if meaning is None:
        return numbers
    lowest, nearest_zero = float(numbers.min()), float(np.abs(numbers).min())
    if meaning.is_placeholder(lowest) or meaning.is_placeholder(nearest_zero):
        raise ValueError("a placeholder")
    return meaning.convert(numbers, unit)

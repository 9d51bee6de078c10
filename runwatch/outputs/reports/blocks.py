"""The parts of a report, before they are set as text or Markdown. Their strings are plain text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from runwatch.model.findings import Severity
from runwatch.model.units import UNKNOWN


@dataclass(frozen=True, slots=True)
class Heading:
    level: int
    text: str


@dataclass(frozen=True, slots=True)
class VerdictBlock:
    """A verdict and the lines that belong with it."""

    severity: Severity | None
    text: str
    details: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Lines:
    lines: Sequence[str]


@dataclass(frozen=True, slots=True)
class FindingBlock:
    """A finding, or a group of stacks."""

    severity: Severity | None
    title: str
    summary: str = ""
    evidence: Sequence[str] = ()
    symptoms: Sequence[str] = ()
    advice: str = ""


@dataclass(frozen=True, slots=True)
class Table:
    """Each row maps headings to cells. A column in which nothing is known is left out."""

    rows: Sequence[Mapping[str, str]]
    numeric: frozenset[str] = frozenset()

    @property
    def headings(self) -> list[str]:
        return [
            heading
            for heading in self.rows[0]
            if any(row[heading].strip() not in ("", UNKNOWN) for row in self.rows)
        ]


@dataclass(frozen=True, slots=True)
class Drawing:
    """Lines that need equal cells."""

    lines: Sequence[str]


@dataclass(frozen=True, slots=True)
class Fold:
    """Markdown folds away what follows, up to the next fold or the next run."""

    title: str  # fixed words, never a log's


Block = Fold | Heading | VerdictBlock | Lines | FindingBlock | Table | Drawing


def aligned(rows: Sequence[Sequence[str]], right: Sequence[bool]) -> list[list[str]]:
    """The rows, with each cell padded to its column's width on a terminal."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return [list(map(_padded, row, widths, right)) for row in rows]


def limit_lines(limit: int, lines: Iterable[str]) -> list[str]:
    kept = list(lines)
    return kept if len(kept) <= limit else [*kept[: limit - 1], omitted_note(len(kept) - limit + 1)]


def omitted_note(count: int) -> str:
    return f"and {count:,} more; --format json has them all"


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _padded(cell: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return padding + cell if right else cell + padding

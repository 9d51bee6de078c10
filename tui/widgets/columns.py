"""A table's columns, what they sort by, and which of them fit a given width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from textual.content import Content

Row = TypeVar("Row")
Measure = TypeVar("Measure")

GAP = 2
LAST_ESSENTIAL_PRIORITY = 12


@dataclass(frozen=True)
class Sort(Generic[Measure]):
    name: str
    measure: Measure
    falling: bool = True  # whichever end is more often looked for comes first


@dataclass(frozen=True)
class Column(Generic[Row, Measure]):
    heading: str
    width: int
    cell: Callable[[Row, int], Content]
    priority: int  # 0 is always shown; the highest number is dropped first
    sort: Sort[Measure] | None = None
    right: bool = True
    grows_to: int = 0
    drawn: bool = False  # a picture, of no use as text

    def fit(self, text: Content) -> Content:
        if self.right:
            return text.right(self.width, ellipsis=True)
        return text.truncate(self.width, ellipsis=True, pad=True)


def fit_columns(columns: Sequence[Column[Row, Measure]], width: int) -> list[Column[Row, Measure]]:
    """Take columns by priority while they fit, then give what is left to those that grow."""
    taken: list[Column[Row, Measure]] = []
    for column in sorted(columns, key=lambda column: column.priority):
        # A luxury must leave the others some room to grow.
        room = width * 0.8 if column.priority > LAST_ESSENTIAL_PRIORITY else width
        if not column.priority or _width([*taken, column]) <= room:
            taken.append(column)
    kept = [column for column in columns if column in taken]
    wanted = sum(max(column.grows_to - column.width, 0) for column in kept)
    share = min(max(width - _width(kept), 0) / max(wanted, 1), 1)
    return [
        replace(column, width=column.width + int(max(column.grows_to - column.width, 0) * share))
        for column in kept
    ]


def _width(columns: Sequence[Column[Row, Measure]]) -> int:
    return sum(column.width + GAP for column in columns) - GAP

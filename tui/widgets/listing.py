"""Which rows a table lists, and in what order."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic

import numpy as np

from runwatch.model.steps import Ints, Mask
from runwatch.model.units import counted
from runwatch.tui.widgets.columns import Measure, Row, Sort

_HOLD_S = 10  # figures jitter, and rows that change places at every reading cannot be read


class Listing(Generic[Row, Measure]):
    """A subclass holds the rows, and sets `identities`, `in_trouble` and `now` when they change.

    An index is a row's place among all of them; a position is its place in the table.
    """

    NOUN: ClassVar[str]

    def __init__(self, sort: Sort[Measure]) -> None:
        self.sort = self.default_sort = sort
        self.wanted = ""
        self.only_trouble = False
        self.identities: Sequence[Hashable] = ()
        self.in_trouble: Mask = np.empty(0, bool)
        self.now = 0.0
        self.order: Ints = np.empty(0, np.int64)  # the indices of all rows
        self.rows = self.order  # of those that pass the filter
        self._held_at = -np.inf

    def __len__(self) -> int:
        return len(self.rows)

    def row(self, index: int) -> Row:
        raise NotImplementedError

    def ordered(self, sort: Sort[Measure]) -> Ints:
        raise NotImplementedError

    def matching(self, wanted: str) -> Mask:
        raise NotImplementedError

    @property
    def is_held(self) -> bool:
        return 0 <= self.now - self._held_at < _HOLD_S

    def hold(self) -> None:
        """Keep the order for a while from now."""
        self._held_at = self.now

    def sort_by(self, sort: Sort[Measure]) -> None:
        self.sort = sort
        self.order = self.ordered(sort)
        self.hold()
        self.select()

    def narrow(self, wanted: str, only_trouble: bool) -> None:
        self.wanted, self.only_trouble = wanted.strip(), only_trouble
        self.sort_by(self.sort)

    def identity_at(self, position: int) -> Hashable:
        return self.identities[self.rows[position]] if position < len(self) else None

    def position_of(self, wanted: Hashable) -> int | None:
        if wanted not in self.identities:
            return None
        found = np.flatnonzero(self.rows == self.identities.index(wanted))
        return int(found[0]) if len(found) else None

    def next_in_trouble(self, position: int, direction: int) -> int | None:
        """It goes round from one end to the other."""
        found = np.flatnonzero(self.in_trouble[self.rows])
        if not len(found):
            return None
        return int(found[(((found - position) * direction - 1) % len(self)).argmin()])

    @property
    def whole_title(self) -> str:
        return f"{self.NOUN}s"

    @property
    def title(self) -> str:
        limits = ["in trouble"] * self.only_trouble + [f"match {self.wanted}"] * bool(self.wanted)
        title = self.whole_title
        if limits:
            title = f"{len(self):,} of {counted(len(self.order), self.NOUN)} {', '.join(limits)}"
        return (
            title if self.sort.name == self.default_sort.name else f"{title} · by {self.sort.name}"
        )

    def select(self) -> None:
        mask = self.matching(self.wanted)
        if self.only_trouble:
            mask &= self.in_trouble
        self.rows = self.order[mask[self.order]]

"""A table of runs: which it lists, and in what order."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from textual.binding import Binding, BindingType
from textual.message import Message

from runwatch.model.snapshot import UNDERWAY, Snapshot
from runwatch.model.steps import Ints, Mask
from runwatch.outputs.reports.run_list import RunRow, run_total
from runwatch.tui.run_rows import resumed_ids
from runwatch.tui.views.home.run_columns import TROUBLE, Measure, RunColumn
from runwatch.tui.widgets.columns import Sort
from runwatch.tui.widgets.listing import Listing
from runwatch.tui.widgets.table import Table


class RunOrder(Listing[RunRow, Measure]):
    NOUN = "run"

    def __init__(self) -> None:
        super().__init__(TROUBLE)
        self.runs: Sequence[RunRow] = ()
        self.resumed: Container[str] = ()
        self._loading = True

    def follow(self, runs: Sequence[RunRow], snapshot: Snapshot) -> None:
        """While the order is held, new runs join at the end."""
        places = {self.identities[index]: place for place, index in enumerate(self.order.tolist())}
        just_loaded, self._loading = self._loading and not snapshot.loading, snapshot.loading
        self.runs, self.resumed, self.now = runs, resumed_ids(snapshot), snapshot.taken_at
        self.identities = [row.run.id for row in runs]
        self.in_trouble = np.array(
            [row.in_trouble and row.run.id not in self.resumed for row in runs], bool
        )
        if self.is_held and not just_loaded:
            held = [places.get(run_id, len(places)) for run_id in self.identities]
            self.order = np.argsort(held, kind="stable")
        else:
            self.order = self.ordered(self.sort)
            if self.sort != TROUBLE:  # trouble does not jitter, and must not wait
                self.hold()
        self.select()

    def row(self, index: int) -> RunRow:
        return self.runs[index]

    def ordered(self, sort: Sort[Measure]) -> Ints:
        """Runs that lack the figure come last."""
        measure = self._need_of_attention if sort.name == TROUBLE.name else sort.measure
        known, unknown = [], []
        for index, row in enumerate(self.runs):
            value = measure(row)
            if value is None or value != value:
                unknown.append(index)
            else:
                known.append(((isinstance(value, str), value), index))
        known.sort(key=lambda pair: pair[0], reverse=sort.falling)
        return np.array([index for _, index in known] + unknown, np.int64)

    def matching(self, wanted: str) -> Mask:
        """A run matches if it has every word."""
        words = wanted.lower().split()
        if not words:
            return np.ones(len(self.runs), bool)
        texts = map(_searched_text, self.runs)
        return np.array([all(word in text for word in words) for text in texts], bool)

    @property
    def whole_title(self) -> str:
        return run_total([self.runs[index] for index in self.order.tolist()])

    def _need_of_attention(self, row: RunRow) -> str:
        """Live runs go by name, which holds still; the others stay newest first."""
        if row.run.id in self.resumed:
            return "9"
        return f"{row.urgency}{row.name if row.run.state in UNDERWAY else ''}"


def _searched_text(row: RunRow) -> str:
    run = row.run
    hosts = {rank.host or "" for rank in run.ranks}
    parts = (row.name, run.id, run.user or "", run.script or "", row.state, row.finding, *hosts)
    return " ".join(parts).lower()


class RunTable(Table[RunRow, Measure]):
    listing: RunOrder

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "open", tooltip="Open the run under the cursor"),
        Binding("n", "trouble(1)", "Next run in trouble", show=False),
        Binding("N", "trouble(-1)", "Previous run in trouble", show=False),
    ]

    class Opened(Message):
        def __init__(self, run_id: str) -> None:
            super().__init__()
            self.run_id = run_id

    class Moved(Message):
        """Another run may be under the cursor."""

    def __init__(self) -> None:
        super().__init__(RunOrder(), ())
        self._was_loading = True

    @property
    def selected(self) -> RunRow | None:
        return self.listing.runs[self.listing.rows[self.cursor]] if self.listing else None

    @property
    def listed(self) -> list[RunRow]:
        return [self.listing.runs[index] for index in self.listing.rows.tolist()]

    def show(
        self, rows: Sequence[RunRow], columns: Sequence[RunColumn], snapshot: Snapshot
    ) -> None:
        # The run that happened to be read first is nobody's choice.
        stays_on_top = self._was_loading and self.cursor == 0
        kept = None if stays_on_top else self.listing.identity_at(self.cursor)
        self._was_loading = snapshot.loading
        self.listing.follow(rows, snapshot)
        self.update([self._steady(column) for column in columns], kept)

    def move_to(self, index: int) -> None:
        super().move_to(index)
        self.post_message(self.Moved())

    def action_open(self) -> None:
        if self.selected:
            self.post_message(self.Opened(self.selected.run.id))

    def is_dim(self, row: RunRow) -> bool:
        return row.run.id in self.listing.resumed

    def _steady(self, column: RunColumn) -> RunColumn:
        """A column does not shrink again, or the table would shift as its figures change."""
        widths = (earlier.width for earlier in self._available if earlier.heading == column.heading)
        return replace(column, width=max(column.width, next(widths, 0)))

"""A step table that grows. Earlier views of it stay valid, so snapshots need no copy."""

import copy
from functools import lru_cache

import numpy as np

from runwatch.logs.rows import MAX_METRICS
from runwatch.model.steps import METRICS, Ints, MetricColumn, StepTable
from runwatch.model.text import sanitize

LINE = "#line"  # a hidden column: where in the log each step stands; 0 in a file now gone
_FIRST_CAPACITY = 64
_sanitize_name = lru_cache(4 * MAX_METRICS)(sanitize)


class GrowingTable:
    def __init__(self) -> None:
        self.revision = 0  # rises when rows are inserted or removed anywhere but at the end
        self.overflowed = False  # a metric was left out; a standard one never is
        self._length = 0
        self._store = _blank(0)

    def __len__(self) -> int:
        return self._length

    @property
    def steps(self) -> Ints:
        return self._store.steps[: self._length]

    def view(self) -> StepTable:
        view = self._store.rows(slice(self._length))
        for column in view.columns.values():
            column.values.flags.writeable = column.present.flags.writeable = False
        view.steps.flags.writeable = view.times.flags.writeable = False
        return view

    def copy(self) -> "GrowingTable":
        twin = copy.copy(self)
        twin._reallocate(slice(self._length), self._length)
        return twin

    def merge(self, new: StepTable, *, overwrite: bool = True) -> None:
        """Add rows whose steps do not go back. Of two values for one cell, the later wins."""
        if not len(new):
            return
        self._make_rows_for(new.steps)
        store = self._store
        rows = self.steps.searchsorted(new.steps)
        contiguous = bool((np.diff(rows) == 1).all())
        span = slice(rows[0], rows[-1] + 1)
        for name, column in new.columns.items():
            if not column.present.any() or not (own := self._column(_sanitize_name(name))):
                continue
            if contiguous and overwrite:  # the usual case, and several times faster
                np.copyto(own.values[span], column.values, where=column.present)
                own.present[span] |= column.present
                continue
            wanted = column.present if overwrite else column.present & ~own.present[rows]
            own.values[rows[wanted]] = column.values[wanted]
            own.present[rows[wanted]] = True
        # A step is dated by its training record, not by an evaluation that ended minutes later.
        dated = ~np.isnan(new.times)
        undated = dated & np.isnan(store.times[rows])
        store.times[rows[undated][::-1]] = new.times[undated][::-1]
        if overwrite and "loss" in new.columns:
            trained = dated & new.columns["loss"].present
            store.times[rows[trained]] = new.times[trained]

    def cut_from(self, step: int) -> StepTable:
        """Remove and return the rows from this step on."""
        kept = int(self.steps.searchsorted(step))
        removed = self.view().rows(np.arange(kept, self._length))
        self._reallocate(slice(kept), kept)
        self.revision += 1
        return removed

    def _make_rows_for(self, steps: Ints) -> None:
        steps = steps[np.append(True, steps[1:] != steps[:-1])]
        known = self.steps
        behind = int(steps.searchsorted(known[-1], "right")) if len(known) else 0
        if (known[known.searchsorted(steps[:behind])] != steps[:behind]).any():
            union = np.union1d(known, steps)
            self._reallocate(union.searchsorted(known), len(union))
            self._store.steps[: len(union)] = union
            self.revision += 1
            return
        start, stop = self._length, self._length + len(steps) - behind
        if stop > len(self._store):
            self._reallocate(slice(start), stop)
        self._store.steps[start:stop] = steps[behind:]
        self._length = stop

    def _reallocate(self, places: Ints | slice, length: int) -> None:
        """Move the first rows to these places in new arrays, leaving the old ones to old views."""
        old, moved = self._store, places if isinstance(places, slice) else slice(len(places))
        self._store = new = _blank(max(_FIRST_CAPACITY, 2 * length))
        self._length = length
        new.steps[places], new.times[places] = old.steps[moved], old.times[moved]
        for name, column in old.columns.items():
            if column.present[moved].any() and (own := self._column(name)):
                own.values[places], own.present[places] = (
                    column.values[moved],
                    column.present[moved],
                )

    def _column(self, name: str) -> MetricColumn | None:
        columns = self._store.columns
        if name not in columns:
            if len(columns) - (LINE in columns) >= MAX_METRICS and name not in (*METRICS, LINE):
                self.overflowed = True
                return None
            columns = {**columns, name: MetricColumn.blank(len(self._store))}
            self._store = StepTable(self._store.steps, self._store.times, columns)
        return columns[name]


def _blank(capacity: int) -> StepTable:
    return StepTable(np.zeros(capacity, np.int64), np.full(capacity, np.nan))

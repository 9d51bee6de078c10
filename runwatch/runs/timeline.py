"""One step table for a run, from the tracks of all its logs."""

from collections.abc import Sequence

import numpy as np

from runwatch.model.findings import Evidence
from runwatch.model.steps import StepTable
from runwatch.runs.pace import with_derived
from runwatch.runs.table import GrowingTable
from runwatch.runs.track import Track

_LATE_ROWS = 256  # how far back a late record, such as a buffered loss, is still picked up


class Timeline:
    """The fullest track leads; the others add what it lacks."""

    def __init__(self) -> None:
        self.current = StepTable()  # the present attempt and all that led to it
        self.whole = StepTable()  # with the steps that an earlier attempt took beyond it
        self.derived: frozenset[str] = frozenset()
        self.restarts: tuple[int, ...] = ()
        self.revision = 0  # rises when `current` changes anywhere but at its end
        self._tracks: list[Track] = []
        self._seen: object = None
        self._sources: list[tuple[Track, int]] = []
        self._merged = GrowingTable()
        self._merged_rows: dict[Track, int] = {}

    def update(self, tracks: Sequence[Track], batch_size: float | None) -> None:
        """`tracks` come in the order in which equally full ones are preferred."""
        seen = ([(track, track.changes) for track in tracks], batch_size)
        if seen == self._seen:
            return
        self._seen = seen
        self._tracks = _worth_merging([track for track in tracks if len(track.table)])
        sources = [(track, track.table.revision) for track in self._tracks]
        if sources != self._sources:
            self._sources, self._merged, self._merged_rows = sources, GrowingTable(), {}
            self.revision += 1
        lead = self._tracks[0] if self._tracks else None
        self.restarts = tuple(lead.restarts) if lead else ()
        self.current, self.derived = with_derived(self._merge(), self.restarts, batch_size)
        self.whole = self._with_abandoned(lead, batch_size) if lead else self.current

    def quote(self, step: int) -> Evidence | None:
        return next(filter(None, (track.quote(step) for track in self._tracks)), None)

    def _merge(self) -> StepTable:
        if len(self._tracks) == 1:
            return self._tracks[0].table.view()
        revision = self._merged.revision
        for track in self._tracks:
            start = max(0, self._merged_rows.get(track, 0) - _LATE_ROWS)
            news = track.table.view().rows(slice(start, None))
            self._merged.merge(news, overwrite=track is self._tracks[0])
            self._merged_rows[track] = len(track.table)
        self.revision += self._merged.revision != revision
        return self._merged.view()

    def _with_abandoned(self, lead: Track, batch_size: float | None) -> StepTable:
        abandoned = lead.abandoned.view()
        unrepeated = ~np.isin(abandoned.steps, self.current.steps)
        if not unrepeated.any():
            return self.current
        leftovers, _ = with_derived(abandoned, self.restarts, batch_size)
        whole = StepTable.joined([self.current, leftovers.rows(unrepeated)])
        return whole.rows(whole.steps.argsort(kind="stable"))


def _worth_merging(tracks: list[Track]) -> list[Track]:
    if len(tracks) < 2:
        return tracks
    views = [track.table.view() for track in tracks]
    fullness = [(int(v.columns["loss"].present.sum()) if "loss" in v.columns else 0) for v in views]
    if not any(fullness):
        fullness = list(map(len, views))
    # Ranks that print the same steps overtake each other; that must not change the lead.
    enough = max(1, 0.9 * max(fullness) - 2)
    lead = next(index for index, rows in enumerate(fullness) if rows >= enough)
    others = (t for t, view in zip(tracks, views, strict=True) if _adds_to(views[lead], view))
    return [tracks[lead], *others]


def _adds_to(lead: StepTable, other: StepTable) -> bool:
    if other.steps[0] < lead.steps[0] or other.columns.keys() - lead.columns.keys():
        return True
    slightly_ahead = 2 if "loss" in other.columns and len(other) > 2 else 0
    return bool(other.steps[-1 - slightly_ahead] > lead.steps[-1])

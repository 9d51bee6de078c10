"""One step table for a run, from the tracks of all its logs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from runwatch.model.findings import Evidence
from runwatch.model.steps import Ints, Mask, Series, StepTable
from runwatch.runs.step_time import with_derived
from runwatch.runs.step_track import StepTrack
from runwatch.runs.table import GrowingTable

_LATE_ROWS = 256  # how far back a late record, such as a buffered loss, is still picked up


class Timeline:
    """A run's steps as one table, merged from the tracks of all its logs.

    The track with the most losses leads, and the others add what it lacks. Call `update`, then read
    `current` or `whole`. Only rows that may have changed are merged again.
    """

    def __init__(self) -> None:
        self.current = StepTable()  # the present attempt and all that led to it
        self.whole = StepTable()  # with the steps that an earlier attempt took beyond it
        self.abandoned_loss = Series()  # of the steps that a restart went back on
        self.derived: frozenset[str] = frozenset()
        self.restarts: tuple[int, ...] = ()
        self.evaluations: tuple[int, ...] = ()  # the steps after which the log announced one
        self.revision = 0  # rises when `current` changes anywhere but at its end
        self._tracks: list[StepTrack] = []
        self._last_inputs: object = None
        self._sources: object = None
        self._resumed_at: dict[StepTrack, int] = {}
        self._undated: set[StepTrack] = set()
        self._merged = GrowingTable()
        self._merged_rows: dict[StepTrack, tuple[int, int]] = {}  # its changes and rows by then

    def update(
        self,
        tracks: Sequence[StepTrack],
        batch_size: float | None,
        metric_tracks: Sequence[StepTrack] = (),
        evaluations: tuple[int, ...] = (),
    ) -> None:
        """`tracks` come in the order in which equally full ones are preferred.

        `metric_tracks` are those of metric files. Any text log takes precedence over them.
        """
        inputs = (
            [(track, track.changes) for track in (*tracks, *metric_tracks)],
            batch_size,
            evaluations,
        )
        if inputs == self._last_inputs:
            return
        self._last_inputs, self.evaluations = inputs, evaluations
        text_tracks = _worth_merging([track for track in tracks if len(track.table)])
        metric_tracks = _latest_first([track for track in metric_tracks if len(track.table)])
        self._tracks, self._resumed_at = [*text_tracks, *metric_tracks], _resumes(metric_tracks)
        # A text log's clock is in an unknown zone, so no other clock may be mixed with it.
        has_clock = any(
            np.isfinite(track.table.view().times).any() for track in text_tracks if metric_tracks
        )
        self._undated = set(metric_tracks if has_clock else ())
        sources = ([(t, t.table.revision) for t in self._tracks], self._resumed_at, has_clock)
        if sources != self._sources:
            self._sources, self._merged, self._merged_rows = sources, GrowingTable(), {}
            self.revision += 1
        lead = self._tracks[0] if self._tracks else None
        self.restarts = tuple(lead.restarts) if lead else ()
        if not self.restarts:
            self.restarts = tuple(sorted(set(self._resumed_at.values())))
        self.current, self.derived = with_derived(
            self._merge(), self.restarts, batch_size, evaluations
        )
        self.whole = self._with_abandoned(lead, batch_size) if lead else self.current
        self.abandoned_loss = lead.abandoned.view().series("loss") if lead else Series()

    def evidence_for(self, step: int) -> Evidence | None:
        def has_loss(track: StepTrack) -> bool:
            row = int(track.table.steps.searchsorted(step))
            return step in track.table.view().rows(slice(row, row + 1)).series("loss").x

        tracks = sorted(self._tracks, key=lambda track: not has_loss(track))
        for track in tracks:
            if evidence := track.evidence_for(step):
                return evidence
        return None

    def _merge(self) -> StepTable:
        if len(self._tracks) == 1:
            return self._tracks[0].table.view()
        revision = self._merged.revision
        starts = []
        for track in self._tracks:
            changes, rows = self._merged_rows.get(track, (-1, 0))
            if changes != track.changes:
                starts.append(track.table.steps[max(0, rows - _LATE_ROWS)])
            self._merged_rows[track] = (track.changes, len(track.table))
        for track in reversed(self._tracks if starts else []):
            self._merged.merge(self._between(track, min(starts), self._resumed_at.get(track)))
        self.revision += self._merged.revision != revision
        return self._merged.view()

    def _between(self, track: StepTrack, first_step: int, end_step: int | None) -> StepTable:
        steps = track.table.steps
        end = None if end_step is None else steps.searchsorted(end_step)
        table = track.table.view().rows(slice(steps.searchsorted(first_step), end))
        if track in self._undated:
            return replace(table, times=np.full(len(table), np.nan))
        return table

    def _with_abandoned(self, lead: StepTrack, batch_size: float | None) -> StepTable:
        whole = self.current
        overtaken = (self._between(track, step, None) for track, step in self._resumed_at.items())
        for abandoned in (lead.abandoned.view(), *overtaken):
            if len(abandoned) and (unrepeated := _lacking(whole, abandoned.steps)).any():
                leftovers, _ = with_derived(abandoned, self.restarts, batch_size)
                whole = StepTable.joined([whole, leftovers.rows(unrepeated)])
                whole = whole.rows(whole.steps.argsort(kind="stable"))
        return whole


def _lacking(table: StepTable, steps: Ints) -> Mask:
    lacking: Mask = table.steps.searchsorted(steps) == table.steps.searchsorted(steps, "right")
    return lacking


def _latest_first(tracks: list[StepTrack]) -> list[StepTrack]:
    """Of metric files with a loss, the one that begins at the later step is the later attempt."""

    def order(track: StepTrack) -> tuple[int, str]:
        steps = track.table.view().series("loss").x
        return (int(steps[0]) if len(steps) else -1, track.log.path)

    return sorted(tracks, key=order, reverse=True)


def _resumes(tracks: list[StepTrack]) -> dict[StepTrack, int]:
    """For each file that a later one took over from, the step at which it did."""
    spans = []
    for track in tracks if len(tracks) > 1 else ():
        table = track.table.view()
        if (loss := table.columns.get("loss")) and (rows := np.flatnonzero(loss.present)).size:
            began, ended = table.times[rows[[0, -1]]]
            if began <= ended:
                spans.append((began, ended, int(table.steps[rows[0]]), track))
    spans.sort(key=lambda span: span[0])
    resumes = {}
    for (_, ended, _, track), (began, _, step, _) in pairwise(spans):
        if ended < began:
            resumes[track] = step
    return resumes


def _worth_merging(tracks: list[StepTrack]) -> list[StepTrack]:
    if len(tracks) < 2:
        return tracks
    views = [track.table.view() for track in tracks]
    sizes = [_loss_count(view) for view in views]
    if not any(sizes):
        sizes = list(map(len, views))
    # Ranks that print the same steps overtake each other; that must not change the lead.
    enough = max(1, 0.9 * max(sizes) - 2)
    lead = next(index for index, rows in enumerate(sizes) if rows >= enough)
    others = (t for t, view in zip(tracks, views, strict=True) if _adds_to(views[lead], view))
    return [tracks[lead], *others]


def _loss_count(table: StepTable) -> int:
    loss = table.columns.get("loss")
    return int(loss.present.sum()) if loss else 0


def _adds_to(lead: StepTable, other: StepTable) -> bool:
    if other.steps[0] < lead.steps[0] or other.columns.keys() - lead.columns.keys():
        return True
    slightly_ahead = 2 if "loss" in other.columns and len(other) > 2 else 0
    return bool(other.steps[-1 - slightly_ahead] > lead.steps[-1])

"""Which launch continues which. Where two answers fit, there is no link."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter

import numpy as np

from runwatch.findings.trainings.extent import Extent, same_folder
from runwatch.model.snapshot import Run

_MAX_CANDIDATES = 32  # more runs than this at one step are a sweep, and only a path picks one
_COPY_TIME_S = 60.0  # files that were copied together have times this close, in any order


@dataclass(frozen=True, slots=True)
class Link:
    """A run's place in its chain."""

    run: str
    continues: str | None
    resumed_at: int


def find_chains(runs: Sequence[Run]) -> list[tuple[Link, ...]]:
    """Each chain of two or more runs, oldest first."""
    extents = [Extent.of(run) for run in runs]
    builder = _ChainBuilder(extents)
    for extent in sorted(extents, key=attrgetter("undated_order")):
        if extent.start_step:
            builder.add(extent)
    return builder.chains()


class _ChainBuilder:
    """Takes the resumed runs by rising step, so that a run's parent is placed before it."""

    def __init__(self, extents: Sequence[Extent]) -> None:
        self._extents = extents
        self._chain_of = {extent: [extent] for extent in extents}
        self._parents: dict[Extent, Extent] = {}
        self._forked: set[Extent] = set()
        self._starts = np.array([each.start_step for each in extents], float)
        self._ends = np.array([each.reach for each in extents], float)
        self._folder_hashes = np.array([hash(each.saves_to) for each in extents])

    def add(self, child: Extent) -> None:
        parent = self._parent_of(child)
        if parent is None or (parent in self._forked and not _shares_output(parent, child)):
            return
        self._parents[child] = parent
        if self._join(parent, child):
            return
        # Trials forked from one parent. Only one that saves where the parent did goes on with it.
        self._forked.add(parent)
        chain = self._chain_of[parent]
        others = chain[chain.index(parent) + 1 :]
        if others and not _shares_output(parent, others[0]):
            self._set(chain[: -len(others)])
            self._set(others)
            if _shares_output(parent, child):
                self._join(parent, child)

    def chains(self) -> list[tuple[Link, ...]]:
        found = []
        for extent in self._extents:
            chain = self._chain_of[extent]
            if len(chain) > 1 and extent is chain[-1]:
                found.append(tuple(self._link(member) for member in chain))
        return found

    def _link(self, member: Extent) -> Link:
        parent = self._parents.get(member)
        if parent is None or self._chain_of[parent] is not self._chain_of[member]:
            return Link(member.run.id, None, member.start_step)
        return Link(member.run.id, parent.run.id, _saved_step(parent, member) or member.start_step)

    def _parent_of(self, child: Extent) -> Extent | None:
        step = child.start_step
        reached = (self._starts < step) & (step <= self._ends)
        folder = child.loaded_from or child.saves_to
        if folder and reached.sum() > _MAX_CANDIDATES:
            reached &= self._folder_hashes == hash(folder)
        if reached.sum() > _MAX_CANDIDATES and not folder:
            return None
        nearby = (self._extents[index] for index in np.flatnonzero(reached).tolist())
        fitting = [each for each in nearby if _may_continue(each, child)]
        by_path = [each for each in fitting if _loaded_by_path(each, child)]
        fitting = by_path or fitting
        if len({id(self._chain_of[each]) for each in fitting}) > 1:
            fitting = _with_best_evidence(fitting, child)
        if len({id(self._chain_of[each]) for each in fitting}) != 1:
            return None
        savers = [each for each in fitting if _saved_step(each, child)]
        return _in_order(savers or fitting)[-1]

    def _join(self, parent: Extent, child: Extent) -> bool:
        chain = _in_order([*self._chain_of[parent], child])
        place = chain.index(child)
        for earlier, later in pairwise(chain[max(place - 1, 0) : place + 2]):
            if self._parents.get(later) is not earlier and not _is_retry(earlier, later):
                return False
        self._set(chain)
        return True

    def _set(self, chain: list[Extent]) -> None:
        self._chain_of.update(dict.fromkeys(chain, chain))


def _may_continue(parent: Extent, child: Extent) -> bool:
    before, after, step = parent.run, child.run, child.start_step
    if _overlap(parent, child):
        return False
    if before.state == "finished" and step < (before.step or 0) - parent.spacing:
        return False  # a branch from the middle of a finished run
    if _only_evaluates(before, after, step):
        return False
    return _loaded_by_path(parent, child) or _looks_alike(parent, child)


def _looks_alike(parent: Extent, child: Extent) -> bool:
    """Where no path links them: something must agree, and nothing may speak against it."""
    before, after = parent.run, child.run
    if same_folder(parent.saves_to, child.loaded_from) is False:
        return False
    if _differ(before.user, after.user) or _differ(before.script, after.script):
        return False
    if before.formats and after.formats and set(before.formats).isdisjoint(after.formats):
        return False
    if not (parent.stamps and child.stamps) and _written_later(before, after):
        return False
    if _shares_output(parent, child):
        return True
    if _differ(before.total_steps, after.total_steps):
        return False
    has_same_total = before.total_steps is not None and after.total_steps is not None
    has_same_script = before.script is not None and after.script is not None
    states_saved_step = child.stated_step in parent.saved_steps
    return has_same_total or has_same_script or states_saved_step


def _only_evaluates(parent: Run, child: Run, loaded_step: int) -> bool:
    """With no step of its own, a launch is a training's only if it failed or has yet to begin."""
    if (child.step or 0) > loaded_step:
        return False
    return child.state not in ("failed", "starting") or _differ(parent.script, child.script)


def _with_best_evidence(candidates: list[Extent], child: Extent) -> list[Extent]:
    """Those that share the child's output folder, and of them those that saved its step."""
    candidates = [each for each in candidates if _shares_output(each, child)] or candidates
    # A run that is silent about its saves may have made this one too.
    return [each for each in candidates if _saved_step(each, child) or not each.saved_steps]


def _is_retry(earlier: Extent, later: Extent) -> bool:
    """Whether `later` took the place of `earlier`, though it loaded none of its checkpoints."""
    if earlier.run.state == "finished" or _overlap(earlier, later):
        return False
    same_output = same_folder(earlier.saves_to, later.saves_to)
    ours, theirs = earlier.run.settings, later.run.settings
    same_settings = all(ours[name] == theirs[name] for name in ours.keys() & theirs.keys())
    if earlier.run.state == "failed":
        return same_settings or same_output is not False
    return same_output or (same_settings and same_output is None)


def _overlap(earlier: Extent, later: Extent) -> bool:
    """Whether `earlier` is known to have made steps after `later` began."""
    if earlier.stamps and later.stamps:
        return earlier.stamps[1] > later.stamps[0]
    if (
        any(rank.state == "running" for rank in earlier.run.ranks)
        and earlier.run.state == "running"
    ):
        return True
    started_at, written_at = later.run.started_at, earlier.run.written_at
    return bool(started_at and written_at and written_at > started_at + _COPY_TIME_S)


def _written_later(one: Run, other: Run) -> bool:
    if one.written_at is None or other.written_at is None:
        return False
    return (one.copied_at or one.written_at) > (other.copied_at or other.written_at) + _COPY_TIME_S


def _saved_step(parent: Extent, child: Extent) -> int | None:
    """The step of the parent's checkpoint that the child began just after."""
    last = child.stated_step or child.first_step or 0
    return min(
        (step for step in parent.saved_steps if child.start_step <= step <= last), default=None
    )


def _loaded_by_path(parent: Extent, child: Extent) -> bool:
    return bool(same_folder(parent.saves_to, child.loaded_from))


def _shares_output(parent: Extent, child: Extent) -> bool:
    return bool(same_folder(parent.saves_to, child.saves_to))


def _differ(one: object, other: object) -> bool:
    return one is not None and other is not None and one != other


def _in_order(extents: list[Extent]) -> list[Extent]:
    if all(each.stamps for each in extents):
        return sorted(extents, key=attrgetter("stamps"))
    return sorted(extents, key=attrgetter("undated_order"))

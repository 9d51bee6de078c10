"""Add the trainings to a snapshot, and to each run what it continues and what showed in it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, TypeVar

from runwatch.findings.analyzer import urgency
from runwatch.findings.trainings.chains import Link, find_chains
from runwatch.findings.trainings.changes import changed_settings
from runwatch.findings.trainings.extent import folder_of
from runwatch.findings.trainings.goodput import (
    LaunchTime,
    launch_time,
    median_step_time,
    training_time,
)
from runwatch.findings.trainings.repeated_failure import repeated_failure
from runwatch.findings.trainings.resume_mismatch import between_launches, within_log
from runwatch.model.findings import Finding
from runwatch.model.snapshot import UNDERWAY, Run, Snapshot
from runwatch.model.steps import StepRange
from runwatch.model.training import Launch, Training
from runwatch.runs.names import shared_name

T = TypeVar("T")

_SETTLED_RECORDS = 20  # by then, a run's first records tell where it began


class TrainingTracker:
    """Call it on each snapshot. It holds only results, which it reuses while their inputs last."""

    def __init__(self, switched_off: frozenset[str] = frozenset()) -> None:
        self._switched_off = switched_off
        self._results: dict[Hashable, tuple[object, Any]] = {}
        self._previous: dict[Hashable, tuple[object, Any]] = {}

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        self._previous, self._results = self._results, {}
        by_id = {run.id: run for run in snapshot.runs}
        found: defaultdict[str, list[Finding]] = defaultdict(list)
        for run in snapshot.runs:
            if run.restarts:
                found[run.id] += self._enabled(self._within_log(run))
        identities = [_identity(run) for run in snapshot.runs]
        chains = self._cached("chains", identities, lambda: find_chains(snapshot.runs))
        trainings = []
        for chain in chains:
            trainings.append(self._training(chain, [by_id[link.run] for link in chain], found))
        parents = {link.run: link.continues for chain in chains for link in chain}
        runs = (_amended(run, parents.get(run.id), found.get(run.id)) for run in snapshot.runs)
        return replace(snapshot, runs=tuple(runs), trainings=_with_unique_names(trainings))

    def _training(
        self, chain: Sequence[Link], runs: Sequence[Run], found: defaultdict[str, list[Finding]]
    ) -> Training:
        """Adds its findings to `found`, under the runs where they showed."""
        by_id = {run.id: run for run in runs}
        kept_until = _kept_until(chain, runs)
        launches, times = [], []
        for index, (link, run) in enumerate(zip(chain, runs, strict=True)):
            launch, time = self._launch(run, link, kept_until[index])
            if index:
                launch = replace(launch, changes=changed_settings(runs[index - 1], run))
            launches.append(launch)
            if run.step is not None and run.step > link.resumed_at:
                times.append(time)
            if link.continues and (mismatch := self._mismatch(by_id[link.continues], run, link)):
                found[run.id] += self._enabled([replace(mismatch, active=run is runs[-1])])
        if repeated := repeated_failure(runs):
            run_id, finding = repeated
            found[run_id] += self._enabled([finding])
        findings = sorted((each for run in runs for each in found[run.id]), key=urgency)
        name = self._cached(
            ("name", runs[0].id), [(r.name, r.checkpoint) for r in runs], lambda: _name(runs)
        )
        return Training(name, tuple(launches), training_time(times), tuple(findings))

    def _launch(self, run: Run, link: Link, kept_until: int) -> tuple[Launch, LaunchTime | None]:
        def measure() -> tuple[Launch, LaunchTime | None]:
            launch = Launch(
                run=run.id,
                name=run.name,
                state=run.state,
                cause=run.cause,
                resumed_at=link.resumed_at,
                last_step=run.step,
                steps_lost=max((run.step or 0) - kept_until, 0),
                step_time_s=median_step_time(run),
                kept=run.table.within(StepRange(last=kept_until)),
            )
            return launch, launch_time(run, link.resumed_at, kept_until)

        inputs = (run.table, run.step, run.name, run.state, run.cause, link, kept_until)
        return self._cached(("launch", run.id), inputs, measure)

    def _mismatch(self, parent: Run, run: Run, link: Link) -> Finding | None:
        changes = changed_settings(parent, run)
        return self._cached(
            ("mismatch", run.id),
            (parent.table, run.table, link, changes),
            lambda: between_launches(parent, run, link.resumed_at, changes),
        )

    def _within_log(self, run: Run) -> list[Finding]:
        return self._cached(("restarts", run.id), run.table, lambda: list(within_log(run)))

    def _enabled(self, findings: Sequence[Finding]) -> list[Finding]:
        return [each for each in findings if each.kind not in self._switched_off]

    def _cached(self, key: Hashable, inputs: object, compute: Callable[[], T]) -> T:
        known = self._previous.get(key)
        result: T = known[1] if known and known[0] == inputs else compute()
        self._results[key] = inputs, result
        return result


def _name(runs: Sequence[Run]) -> str:
    folders = (folder_of(run.checkpoint) for run in runs)
    folder = PurePosixPath(*next(filter(None, folders), ()))
    return shared_name(runs, str(folder)) or runs[0].name


def _with_unique_names(trainings: Sequence[Training]) -> tuple[Training, ...]:
    """Namesakes go by their first launches, whose names differ."""
    counts = Counter(each.name for each in trainings)
    return tuple(
        each if counts[each.name] == 1 else replace(each, name=each.launches[0].name)
        for each in trainings
    )


def _identity(run: Run) -> tuple[object, ...]:
    """What its links depend on. The steps that a live run adds change none of them."""
    last_step = None if run.state in UNDERWAY and not run.loading else run.step
    records = min(len(run.table), _SETTLED_RECORDS)
    saves_to = run.checkpoint.path if run.checkpoint else None
    stated = (run.resumed_from, saves_to, run.total_steps, run.script, run.user)
    return run.id, run.state, last_step, records, len(run.restarts), stated


def _kept_until(chain: Sequence[Link], runs: Sequence[Run]) -> list[int]:
    """For each launch, the last of its steps that the training has built on, or still can."""
    kept = []
    limit = (runs[-1].step or 0) - (runs[-1].steps_lost or 0)
    for link, run in zip(reversed(chain), reversed(runs), strict=True):
        kept.append(max(min(run.step or 0, limit), link.resumed_at))
        limit = min(limit, link.resumed_at) if len(kept) > 1 else link.resumed_at
    return kept[::-1]


def _amended(run: Run, continues: str | None, findings: list[Finding] | None) -> Run:
    if continues is None and not findings:
        return run
    ordered = sorted((*run.findings, *(findings or ())), key=urgency)
    return replace(run, continues=continues, findings=tuple(ordered))

"""`--compare`: follow a second target, and set its run beside each of ours."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from runwatch.engine.watch import Watch
from runwatch.findings.comparison.compare import compare
from runwatch.findings.comparison.finding import misaligned, nothing_to_judge
from runwatch.model.comparison import Comparison, MetricVerdict
from runwatch.model.readings import CaughtUp, Reading
from runwatch.model.snapshot import UNDERWAY, Run, Snapshot
from runwatch.model.steps import StepRange, StepTable
from runwatch.model.text import sanitize
from runwatch.outputs.event_detector import is_piped


class Baseline:
    """A source with no readings: they stay in a watch of its own, and raise no alarm in ours."""

    def __init__(
        self,
        target: str,
        watch: Watch,
        tolerances: Mapping[str, float],
        steps: StepRange,
        keeps_watching: bool,
    ) -> None:
        self._tolerances = tolerances
        self._steps = steps
        self._keeps_watching = keeps_watching
        self._target = sanitize(target)
        self._watch = watch
        self._latest: Snapshot | None = None
        self._cache: dict[str, tuple[object, Comparison]] = {}

    def start(self, emit: Callable[[Reading], None]) -> None:
        threading.Thread(target=self._follow, args=(emit,), name="baseline", daemon=True).start()

    def stop(self) -> None:
        self._watch.close()

    def with_comparison(self, snapshot: Snapshot) -> Snapshot:
        if (latest := self._latest) is None:
            return snapshot
        baseline = next((run for run in latest.runs if len(run.table)), None)
        if self._tolerances and not (snapshot.runs or snapshot.loading or self._keeps_watching):
            finding = nothing_to_judge(self._target, "no run was found")
            snapshot = replace(snapshot, findings=(*snapshot.findings, finding))
        if baseline is None:
            snapshot = replace(
                snapshot, problems=(*snapshot.problems, next(self._why_none(latest)))
            )
            is_starting = any(run.state in UNDERWAY for run in latest.runs)
            if not self._tolerances or (is_starting and self._keeps_watching):
                return snapshot
            unknown = self._without_baseline()
            return replace(snapshot, runs=tuple(_with(run, unknown) for run in snapshot.runs))
        runs = tuple(_with(run, self._compare(run, baseline)) for run in snapshot.runs)
        self._cache = {run.id: self._cache[run.id] for run in runs}
        return replace(snapshot, runs=runs)

    def _without_baseline(self) -> Comparison:
        metrics = tuple(
            MetricVerdict(metric, percent, "unknown", "no steps could be read from the baseline")
            for metric, percent in self._tolerances.items()
        )
        return Comparison(
            self._target,
            StepTable(),
            verdict="unknown",
            metrics=metrics,
            tolerances=self._tolerances,
        )

    def _follow(self, emit: Callable[[Reading], None]) -> None:
        for snapshot in self._watch.snapshots():
            if not snapshot.loading:
                is_first, self._latest = self._latest is None, snapshot
                if is_first:
                    emit(CaughtUp(time.time()))

    def _compare(self, run: Run, baseline: Run) -> Comparison:
        state = [
            (
                each.id,
                each.step,
                len(each.table),
                len(each.ranks),
                each.state,
                each.loading,
                len(each.latest),
            )
            for each in (run, baseline)
        ]
        if run.id not in self._cache or self._cache[run.id][0] != state:
            comparison = compare(run, baseline, self._tolerances, self._steps, self._keeps_watching)
            if run.loading and not is_piped(run):  # only the log's end may have been read
                comparison = replace(comparison, verdict=None, metrics=())
            self._cache[run.id] = state, comparison
        return self._cache[run.id][1]

    def _why_none(self, latest: Snapshot) -> Iterator[str]:
        yield from (f"--compare {problem}" for problem in latest.problems)
        yield from (f"--compare {host.name}: {host.error}" for host in latest.hosts if host.error)
        yield f"--compare {self._target}: no run with steps was found; name the baseline's log"


def _with(run: Run, comparison: Comparison) -> Run:
    findings = list(run.findings)
    if finding := misaligned(comparison):
        more_pressing = sum(f.is_cause or (f.active and f.at_least("critical")) for f in findings)
        findings.insert(more_pressing, finding)
    return replace(run, comparison=comparison, findings=tuple(findings))

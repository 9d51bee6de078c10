"""`--run` and `--steps`: narrow each snapshot to one run, or to some of its steps."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from runwatch.findings.trend import trend_of
from runwatch.model.problem import Problem
from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.steps import StepRange
from runwatch.model.text import sanitize

_MAX_LISTED = 12

_RANGE = re.compile(r"(\d{1,18})?:(\d{1,18})?", re.ASCII)


class RunFilter:
    def __init__(self, wanted: str, alias: Callable[[str], str] = str) -> None:
        """`alias` gives the other name by which the user may know a run."""
        self._wanted = wanted
        self._alias = alias
        self._chosen: str | None = None  # a later run with a similar id must not replace it

    def __call__(self, snapshot: Snapshot) -> Snapshot:
        matches = [run for run in snapshot.runs if run.id == self._chosen]
        matches = matches or self._matching(snapshot.runs)
        if len(matches) != 1:
            why = () if snapshot.loading else (self._why_none(matches, snapshot.runs),)
            problems = (*snapshot.problems, *why)
            return replace(snapshot, runs=(), trainings=(), findings=(), problems=problems)
        (run,) = matches
        if not snapshot.loading:
            self._chosen = run.id
        others = {s for other in snapshot.runs if other is not run for s in (other.id, *other.logs)}
        # Nothing tells whose ranks are on a host that never answered.
        findings = (f for f in snapshot.findings if f in run.findings or f.kind == "unreachable")
        told = (p for p in snapshot.problems if snapshot.problem_subjects.get(p) not in others)
        trainings = tuple(each for each in snapshot.trainings if run.id in each.runs)
        return replace(
            snapshot,
            runs=(run,),
            trainings=trainings,
            findings=tuple(findings),
            problems=tuple(told),
        )

    def _matching(self, runs: Sequence[Run]) -> list[Run]:
        """By its id or name, else by a part of its id, else by a part of its name."""
        ids = [(run, text) for run in runs for text in (run.id, self._alias(run.id))]
        names = [(run, text) for run in runs for text in (run.name, self._alias(run.name))]
        exact = [run for run, text in ids + names if self._wanted == text]
        return exact[:1] or self._containing(ids) or self._containing(names)

    def _containing(self, texts: Sequence[tuple[Run, str]]) -> list[Run]:
        return list({run.id: run for run, text in texts if self._wanted in text}.values())

    def _why_none(self, matches: Sequence[Run], runs: Sequence[Run]) -> str:
        names = [run.title_with_id for run in matches or runs]
        more = f" and {len(names) - _MAX_LISTED:,} more" if len(names) > _MAX_LISTED else ""
        remedy = (
            f"choose from {', '.join(names[:_MAX_LISTED])}{more}" if names else "none was found"
        )
        fault = "several runs match" if matches else "no run matches"
        return sanitize(f"--run {self._wanted}: {fault}; {remedy}")


def parse_steps(text: str) -> StepRange:
    if not (found := _RANGE.fullmatch(text.strip())):
        raise Problem(f"--steps {text}: not a range of steps; write 101:200, 101: or :200")
    first, last = (int(end) if end else None for end in found.groups())
    if first is not None and last is not None and first > last:
        raise Problem(f"--steps {text}: the range ends before it begins; write {last}:{first}")
    return StepRange(first, last)


def select_steps(steps: StepRange, snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, runs=tuple(_select_run_steps(steps, run) for run in snapshot.runs))


def _select_run_steps(steps: StepRange, run: Run) -> Run:
    table = run.table.within(steps)
    is_closed = steps.last is not None and steps.last <= (run.step or 0)
    trend = trend_of(table, run.findings, run.has_policy_loss, has_ended=is_closed)
    return replace(run, chosen_steps=steps, trend=trend)

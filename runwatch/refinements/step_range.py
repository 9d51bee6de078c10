"""`--steps`: narrow each run's summary and trend to some of its steps."""

import re
from dataclasses import replace

from runwatch.findings.trend import trend_of
from runwatch.model.problem import Problem
from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.steps import StepRange

_RANGE = re.compile(r"(\d{1,18})?:(\d{1,18})?", re.ASCII)


def parse_steps(text: str) -> StepRange:
    if not (found := _RANGE.fullmatch(text.strip())):
        raise Problem(f"--steps {text}: not a range of steps; write 101:200, 101: or :200")
    first, last = (int(end) if end else None for end in found.groups())
    if first is not None and last is not None and first > last:
        raise Problem(f"--steps {text}: the range ends before it begins; write {last}:{first}")
    return StepRange(first, last)


def narrowed(steps: StepRange, snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, runs=tuple(_narrowed(steps, run) for run in snapshot.runs))


def _narrowed(steps: StepRange, run: Run) -> Run:
    table = run.table.within(steps)
    # A run without a trend has no loss to judge by, in any part of it.
    trend = run.trend and trend_of(table, run.findings, policy_loss=run.trend.metric != "loss")
    return replace(run, chosen_steps=steps, trend=trend)

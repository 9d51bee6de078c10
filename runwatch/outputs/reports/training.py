"""A training in words: its launches, what changed between them, and where its time went."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from runwatch.model.job_config import SETTINGS, VERSIONS
from runwatch.model.metrics import leading_metrics, metric_value
from runwatch.model.snapshot import Run
from runwatch.model.steps import Series, StepTable
from runwatch.model.training import Launch, Training
from runwatch.model.units import UNKNOWN, counted, duration, precise_duration
from runwatch.outputs.reports.blocks import (
    Block,
    Drawing,
    Heading,
    Lines,
    Table,
    VerdictBlock,
    limit_lines,
    shortened,
)
from runwatch.outputs.reports.curves import chart
from runwatch.outputs.reports.wording import finding_title, kind_title

_MAX_LAUNCHES = 30
_MAX_LINES = 12
_CHART_HEIGHT = 11
_MIN_STEP_TIME_CHANGE = 0.02
_SETTING_WORDS = {"world_size": "ranks", **SETTINGS, **VERSIONS}


def training_blocks(training: Training, detailed: bool) -> Iterator[Block]:
    yield Heading(2, f"Training {training.name}")
    alarms = [each for each in training.findings if each.at_least("warning")]
    details = [
        time_sentence(training),
        *limit_lines(_MAX_LINES, (f"{finding_title(f)}: {f.summary}" for f in training.findings)),
        *limit_lines(_MAX_LINES, change_sentences(training)),
    ]
    is_troubled = any(each.active for each in alarms)
    yield VerdictBlock("warning" if is_troubled else None, headline(training), details)
    rows = launch_rows(training)
    yield Table(rows[-_MAX_LAUNCHES:], frozenset({"#", "Lost", "Step time"}))
    if len(rows) > _MAX_LAUNCHES:
        yield Lines([f"the latest {_MAX_LAUNCHES} launches; --format json has them all"])
    if detailed:
        yield from _curve(as_one_run(training))


def headline(training: Training) -> str:
    words = f"{len(training.launches):,} launches, {counted(training.steps_lost, 'step')} lost"
    return words if training.goodput is None else f"{words}, goodput {training.goodput:.0%}"


def time_sentence(training: Training) -> str:
    if (time := training.time) is None:
        return "goodput is unknown: the launches' steps are not all dated on one clock"
    parts = {
        "kept steps": time.kept_steps_s,
        "lost steps": time.lost_steps_s,
        "restarts": time.restarts_s,
        "evaluation": time.evaluation_s,
        "checkpoints": time.checkpoints_s,
        "other": time.other_s,
    }
    shares = []
    for name, seconds in parts.items():
        if (share := seconds / time.total_s) >= 0.005:
            shares.append(f"{name} {duration(seconds)} ({share:.0%})")
    return f"{duration(time.total_s)} from the first step to the last: {', '.join(shares)}"


def change_sentences(training: Training) -> Iterator[str]:
    for number, (before, launch) in enumerate(pairwise(training.launches), 2):
        changes = [
            f"{_SETTING_WORDS.get(each.name, each.name)} from {each.before} to {each.after}"
            for each in launch.changes
        ]
        if changes:
            yield f"launch {number} changed {', '.join(changes)}{_effect(before, launch)}"


def launch_rows(training: Training) -> list[dict[str, str]]:
    return [
        {
            "#": str(number),
            "Launch": shortened(launch.name, 40),
            "Steps": _steps(launch),
            "Lost": f"{launch.steps_lost:,}",
            "Step time": precise_duration(launch.step_time_s),
            "End": _end(launch),
        }
        for number, launch in enumerate(training.launches, 1)
    ]


def as_one_run(training: Training) -> Run:
    """The steps that were kept, with each later launch as a restart, for whatever draws a run."""
    tables: list[StepTable] = []
    restarts = []
    last = training.launches[-1]
    for launch in training.launches:
        table = launch.kept
        if tables:
            table = table.rows(table.steps > tables[-1].steps[-1])
        if len(table):
            restarts.append(int(table.steps[0]))
            tables.append(table)
    whole = StepTable.joined(tables) if tables else StepTable()
    return Run(
        id=training.name,
        name=training.name,
        state="unknown",
        step=int(whole.steps[-1]) if tables else last.last_step,
        table=whole,
        restarts=tuple(restarts[1:]),
        findings=training.findings,
    )


def _curve(run: Run) -> Iterator[Block]:
    metrics = [
        name for name in leading_metrics(run.table.columns).values() if name != "step_time_s"
    ]
    for metric in metrics[:1]:
        marks, label = dict.fromkeys(run.restarts, "R"), partial(metric_value, metric)
        if lines := chart(metric, run.table.series(metric), Series(), marks, label, _CHART_HEIGHT):
            yield Drawing(lines)


def _effect(before: Launch, after: Launch) -> str:
    if before.step_time_s is None or after.step_time_s is None:
        return ""
    change = after.step_time_s / before.step_time_s - 1
    if abs(change) < _MIN_STEP_TIME_CHANGE:
        return "; the step time stayed the same"
    times = f"from {precise_duration(before.step_time_s)} to {precise_duration(after.step_time_s)}"
    return f"; the step time went {times} ({change:+.0%})"


def _steps(launch: Launch) -> str:
    if launch.last_step is None or launch.last_step <= launch.resumed_at:
        return UNKNOWN
    return f"{launch.resumed_at + 1:,}-{launch.last_step:,}"


def _end(launch: Launch) -> str:
    if (cause := launch.cause) is None:
        return launch.state
    if cause.kind == "scheduler":  # whichever node said so is not at fault
        return kind_title(cause.kind)
    rank = "" if cause.rank is None else f", rank {cause.rank}"
    return f"{kind_title(cause.kind)}{rank}{f' on {cause.host}' if cause.host else ''}"

"""The performance summary, for people."""

from collections.abc import Iterator

from runwatch.model.metrics import STEP_METRICS, metric_label
from runwatch.model.snapshot import Run
from runwatch.model.units import counted, duration, number
from runwatch.model.wall_time import WallTime, wall_time
from runwatch.outputs.reports.blocks import Block, Heading, Lines, Table, omitted_note, shortened
from runwatch.outputs.reports.statistics import Performance, Summary, performance
from runwatch.outputs.reports.tables import precise_value

_MAX_METRICS = 40
_OF_SPEED = frozenset(metric.name for metric in STEP_METRICS if metric.of_speed)
_NUMERIC = frozenset({"Count", "Mean", "Median", "p95", "Min", "Max"})


def performance_blocks(run: Run, now: float) -> Iterator[Block]:
    """Every metric if steps were chosen, else those of speed."""
    figures = performance(run)
    if figures.first_step is None:
        if run.chosen_steps:
            yield Heading(3, "Performance")
            yield Lines([no_steps_in_range(run)])
        return
    shown = [
        _row(name, summary)
        for name, summary in figures.metrics.items()
        if summary.count and (run.chosen_steps or name in _OF_SPEED)
    ]
    if not shown:
        return
    yield Heading(3, f"Performance, {_range(figures)}")
    yield Table(shown[:_MAX_METRICS], _NUMERIC)
    lines = [omitted_note(len(shown) - _MAX_METRICS)] if len(shown) > _MAX_METRICS else []
    if run.chosen_steps and "step_time_s" not in run.table.columns:
        lines.append("step time unknown: the log gives none, nor time stamps to derive it from")
    if figures.samples_per_s is not None:
        lines.append(f"{number(figures.samples_per_s)} samples/s (batch size / mean step time)")
    spent = wall_time(run, now)
    lines.append(_wall_time(spent) if spent else "wall time unknown: too few dated steps")
    yield Lines(lines)


def no_steps_in_range(run: Run) -> str:
    steps = run.table.steps
    has = f"steps {steps[0]:,}-{steps[-1]:,}" if len(steps) else "no steps"
    return f"no record in --steps {run.chosen_steps}; the run has {has}"


def _range(figures: Performance) -> str:
    words = f"steps {figures.first_step:,}-{figures.last_step:,}"
    if figures.warm_up_records:
        words += f" ({counted(figures.warm_up_records, 'warm-up record')} left out)"
    return words


def _row(name: str, summary: Summary) -> dict[str, str]:
    return {
        "Metric": shortened(metric_label(name), 32),
        "Count": f"{summary.count:,}",
        "Mean": precise_value(name, summary.mean),
        "Median": precise_value(name, summary.median),
        "p95": precise_value(name, summary.p95),
        "Min": precise_value(name, summary.min),
        "Max": precise_value(name, summary.max),
    }


def _wall_time(spent: WallTime) -> str:
    parts = {
        "steps": spent.steps_s,
        "evaluation": spent.evaluation_s,
        "checkpoints": spent.checkpoints_s,
        "evaluation with checkpoints": spent.evaluation_and_checkpoints_s,
        "stalls": spent.stalls_s,
        "restarts": spent.restarts_s,
        "unaccounted": spent.unaccounted_s,
    }
    shares = ", ".join(
        f"{name} {duration(seconds)} ({seconds / spent.total_s:.1%})"
        for name, seconds in parts.items()
        if seconds and seconds / spent.total_s >= 0.0005
    )
    steps = f"step {spent.first_step:,} to {spent.last_step:,}"
    return f"wall time {duration(spent.total_s)} from {steps}: {shares}"

"""What else was going on when a figure went wrong."""

from collections.abc import Iterator

import numpy as np

from runwatch.model.steps import Floats, StepTable

_LOOK_BACK_ROWS = 64
_SAMPLES = 256


def values_before(table: StepTable, metric: str, step: int) -> Floats:
    """The metric's last finite values before this step."""
    row = int(table.steps.searchsorted(step))
    values = table.rows(slice(max(0, row - _LOOK_BACK_ROWS), row)).series(metric).y
    return values[np.isfinite(values)]


def highest_lr_before(table: StepTable, step: int) -> float:
    row = int(table.steps.searchsorted(step))
    rates = table.rows(slice(0, row, row // _SAMPLES | 1)).series("lr").y
    return float(rates[np.isfinite(rates)].max(initial=0))


def lr_restarted(table: StepTable, step: int) -> bool:
    """Whether the learning rate had decayed, and went up again around this step."""
    row = int(table.steps.searchsorted(step))
    rates = table.rows(slice(max(0, row - _LOOK_BACK_ROWS), row + _LOOK_BACK_ROWS)).series("lr")
    if not len(rates):
        return False
    risen = np.flatnonzero(rates.y > 2 * np.minimum.accumulate(rates.y))
    if not len(risen):
        return False
    trough = int(rates.y[: risen[0]].argmin())
    return bool(highest_lr_before(table, int(rates.x[trough])) > 2 * rates.y[trough])


def describe_lead_up(table: StepTable, step: int) -> str:
    """For example: "the loss was 2.1, the gradient norm rose from 0.8 to 412"."""
    return ", ".join(_circumstances(table, step))


def _circumstances(table: StepTable, step: int) -> Iterator[str]:
    for metric, name in (("loss", "loss"), ("grad_norm", "gradient norm")):
        if len(values := values_before(table, metric, step)):
            usual, last = np.median(values), values[-1]
            course = f"rose from {usual:.3g} to" if last > 3 * usual > 0 else "was"
            yield f"the {name} {course} {last:.4g}"
    if (scales := values_before(table, "loss_scale", step)).max(initial=0) > 1:
        course = f"fell from {scales.max():.10g} to" if scales[-1] < scales.max() else "was"
        yield f"the loss scale {course} {scales[-1]:.10g}"
    if len(rates := values_before(table, "lr", step)):
        yield f"the learning rate was {rates[-1]:.3g}"

"""Statistics of each metric, over its finite values."""

from dataclasses import dataclass

import numpy as np

from runwatch.model.steps import Floats, StepTable


@dataclass(frozen=True, slots=True)
class Summary:
    count: int
    mean: float | None = None
    median: float | None = None
    p95: float | None = None
    min: float | None = None
    max: float | None = None


def summarise(table: StepTable) -> dict[str, Summary]:
    return {metric: _summary(table.series(metric).y) for metric in table.metrics}


def _summary(values: Floats) -> Summary:
    values = values[np.isfinite(values)]
    if not len(values):
        return Summary(0)
    low, high = float(values.min()), float(values.max())
    with np.errstate(over="ignore", invalid="ignore"):
        median, p95 = np.percentile(values, [50, 95]).tolist()
        mean = float(values.mean().clip(low, high))  # rounding must not move a constant
    return Summary(len(values), mean, median, p95, low, high)

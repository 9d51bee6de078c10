"""A run set beside a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from runwatch.model.steps import Series, StepTable

Verdict = Literal["pass", "fail", "unknown"]
MismatchShape = Literal["from_start", "after_few", "drift", "jump", "non_finite"]
WHERE_TO_LOOK: Mapping[MismatchShape, str] = {
    "from_start": "the forward pass of step {step:,}: they differ from the first shared step",
    "after_few": "step {step:,} and the backward pass before it: they agree only at first",
    "drift": "the gradients and weights up to step {step:,}: they drift apart",
    "jump": "step {step:,}, its batch and its backward pass: the error jumps there",
    "non_finite": "step {step:,}: the first that is not finite on one side",
}


def is_cost(metric: str) -> bool:
    """Less of it is no mismatch."""
    return metric == "step_time_s" or metric.startswith("mem_")


def percent_text(value: float) -> str:
    return f"{value:,.1f}%" if abs(round(value, 2)) >= 10 else f"{value + 0:.3g}%"


@dataclass(frozen=True, slots=True)
class MetricVerdict:
    """One metric against its tolerance. The errors are means, of the size of each error."""

    metric: str
    tolerance_percent: float
    verdict: Verdict
    reason: str
    error_percent: float | None = None
    first_tenth_percent: float | None = None
    last_tenth_percent: float | None = None
    window_steps: int | None = None  # set where means over windows were compared
    shape: MismatchShape | None = None
    examine_step: int | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """A setting or version that both logs print, with different values."""

    name: str
    value: str
    baseline: str

    @property
    def text(self) -> str:
        return f"{self.name} is {self.value} (baseline {self.baseline})"


@dataclass(frozen=True, slots=True)
class Comparison:
    """The figures are over the steps that both have, and relative to the baseline."""

    baseline: str
    table: StepTable  # the baseline's
    shared_steps: int = 0
    parted_at: int | None = None  # the step from which the losses stay apart
    mean_loss_difference_percent: float | None = None
    largest_loss_difference_percent: float | None = None
    largest_at: int | None = None
    step_time_change_percent: float | None = None
    memory_change_percent: float | None = None
    drift_percent: float | None = None  # the loss's signed mean error over the last tenth
    verdict: Verdict | None = None  # None without a tolerance, and while it is too early to tell
    shape: MismatchShape | None = None  # of the loss's mismatch
    examine_step: int | None = None
    metrics: tuple[MetricVerdict, ...] = ()
    differences: tuple[Difference, ...] = ()
    tolerances: Mapping[str, float] = field(default_factory=dict)  # percent, by metric
    errors: Mapping[str, Series] = field(default_factory=dict)  # signed percent, by step

    def limits(self, metric: str) -> tuple[float, ...]:
        """The signed errors at which a metric leaves its tolerance; none if it is not judged."""
        tolerance = self.tolerances.get(metric)
        if tolerance is None:
            return ()
        return (tolerance,) if is_cost(metric) else (-tolerance, tolerance)

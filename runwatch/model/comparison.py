"""A run set beside a baseline."""

from dataclasses import dataclass

from runwatch.model.steps import StepTable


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

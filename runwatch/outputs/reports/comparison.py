"""A run beside its baseline, in words."""

from collections.abc import Iterator

from runwatch.model.comparison import WHERE_TO_LOOK, Comparison
from runwatch.model.units import counted

_FEW_STEPS = 3  # in fewer, no gap can count as lasting
_DRIFT_PERCENT = 0.1
_MAX_DIFFERENCES = 12


def comparison_sentence(comparison: Comparison) -> str:
    return f"against {comparison.baseline}: {'; '.join(comparison_facts(comparison))}"


def comparison_facts(comparison: Comparison) -> Iterator[str]:
    if comparison.tolerances:
        yield from _verdict_facts(comparison)
    else:
        yield from _loss_facts(comparison)
    if comparison.shape:
        yield f"examine {WHERE_TO_LOOK[comparison.shape].format(step=comparison.examine_step)}"
    yield from (each.text for each in comparison.differences[:_MAX_DIFFERENCES])
    if (more := len(comparison.differences) - _MAX_DIFFERENCES) > 0:
        yield f"{counted(more, 'more difference')} in --format json"
    yield from _cost_facts(comparison)


def _verdict_facts(comparison: Comparison) -> Iterator[str]:
    shared = counted(comparison.shared_steps, "shared step")
    words = {"pass": "PASS", "fail": "FAIL", "unknown": "UNKNOWN", None: "no verdict yet"}
    yield f"{words[comparison.verdict]} over {shared}"
    deciding_first = sorted(comparison.metrics, key=lambda each: each.verdict != comparison.verdict)
    yield from dict.fromkeys(each.reason for each in deciding_first)


def _loss_facts(comparison: Comparison) -> Iterator[str]:
    drift = comparison.drift_percent or 0
    # Noise changes sign, so its signed mean stays well under its mean size.
    has_drift = abs(drift) >= max(
        _DRIFT_PERCENT, (comparison.mean_loss_difference_percent or 0) / 2
    )
    if not comparison.shared_steps:
        yield "no step has a loss in both"
    elif comparison.parted_at is None and comparison.shared_steps < _FEW_STEPS:
        yield f"only {counted(comparison.shared_steps, 'shared step')}, too few to tell"
    elif comparison.parted_at is None and has_drift:
        side = "above" if drift > 0 else "below"
        yield f"the loss is {_percent(abs(drift))} {side} the baseline's over the last tenth"
    elif comparison.parted_at is None:
        yield f"no lasting gap between the losses in {comparison.shared_steps:,} shared steps"
    else:
        yield f"the losses part at step {comparison.parted_at:,}"
    mean, most = comparison.mean_loss_difference_percent, comparison.largest_loss_difference_percent
    if mean is not None and most:
        where = f"step {comparison.largest_at:,}"
        yield f"they differ by {_percent(mean)} on average and {_percent(most)} at most ({where})"


def _cost_facts(comparison: Comparison) -> Iterator[str]:
    for name, change in (
        ("step time", comparison.step_time_change_percent),
        ("memory", comparison.memory_change_percent),
    ):
        if change is not None:
            yield f"{name} {round(change, 1) + 0:+,.1f}%"


def _percent(value: float) -> str:
    return f"{value:,.1f}%" if value >= 10 else f"{value:.2g}%"

"""The `misaligned` finding."""

from runwatch.model.comparison import WHERE_TO_LOOK, Comparison
from runwatch.model.findings import Evidence, Finding

_MAX_DIFFERENCES = 8


def misaligned(comparison: Comparison) -> Finding | None:
    if comparison.verdict not in ("fail", "unknown"):
        return None
    worst = next(each for each in comparison.metrics if each.verdict == comparison.verdict)
    if comparison.verdict == "unknown":
        return nothing_to_judge(comparison.baseline, worst.reason)
    advice = "Check that both runs have the same settings, versions, data order and weights."
    if comparison.differences:
        advice = "Rule out the settings that differ first."
    if worst.shape:
        advice += f" Then examine {WHERE_TO_LOOK[worst.shape].format(step=worst.examine_step)}."
    return Finding(
        "misaligned",
        "critical",
        f"Does not match {comparison.baseline}: {worst.reason}",
        advice,
        tuple(Evidence(each.text) for each in comparison.differences[:_MAX_DIFFERENCES]),
        step=worst.examine_step,
    )


def nothing_to_judge(baseline: str, reason: str) -> Finding:
    summary = f"Cannot be judged against {baseline}: {reason}"
    advice = "Check that both logs have the metric at the same steps; --doctor shows what is read."
    return Finding("misaligned", "critical", summary, advice)

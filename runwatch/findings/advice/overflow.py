"""Advice for a number that has become NaN or infinite."""

import re

from runwatch.findings.advice.circumstances import Circumstances
from runwatch.runs.run import RunData

_WITHOUT_BF16 = re.compile(
    r"(?i)V100S?|\bT4\b|\bP(?:100|40|4)\b|RTX 20\d0|910(?:Pro|Premium|A)|\b(?:Ascend ?)?310"
)


def overflow_advice(run: RunData, remedy: str) -> str:
    """The remedy, and a word on fp16 unless the run is known to use something else."""
    match Circumstances(run).precision:
        case "fp16":
            return f"{fp16_advice(run)} {remedy}"
        case None:
            return f"{remedy} Is it training in fp16? That overflows easily; bf16 does not."
    return remedy


def fp16_advice(run: RunData) -> str:
    names = [m.device.name for m in run.members if m.device and m.device.name]
    if old := next(filter(_WITHOUT_BF16.search, names), None):
        return f"fp16 overflows easily; on the {old}, keep the softmax, norms and loss in fp32."
    return f"fp16 overflows easily: train in bf16{'' if names else ' if the devices have it'}."

"""Read `--tolerance`."""

import re
from collections.abc import Mapping

from runwatch.model.problem import Problem
from runwatch.model.text import sanitize

_DEFAULT_LOSS_PERCENT = 2.0
_ITEM = re.compile(r"(?:([^=]*[^=\s])\s*=\s*)?([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)\s*%")


def parse_tolerances(text: str) -> dict[str, float]:
    """Percent by metric. A figure needs its %: 0.02 could mean either."""
    given: dict[str, float] = {}
    for item in text.split(","):
        if not (found := _ITEM.fullmatch(item.strip())):
            remedy = "write 2% or loss=1%,grad_norm=10%"
            raise Problem(sanitize(f"--tolerance {text}: not a percentage; {remedy}"))
        metric = sanitize(found[1] or "loss")
        if metric in given:
            raise Problem(sanitize(f"--tolerance {text}: {metric} is given twice; keep one"))
        given[metric] = float(found[2])
    return given


def with_loss(named: Mapping[str, float], has_loss: bool) -> dict[str, float]:
    """The loss first. It is judged unasked, but not where neither run logs one, as in some RL."""
    is_judged = "loss" in named or (bool(named) and has_loss)
    return {"loss": _DEFAULT_LOSS_PERCENT, **named} if is_judged else dict(named)

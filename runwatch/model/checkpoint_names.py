"""How trainers put a step in a checkpoint's name. The probe takes this file along: Python 3.6."""

import os
import re
from typing import NamedTuple, Optional

_NUMBERED = re.compile(
    r"(?:^checkpoint-(?=\d+$)|(?<![a-z])(?:steps?|iter(?:ation)?)[-_=]?)(\d{1,12})(?![\dA-Za-z])"
)
_BELOW_OUTPUT = re.compile(r"(^|/)checkpoint-[\d*]+$|/runs/[A-Z][a-z]{2}\d\d_[^/]+$")


class NumberedPath(NamedTuple):
    path: str
    step: int


def step_in_name(name: str) -> Optional[int]:
    """As in checkpoint-500, global_step_500, iter_0000500 or epoch=1-step=500.ckpt."""
    found = _NUMBERED.search(name)
    return int(found.group(1)) if found else None


def numbered_part(path: str) -> Optional[NumberedPath]:
    """The checkpoint that a path names or lies just inside, and its step."""
    parts = path.rstrip("/").split("/")
    found = None
    for end in range(len(parts), max(len(parts) - 3, 0), -1):
        name = parts[end - 1]
        step = step_in_name(name)
        is_only_a_number = re.fullmatch(r"(checkpoint|global_step|step|iter)[-_]?\d+", name)
        if step is None or not (end == len(parts) or is_only_a_number):
            continue
        if found is None or found.step == step:
            found = NumberedPath("/".join(parts[:end]), step)
    return found


def folder_of_log(path: str) -> str:
    """Where checkpoints may lie beside it. The Trainer's metric files are a level or two down."""
    return _BELOW_OUTPUT.sub("", os.path.dirname(path)) or os.curdir

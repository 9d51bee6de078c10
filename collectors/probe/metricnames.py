"""Tell a metric file from a data set, by its name and its first lines."""

import os
import re
import zlib
from contextlib import suppress
from typing import Dict, Iterable, List, Tuple

from .patience import start_of

CHECKPOINT_STATE = re.compile(r"(.*)checkpoint-(\d+)/trainer_state\.json$")
_START_BYTES = 16384
_NAME = re.compile(r"(?i)(\.(csv|tsv|jsonl|ndjson)|^trainer_state\.json)(\.gz)?$|tfevents")
# DeepSpeed writes these with the count of samples under the heading `step`.
_NOT_BY_STEP = re.compile(r"Train_Samples_|\.")
_STEP = r"(\w{1,12}[_/ ])?(global_?)?_?(steps?|iters?|iterations?|updates?)|步数?|步骤|迭代(次数)?"
_FIGURE = re.compile(
    r"(?i)loss(?![a-z])|(?<![a-z])(lr|tgs|metric|ppl|acc|accuracy|perplexity)(?![a-z])|reward"
    r"|learning.?rate|grad.?norm|step.?time|wall.?time|memory.allocated|损失|学习率"
)
_STEP_CELL = re.compile(r'(?i)(^|[,;|\t，])[ "#]{0,9}(' + _STEP + r')[ "]{0,9}($|[,;|\t，])')
_STEP_KEY = re.compile(r'(?i)(?<!\\)"(' + _STEP + r')": ?\d')
_NUMERIC_KEY = re.compile(r'(?<!\\)"([^"\\]{1,80})": ?"?(?:-?\d|NaN)')


def named_like_metrics(path: str) -> bool:
    name = os.path.basename(path)
    return bool(_NAME.search(name)) and not _NOT_BY_STEP.match(name)


def holds_metrics(path: str) -> bool:
    """Whether a file with such a name has steps and training figures. Empty, it has none yet."""
    name = os.path.basename(path).lower()
    with suppress(OSError, zlib.error):
        start = start_of(path, _START_BYTES)
        if start.startswith(b"\x1f\x8b"):
            start = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(start, _START_BYTES)
        if "tfevents" in name:
            return start[4:8] == b"\0\0\0\0" and any(start[:4])
        if name.startswith("trainer_state.json"):
            return b'"log_history"' in start
        return any(map(_shows_metrics, _decoded(start).splitlines()[:40]))
    return False


def newest_states(paths: Iterable[str]) -> List[str]:
    """Without the `trainer_state.json` of older checkpoints: the newest holds all their history."""
    others = []
    newest: Dict[str, Tuple[int, str]] = {}
    for path in paths:
        found = CHECKPOINT_STATE.match(path)
        if found:
            newest[found.group(1)] = max(
                newest.get(found.group(1), (0, "")), (int(found.group(2)), path)
            )
        else:
            others.append(path)
    return others + [path for _, path in newest.values()]


def _decoded(start: bytes) -> str:
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        return start.decode("utf-16", "replace")
    text = start.replace(b"\0", b"").decode("utf-8-sig", "replace")
    return start.decode("gb18030", "replace") if "\ufffd" in text[:-1] else text


def _shows_metrics(line: str) -> bool:
    if line.startswith("{"):
        return bool(_STEP_KEY.search(line)) and any(map(_FIGURE.search, _NUMERIC_KEY.findall(line)))
    is_header = not re.search(r'(^|[,;|\t])"?\d+"?($|[,;|\t])', line)
    return is_header and bool(_STEP_CELL.search(line) and _FIGURE.search(line))

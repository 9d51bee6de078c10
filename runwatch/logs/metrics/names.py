"""Give the tags and columns of a metric file the names of the standard metrics."""

import re
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from runwatch.logs.rows import MAX_METRICS
from runwatch.model.steps import METRICS
from runwatch.model.text import plain

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_MAX_NAME_CHARACTERS = 200
_ENVELOPE = ("__MIN", "__MAX")  # W&B exports these beside each curve


class Sense(NamedTuple):
    name: str
    preference: int = 0  # lower is better
    scale: float = 1.0


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def _patterns() -> list[tuple[re.Pattern[str], Sense]]:
    table = _table()
    patterns = []
    for name, entries in (table["roles"] | table["metrics"]).items():
        for preference, entry in enumerate(entries):
            match, scale = (entry, 1.0) if isinstance(entry, str) else entry.values()
            sense = Sense(name, preference, scale)
            patterns.append((re.compile(match.format_map(table["words"])), sense))
    return patterns


def normal(printed: str) -> str:
    words = printed[:_MAX_NAME_CHARACTERS].lower().replace("%", " percent")
    return re.sub(r"[\W_]+", "_", words).strip("_")


@lru_cache(4096)
def sense_of(printed: str) -> Sense | None:
    """The role or the metric that a name stands for. W&B puts `run - ` in front of it."""
    for name in dict.fromkeys(map(normal, (printed, printed.rpartition(" - ")[2]))):
        for pattern, sense in _patterns():
            if pattern.fullmatch(name):
                # W&B's own `_step` counts calls, so any other step is better.
                return sense._replace(preference=9) if printed.endswith(" _step") else sense
    return None


def is_metric(printed: str) -> bool:
    sense = sense_of(printed)
    return sense is not None and sense.name in _table()["metrics"]


def column_for(role: str, header: Sequence[str]) -> int | None:
    senses = enumerate(map(sense_of, header))
    fitting = [(sense.preference, index) for index, sense in senses if sense and sense.name == role]
    return min(fitting)[1] if fitting else None


def is_evaluation(words: str) -> bool:
    return re.search(rf"(?:^|_){_table()['words']['eval']}(?:_|$)", normal(words)) is not None


def is_over_samples(printed: str) -> bool:
    return re.fullmatch(_table()["other_axis"], normal(printed)) is not None


class Namer:
    """For one file. The first name to fit a metric keeps it."""

    def __init__(self, evaluation: bool = False) -> None:
        self.overflowed = False
        self._evaluation = evaluation  # the whole file is about held-out data
        self._known: dict[str, Sense | None] = {}
        self._taken: set[str] = set()

    def introduce(self, names: Sequence[str]) -> None:
        """Names that appear together: the best for each metric gets it."""
        new = [name for name in names if name not in self._known]
        for name in sorted(new, key=lambda name: (sense_of(name) or Sense("", 99)).preference):
            self.name(name)

    def name(self, printed: str) -> Sense | None:
        """None for a curve that is left out."""
        if printed not in self._known:
            if len(self._taken) >= MAX_METRICS and not is_metric(printed):
                self.overflowed = True
                return None
            sense = self._choose(printed)
            if len(self._known) < 8 * MAX_METRICS:
                self._known[printed] = sense
            if sense:
                self._taken.add(sense.name)
            return sense
        return self._known[printed]

    def _choose(self, printed: str) -> Sense | None:
        ignored = re.fullmatch(_table()["ignored"], normal(printed))
        if ignored or printed.endswith(_ENVELOPE) or is_over_samples(printed):
            return None
        sense = sense_of(printed) if is_metric(printed) else None
        held_out = self._evaluation and "train" not in printed.lower()
        if sense and held_out and sense.name in ("loss", "reward"):
            sense = sense._replace(name=f"eval_{sense.name}")
        if sense and sense.name not in self._taken:
            return sense
        name = plain(printed[:_MAX_NAME_CHARACTERS]).strip().lstrip("#")
        # A bare `mfu` may be a share or a percentage, and nothing in the file tells which.
        unsure = name in self._taken or (name in METRICS and not name.endswith("_steps"))
        return Sense(f"{name} (as printed)" if unsure else name)

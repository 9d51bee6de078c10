"""Known errors, read from data files that carry their own example lines."""

import re
from dataclasses import dataclass
from pathlib import Path

from runwatch.logs.datafile import Section
from runwatch.model.records import Signature


@dataclass(frozen=True, slots=True)
class ErrorRule:
    signature: Signature
    needles: tuple[str, ...]
    match: str | None  # must hold too, where the needle alone could mislead
    examples: tuple[str, ...]

    def matches(self, text: str) -> bool:
        if not any(needle in text for needle in self.needles):
            return False
        return self.match is None or re.search(self.match, text) is not None


def read_signatures(path: Path) -> list[ErrorRule]:
    file = Section.read(path)
    file.allow("error")
    return [_error_rule(error) for error in file.sections("error")]


def _error_rule(error: Section) -> ErrorRule:
    error.allow("kind", "role", "title", "advice", "needle", "match", "example")
    signature = Signature(
        kind=error.need("kind", str),
        role=error.choice("role", ("cause", "symptom"), "cause"),
        title=error.need("title", str),
        advice=error.get("advice", str) or "",
    )
    return ErrorRule(
        signature, error.texts("needle"), error.get("match", str), error.texts("example")
    )

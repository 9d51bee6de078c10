"""Known errors, read from data files that carry their own example lines."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from runwatch.logs.datafile import Section
from runwatch.model.records import Role, Signature

ROLES: tuple[Role, ...] = get_args(Role)
_ERROR_ROLES = ("cause", "weak", "symptom", "wrapper")
_FLAGS = ("final", "anonymous", "interrupts", "carrier", "exit")
# How NCCL and CANN name the process that speaks, and how launchers name the one that ended.
_PROCESS = (
    re.compile(r"\[PID: ?(?P<pid>\d+)\]"),
    re.compile(r"^(?P<host>[\w.-]{1,80}):(?P<pid>\d+):\d+ \[(?P<device>\d+)\] "),
)
_ENDED = (
    re.compile(r"(?:local_rank: (?P<local_rank>\d+) )?\(pid: (?P<pid>\d+)\)"),
    re.compile(r"process rank (?P<rank>\d+) with PID \d+ on node (?P<host>\S+)"),
    re.compile(r"error: (?P<host>[\w.-]{1,80}): task (?P<task>\d+):"),
    re.compile(r"process (?P<child>\d+) terminated with"),
)


@dataclass(frozen=True, slots=True, eq=False)
class ErrorRule:
    signature: Signature
    needles: tuple[str, ...]
    match: re.Pattern[str] | None  # must hold too, where the needle alone could mislead
    unless: re.Pattern[str] | None
    extracts: tuple[re.Pattern[str], ...]
    examples: tuple[str, ...]

    def matches(self, text: str) -> bool:
        if not any(needle in text for needle in self.needles):
            return False
        if self.unless and self.unless.search(text):
            return False
        return self.match is None or self.match.search(text) is not None

    def facts(self, text: str) -> dict[str, str]:
        """What the named groups of its patterns find in the line."""
        common = _ENDED if self.signature.exit else _PROCESS
        found = (
            pattern.search(text) for pattern in (*common, self.match, *self.extracts) if pattern
        )
        return {k: v for each in found if each for k, v in each.groupdict().items() if v}


def read_signatures(path: Path) -> list[ErrorRule]:
    file = Section.read(path)
    file.allow("error")
    return [_error_rule(error) for error in file.sections("error")]


def _error_rule(error: Section) -> ErrorRule:
    error.allow(
        *("kind", "role", "title", "advice", "needle", "match", "unless", "extract", "example"),
        *("kind_after_start", *_FLAGS),
    )
    role = error.choice("role", ROLES, "cause")
    kind, title = (error.need(k, str) if role in _ERROR_ROLES else "" for k in ("kind", "title"))
    flags = {flag: bool(error.get(flag, bool)) for flag in _FLAGS}
    if flags["exit"]:
        flags |= {"final": True, "anonymous": True}
    advice, later = error.get("advice", str) or "", error.get("kind_after_start", str)
    if not (needles := error.texts("needle")):
        error.fail("needle", "is missing; add a piece of text that every such line holds")
    return ErrorRule(
        Signature(kind, role, title, advice, later, **flags),
        needles,
        _pattern(error, "match"),
        _pattern(error, "unless"),
        tuple(error.pattern("extract", source) for source in error.texts("extract")),
        error.texts("example"),
    )


def _pattern(error: Section, key: str) -> re.Pattern[str] | None:
    source = error.get(key, str)
    return error.pattern(key, source) if source else None

"""One line of the doctor's report."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from runwatch.model.text import plain

Outcome = Literal["ok", "note", "FAIL"]


@dataclass(frozen=True, slots=True)
class Check:
    outcome: Outcome
    topic: str
    result: str
    details: tuple[str, ...] = ()


def section(title: str, checks: Iterable[Check]) -> str:
    lines = [plain(title)]
    for check in checks:
        lines.append(f"  {check.outcome:4}  {check.topic:8}  {plain(check.result)}")
        lines += [f"{'':18}{plain(detail)}" for detail in check.details]
    return "\n".join(lines) + "\n"

"""What is wrong with a run."""

from dataclasses import dataclass
from typing import Literal

from runwatch.model.readings import LogId

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")


@dataclass(frozen=True, slots=True)
class Evidence:
    text: str
    log: LogId | None = None  # None when it comes from a process, a device or a connection
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str
    severity: Severity
    summary: str  # one sentence, with numbers
    advice: str
    evidence: tuple[Evidence, ...] = ()
    ranks: tuple[int, ...] = ()
    host: str | None = None
    step: int | None = None  # where it began
    active: bool = True

    def at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) >= SEVERITIES.index(severity)


@dataclass(frozen=True, slots=True)
class Cause:
    """Why a run died or hung."""

    kind: str
    summary: str
    rank: int | None = None
    host: str | None = None
    step: int | None = None

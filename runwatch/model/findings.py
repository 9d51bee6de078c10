"""What is wrong with a run."""

from dataclasses import dataclass
from typing import Literal

from runwatch.model.readings import LogId

Severity = Literal["info", "warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("info", "warning", "critical")

CAUSE_KINDS = (
    *("oom", "host_oom", "nan", "loss_scale_collapse", "exception", "hardware", "network"),
    *("collective_timeout", "dataloader", "storage", "rendezvous", "scheduler", "segfault"),
    *("killed", "hang"),
)


@dataclass(frozen=True, slots=True)
class Evidence:
    """A line of a log, or a reading in words, that supports a finding."""

    text: str
    log: LogId | None = None  # None when it comes from a process, a device or a connection
    line: int | None = None


@dataclass(frozen=True, slots=True)
class Finding:
    """One problem with a run or a host: what happened, where, the evidence and what to do.

    Detectors make them; the app, the reports and the alerts show them. Code goes by `kind` and the
    other fields, never by the wording of `summary`.
    """

    kind: str
    severity: Severity
    summary: str  # one sentence, with numbers
    advice: str
    evidence: tuple[Evidence, ...] = ()
    ranks: tuple[int, ...] = ()
    host: str | None = None
    step: int | None = None  # where it began
    active: bool = True
    symptoms: "tuple[Finding, ...]" = ()  # what other ranks and the launcher said in consequence
    from_error: bool = False  # it rests on an error message, not on figures
    brief: str | None = None  # the summary without the error message that it quotes
    is_cause: bool = False  # the run's `cause` is made from this finding
    device: int | None = None  # its index on `host`, if one device is at fault
    traceback: tuple[str, ...] = ()  # of the error that it rests on, without ranks' prefixes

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
    ranks: tuple[int, ...] = ()  # all that are at fault, where there are several
    device: int | None = None  # its index on `host`

    @classmethod
    def of(cls, finding: Finding) -> "Cause":
        rank = finding.ranks[0] if len(finding.ranks) == 1 else None
        return cls(finding.kind, finding.summary, rank, finding.host, finding.step)

"""What changed from one snapshot to the next."""

from dataclasses import dataclass

from runwatch.model.findings import Finding, Severity
from runwatch.model.snapshot import Host, Run


@dataclass(frozen=True, slots=True)
class FindingEvent:
    """A finding appeared, changed its severity, or was resolved."""

    at: float
    run: Run | None  # None for a finding about a host
    finding: Finding
    incident: int  # stays while the wording, the severity or the diagnosis changes
    old: bool = False  # it was there before the watch began
    resolved: bool = False
    was: Severity | None = None  # the incident's severity until now
    superseded: bool = False  # resolved only because a better diagnosis took its place

    def is_news(self, severity: Severity) -> bool:
        """Whether the incident has just reached this severity."""
        fresh = not (self.old or self.resolved) and self.was not in ("critical", severity)
        return fresh and self.finding.at_least(severity)


@dataclass(frozen=True, slots=True)
class RunEvent:
    """A run appeared, or its state or its cause changed."""

    at: float
    run: Run
    old: bool = False


@dataclass(frozen=True, slots=True)
class HostEvent:
    """A host appeared, or its state changed."""

    at: float
    host: Host
    old: bool = False


Event = FindingEvent | RunEvent | HostEvent

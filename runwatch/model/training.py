"""One training across its launches."""

from dataclasses import dataclass

from runwatch.model.findings import Finding


@dataclass(frozen=True, slots=True)
class Training:
    """A chain of two or more runs, each of which resumed from a checkpoint of an earlier one."""

    name: str
    runs: tuple[str, ...]  # their ids, oldest first
    steps_lost: int | None = None
    goodput: float | None = None  # the time of the steps that were kept, over the wall time
    findings: tuple[Finding, ...] = ()  # each also stands in the run where it showed

"""Why a run died, by its logs and by what the detectors found."""

from collections.abc import Sequence
from dataclasses import dataclass

from runwatch.findings.causes.folding import Errors
from runwatch.model.findings import Cause, Finding
from runwatch.runs.run import RunFacts


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: tuple[Finding, ...]  # the detectors' and the errors', with symptoms folded in
    cause: Cause | None  # the best explanation, should the run turn out to be dead or hung
    dead: bool  # the logs themselves show that it ended in failure


class Diagnoser:
    """One for each run."""

    def diagnose(self, run: RunFacts, detected: Sequence[Finding]) -> Diagnosis:
        errors = list(Errors().check(run, 0))
        fatal = next((finding for finding in errors if finding.active), None)
        cause = Cause.of(fatal) if fatal else None
        return Diagnosis((*errors, *detected), cause, fatal is not None)

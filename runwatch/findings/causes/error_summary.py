"""What a run's error lines say by themselves: possible causes, and errors that it survived."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runwatch.findings.causes.caught_errors import was_logged
from runwatch.findings.causes.error_findings import (
    error_finding,
    find_root_error,
    symptom_findings,
    symptoms_only_finding,
)
from runwatch.findings.causes.error_groups import ErrorGroup, group_errors
from runwatch.findings.causes.error_ranks import LocatedError, implied_world_size
from runwatch.findings.causes.precedence import PRECEDENCE, Basis, Candidate
from runwatch.findings.causes.stalled_before_kill import silence_before_kill
from runwatch.findings.causes.survived_errors import (
    close_survived_errors,
    shows_death,
    split_survived,
    without_harmless,
)
from runwatch.model.findings import Cause, Finding
from runwatch.runs.run import RunData

_MAX_FINDINGS = 20


@dataclass(frozen=True, slots=True)
class ErrorSummary:
    candidates: tuple[Candidate, ...] = ()
    others: tuple[Finding, ...] = ()  # errors that are neither the cause nor its symptoms
    fatal: bool = False  # the lines show that the run died


class ErrorSummarizer:
    """One for each run. It goes through the errors again only when they have changed."""

    def __init__(self) -> None:
        self._inputs: object = None
        self._summary = ErrorSummary()

    def summarize(self, run: RunData) -> ErrorSummary:
        close_survived_errors(run)
        if (inputs := _inputs(run)) != self._inputs:
            self._inputs, self._summary = inputs, _summarize(run)
        return self._summary


def _inputs(run: RunData) -> object:
    unsettled = any(log.errors.open or log.unfinished_errors for log in run.logs)
    return (
        [(log.id, log.errors.changes, log.unfinished_errors) for log in run.logs],
        (run.world_size, len(run.members), len(run.timeline.restarts)),
        unsettled and (run.step, run.completed, any(member.gone_at for member in run.members)),
        unsettled and [log.modified_at for log in run.logs],
        unsettled and run.evidence,  # the advice depends on it
    )


def _summarize(run: RunData) -> ErrorSummary:
    past, errors = map(without_harmless, split_survived(run))
    fatal = shows_death(run, errors)
    if run.completed and not fatal:
        past, errors = past + errors, []
    history = tuple(_history(run, past))
    ending = silence_before_kill(run, errors)
    stalled = ending.stalled if ending else None
    groups = group_errors(errors, started=run.step is not None, stalled=stalled)
    if not groups:
        return ErrorSummary(others=history)
    if not fatal and groups[0].kind != "hang":
        # It may have been caught, and the log may simply end before the next step.
        informative = filter(_is_informative, groups[:_MAX_FINDINGS])
        unconfirmed = [error_finding(run, group, "info") for group in informative]
        return ErrorSummary(others=(*unconfirmed, *history))

    independent = [group for group in groups[1:] if _is_independent(group, groups[0])]
    independent = independent[:_MAX_FINDINGS]
    related = [group for group in groups if group not in independent]
    candidates = [_leading_error(run, related, errors)]
    if ending and ending.stalled:
        hang = ending.as_hang(run)
        candidates.append(Candidate(Basis.STALL_BEFORE_KILL, hang, Cause.of(hang)))
    warnings = [error_finding(run, group, "warning") for group in independent]
    return ErrorSummary(tuple(candidates), (*warnings, *history), fatal)


def _leading_error(
    run: RunData, groups: Sequence[ErrorGroup], errors: Sequence[LocatedError]
) -> Candidate:
    """The first of the groups, with the rest as its symptoms."""
    lead, as_symptoms = groups[0], symptom_findings(run, groups)
    if lead.basis is Basis.SYMPTOM:
        return Candidate(lead.basis, symptoms_only_finding(run, groups), None, as_symptoms)
    finding, rank = find_root_error(run, groups, errors, implied_world_size(run, errors))
    finding = replace(finding, symptoms=symptom_findings(run, groups[1:]))
    hosts = (located.host for located in lead.errors if rank is not None and located.rank == rank)
    cause = replace(Cause.of(finding), rank=rank, host=finding.host or next(hosts, None))
    was_caught = all(each.error.caught or was_logged(each) for each in errors)
    return Candidate(lead.basis, finding, cause, as_symptoms, was_caught)


def _is_informative(group: ErrorGroup) -> bool:
    is_bare_exit = group.signature.exit and group.basis is Basis.DOUBTFUL_ERROR
    return group.basis is not Basis.SYMPTOM and not is_bare_exit


def _is_independent(group: ErrorGroup, lead: ErrorGroup) -> bool:
    """Another error that other ranks raised, and that is no known consequence."""
    if group.basis is not Basis.ERROR or lead.kind in PRECEDENCE[Basis.NODE_FAULT].kinds:
        return False
    on_other_ranks = bool(group.ranks) and set(group.ranks).isdisjoint(lead.ranks)
    return on_other_ranks and any(located.uncaught for located in group.errors)


def _history(run: RunData, errors: Sequence[LocatedError]) -> Iterator[Finding]:
    """Survived errors are information, and a crash that took a restart is a warning."""
    groups = group_errors(errors, started=True)
    crashes: list[ErrorGroup] = []
    if any(located.signature.exit for located in errors):
        fatal = list(filter(_is_crash, groups))
        crashes = [group for group in fatal if group.basis is Basis.ERROR] or fatal[:1]
    aftermath, caught = [], []
    for group in groups:
        if group in crashes:
            continue
        if crashes and group.basis not in (Basis.ERROR, Basis.SUPERSEDED_ERROR):
            aftermath.append(group)
        elif _is_informative(group):
            caught.append(group)
    for group in [*crashes, *caught][:_MAX_FINDINGS]:
        finding = error_finding(run, group, "warning" if group in crashes else "info", active=False)
        symptoms = symptom_findings(run, aftermath, active=False) if group in crashes[:1] else ()
        yield replace(finding, symptoms=symptoms)


def _is_crash(group: ErrorGroup) -> bool:
    fatal = any(located.uncaught or located.signature.final for located in group.errors)
    from_outside = group.signature.interrupts or group.kind in ("scheduler", "hang")
    return fatal and _is_informative(group) and not from_outside

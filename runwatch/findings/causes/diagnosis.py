"""Why a run died, by its logs and by what the detectors found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runwatch.findings.causes.faults import Fault, ranks_in_all
from runwatch.findings.causes.folding import blame, finding_of, symptoms_of, unexplained
from runwatch.findings.causes.ordering import Group, Weight, ordered
from runwatch.findings.causes.standstill import ending_of
from runwatch.findings.causes.survival import settle, shows_death, split
from runwatch.model.findings import Cause, Finding
from runwatch.runs.run import RunFacts

_MOST_FINDINGS = 20
_MACHINE = ("hardware", "host_oom")
_NUMBERS = ("loss_scale_collapse", "nan")
_ENDINGS = ("scheduler", "killed")
_NO_CRASH = ("scheduler", "hang")


@dataclass(frozen=True, slots=True)
class Diagnosis:
    findings: tuple[Finding, ...]  # the detectors' and the errors', with symptoms folded in
    cause: Cause | None  # the best explanation, should the run turn out to be dead or hung
    dead: bool  # the logs themselves show that it ended in failure


@dataclass(frozen=True, slots=True)
class _Reading:
    """What the error lines say by themselves."""

    others: tuple[Finding, ...] = ()
    dead: bool = False
    first: Finding | None = None
    cause: Cause | None = None
    firm: bool = False  # `first` is more than a timeout, or than the way the run was ended


class Diagnoser:
    """One for each run. It reads the errors again only when they have changed."""

    def __init__(self) -> None:
        self._state: object = None
        self._reading = _Reading()

    def diagnose(self, run: RunFacts, detected: Sequence[Finding]) -> Diagnosis:
        settle(run)
        if (state := _state(run)) != self._state:
            self._state, self._reading = state, _read(run)
        reading, first = self._reading, self._reading.first
        lost_rank = not run.completed and any(member.gone_at for member in run.members)
        prior = _prior(detected, reading, ended=reading.dead or lost_rank)
        if prior is None:
            echoes = [f for f in detected if first and f.active and f.kind == first.kind]
            if first and echoes:
                first = replace(first, symptoms=(*echoes, *first.symptoms))
            rest = (finding for finding in detected if finding not in echoes)
            findings = (*filter(None, [first]), *reading.others, *rest)
            return Diagnosis(findings, reading.cause, reading.dead)
        aftermath = (replace(first, severity="info", symptoms=()), *first.symptoms) if first else ()
        rest = (finding for finding in detected if finding is not prior)
        findings = (replace(prior, symptoms=(*prior.symptoms, *aftermath)), *reading.others, *rest)
        return Diagnosis(findings, Cause.of(prior), reading.dead or prior.kind in _MACHINE)


def _state(run: RunFacts) -> object:
    unsettled = any(log.errors.open or log.unfinished_errors for log in run.logs)
    return (
        [(log.id, log.errors.changes, log.unfinished_errors) for log in run.logs],
        (run.world_size, len(run.members), len(run.timeline.restarts)),
        unsettled and (run.step, run.completed, any(member.gone_at for member in run.members)),
        unsettled and [log.modified_at for log in run.logs],
    )


def _prior(detected: Sequence[Finding], reading: _Reading, ended: bool) -> Finding | None:
    """A detector's finding that explains more than the error lines do."""
    grave = [finding for finding in detected if finding.active and finding.severity == "critical"]
    machine = (finding for kind in _MACHINE for finding in grave if finding.kind == kind)
    if ended and (found := next(machine, None)):
        first = reading.first
        if not (first and reading.firm):
            return found
        if first.kind != found.kind and not set(found.ranks).isdisjoint(first.ranks):
            return found
    numbers = [finding for kind in _NUMBERS for finding in grave if finding.kind == kind]
    return None if reading.firm else min(numbers, key=lambda f: f.step or 0, default=None)


def _read(run: RunFacts) -> _Reading:
    past, faults = split(run)
    dead = shows_death(run, faults)
    if run.completed and not dead:
        past, faults = past + faults, []
    history = tuple(_history(run, past))
    ending = ending_of(run, faults)
    groups = ordered(faults, run.step is not None, ending.stood_still if ending else None)
    if not groups:
        return _Reading(history)
    lead = groups[0]
    if not dead and lead.kind != "hang":
        # It may have been caught, and the log may simply end before the next step.
        doubts = [finding_of(run, g, "info") for g in groups[:_MOST_FINDINGS] if _is_telling(g)]
        return _Reading((*doubts, *history))
    if ending and ending.stood_still and (lead.kind in _ENDINGS or lead.weight > Weight.WEAK):
        first = replace(ending.as_hang(run), symptoms=symptoms_of(run, groups))
        return _Reading(history, dead, first, Cause.of(first))
    if lead.weight == Weight.SYMPTOM:
        return _Reading(history, dead, unexplained(run, groups))
    first, rank = blame(run, groups, faults, ranks_in_all(run, faults))
    apart = [group for group in groups[1:] if _is_independent(group, lead)][:_MOST_FINDINGS]
    first = replace(first, symptoms=symptoms_of(run, [g for g in groups[1:] if g not in apart]))
    hosts = (fault.host for fault in lead.faults if rank is not None and fault.rank == rank)
    cause = Cause(first.kind, first.summary, rank, first.host or next(hosts, None), first.step)
    others = (*(finding_of(run, group, "warning") for group in apart), *history)
    firm = lead.weight < Weight.WEAK and lead.kind not in _ENDINGS
    return _Reading(others, dead, first, cause, firm)


def _is_telling(group: Group) -> bool:
    return group.weight < Weight.SYMPTOM and not (
        group.signature.exit and group.weight > Weight.WEAK
    )


def _is_independent(group: Group, lead: Group) -> bool:
    """Another error that other ranks raised, and that is no known consequence."""
    elsewhere = bool(group.ranks) and set(group.ranks).isdisjoint(lead.ranks)
    raised = any(fault.uncaught for fault in group.faults)
    return group.weight == Weight.CAUSE and raised and elsewhere and lead.kind not in _MACHINE


def _history(run: RunFacts, faults: Sequence[Fault]) -> Iterator[Finding]:
    """Survived errors are information, and a crash that took a restart is a warning."""
    groups = ordered(faults, started=True)
    crashed = any(fault.signature.exit for fault in faults)
    crashes = [group for group in groups if crashed and _is_crash(group)]
    crashes = [group for group in crashes if group.weight == Weight.CAUSE] or crashes[:1]
    aftermath = [g for g in groups if crashes and g not in crashes and g.weight >= Weight.WEAK]
    caught = [g for g in groups if g not in crashes and g not in aftermath and _is_telling(g)]
    for group in [*crashes, *caught][:_MOST_FINDINGS]:
        finding = finding_of(run, group, "warning" if group in crashes else "info", active=False)
        symptoms = symptoms_of(run, aftermath, active=False) if group in crashes[:1] else ()
        yield replace(finding, symptoms=symptoms)


def _is_crash(group: Group) -> bool:
    fatal = any(fault.uncaught or fault.signature.final for fault in group.faults)
    return (
        fatal and _is_telling(group) and not (group.signature.interrupts or group.kind in _NO_CRASH)
    )

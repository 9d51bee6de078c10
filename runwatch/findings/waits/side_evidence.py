"""Follow the waits in a run's side evidence, and let them refine its cause."""

import re
from collections.abc import Sequence
from dataclasses import replace

from runwatch.evidence.kind import Socket, all_kinds
from runwatch.evidence.report import RankReport
from runwatch.findings.causes.precedence import Basis, Candidate
from runwatch.findings.waits.culprits import follow_waits
from runwatch.findings.waits.processes import Processes
from runwatch.findings.waits.standstill import stood_still
from runwatch.findings.waits.wording import TIMEOUT, waits_finding
from runwatch.model.findings import Cause, Finding
from runwatch.runs.evidence import FoundReport
from runwatch.runs.run import RunData

_STEP_LAG_S = 60  # another rank may still log a step just after a fault
_SAYS_NO_WHY = (Basis.SYMPTOM, Basis.JOB_FAILED, Basis.VANISHED)


class WaitFollower:
    """One for each run. It builds the graph again only when the evidence has changed."""

    def __init__(self) -> None:
        self._inputs: object = None
        self._finding: Finding | None = None

    def follow(self, run: RunData) -> Finding | None:
        if not run.evidence.reports:
            return None
        if (inputs := (run.evidence, _stepped_at(run), run.shown_step is None)) != self._inputs:
            self._inputs, self._finding = inputs, _follow(run)
        return self._finding


def refine_cause(chosen: Candidate | None, waits: Finding) -> Candidate:
    """Evidence says more than a timeout, a hang or a symptom, and less than a real error."""
    if chosen is None or chosen.basis in _SAYS_NO_WHY:
        if chosen and not _names_a_place(waits):
            return chosen
        as_symptoms = chosen.as_symptoms if chosen else ()
        refined = replace(waits, symptoms=as_symptoms)
        return Candidate(Basis.WEAK_ERROR, refined, _cause(refined))
    finding = chosen.finding
    is_weak = chosen.basis is Basis.WEAK_ERROR
    is_wait = finding.kind == "hang" or (is_weak and finding.kind == TIMEOUT)
    # A peer's death can cause a weak line too, but only a fault is better proof than that line.
    yields_to_fault = is_weak and finding.kind in ("network", "rendezvous", "killed")
    if not is_wait and not (yields_to_fault and is_fault(waits)):
        return chosen
    if chosen.basis is Basis.HANG and finding.ranks and not is_fault(waits):
        refined = _confirmed_hang(finding, waits)
    else:
        refined = refine_finding(finding, waits)
    if refined is finding:
        return chosen
    return Candidate(chosen.basis, refined, _cause(refined))


def refine_finding(finding: Finding, waits: Finding) -> Finding:
    """A timeout, a stall or a hang, with the chain of waits behind it."""
    if finding.ranks and not _names_a_place(waits):
        return finding
    keeps_kind = not is_fault(waits) or finding.kind == "stall"
    return replace(
        waits,
        kind=finding.kind if keeps_kind else waits.kind,
        severity=finding.severity,
        summary=waits.summary if finding.from_error else f"{_lead(finding)}. {waits.summary}",
        evidence=tuple(dict.fromkeys((*waits.evidence, *finding.evidence))),
        step=finding.step,
        symptoms=finding.symptoms,
        from_error=finding.from_error,
    )


def _confirmed_hang(hang: Finding, waits: Finding) -> Finding:
    """What was seen of a process is surer than the waits, which are told only if they agree."""
    if waits.ranks != hang.ranks:
        return hang
    evidence = tuple(dict.fromkeys((*hang.evidence, *waits.evidence)))
    return replace(hang, summary=f"{hang.summary}. {waits.summary}", evidence=evidence)


def is_fault(waits: Finding) -> bool:
    return waits.kind != TIMEOUT


def _names_a_place(waits: Finding) -> bool:
    return is_fault(waits) or bool(waits.ranks or waits.host)


def _cause(finding: Finding) -> Cause:
    return replace(Cause.of(finding), ranks=finding.ranks if len(finding.ranks) > 1 else ())


def _lead(finding: Finding) -> str:
    """Its first clause, which says for how long there was no step."""
    return re.split(r"[;:.] ", finding.summary)[0]


def _stepped_at(run: RunData) -> float | None:
    """Copies' times say nothing of which came first."""
    return None if run.evidence.folder else run.stepped_at


def _follow(run: RunData) -> Finding | None:
    evidence, since = run.evidence, _stepped_at(run) or 0
    current = [told for each in evidence.reports if (told := _since_last_step(each, since))]
    processes = Processes(
        ((_host(each, run), _identified(each)) for each in current), run.world_size or 0
    )
    expected = _kinds_that_list_members(current)
    found = {each.rank for each in current if each.kind in expected}

    def was_looked_for(rank: int) -> bool:
        if evidence.folder is not None:  # a file that could not be read may be that rank's
            return bool(expected) and not evidence.problems
        return rank in found or any(rank in evidence.missing.get(kind, ()) for kind in expected)

    verdict = follow_waits(processes, was_looked_for)
    if verdict is None:
        return None
    has_log = run.shown_step is not None or any(all_kinds()[each.kind].is_log for each in current)
    if evidence.folder is not None and not has_log and not stood_still(current, processes, verdict):
        return None
    for process in verdict.culprits:
        process.host = run.rank_map.host_of(process.rank) or process.host
    return waits_finding(verdict)


def _since_last_step(found: FoundReport, stepped_at: float) -> FoundReport | None:
    """What was written before the last step is of trouble that the run got over."""
    report = found.report
    if report.port:
        return None
    if (found.modified_at or found.fetched_at) >= stepped_at:
        earliest = stepped_at - _STEP_LAG_S
        faults = tuple(each for each in report.faults if each.at is None or each.at >= earliest)
        return replace(found, report=replace(report, faults=faults))
    if not all_kinds()[found.kind].is_log:
        return None
    joined = tuple(replace(each, begun=None, completed=None) for each in report.memberships)
    return replace(found, report=RankReport(report.identity, joined))


def _kinds_that_list_members(reports: Sequence[FoundReport]) -> set[str]:
    kinds = {
        each.kind
        for each in reports
        if any(one.members or one.spans_job for one in each.report.memberships)
    }
    return {kind for kind in kinds if not all_kinds()[kind].is_log}


def _tells_of_others(found: FoundReport) -> bool:
    return isinstance(all_kinds()[found.kind].place, Socket)


def _host(found: FoundReport, run: RunData) -> str | None:
    if not _tells_of_others(found):
        return found.host
    identity = found.report.identity
    return run.rank_map.host_of(identity.rank) or identity.node_address


def _identified(found: FoundReport) -> RankReport:
    """With the rank and the id of the process for which it was fetched."""
    report, identity = found.report, found.report.identity
    if _tells_of_others(found):
        return report
    rank = identity.rank if found.rank is None else found.rank
    return replace(report, identity=replace(identity, rank=rank, pid=found.pid or identity.pid))

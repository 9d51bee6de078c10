"""Join what the errors, the detectors and the scheduler say into a run's state and its cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from runwatch.findings.causes.cause_place import with_place
from runwatch.findings.causes.error_summary import ErrorSummary
from runwatch.findings.causes.network_suspects import downed_links, with_suspect_nodes
from runwatch.findings.causes.precedence import PRECEDENCE, Basis, Candidate, choose_cause
from runwatch.findings.run_state import lost_with_node, state_of, vanished
from runwatch.findings.scheduler import job_verdict, scheduled_state
from runwatch.findings.waits.side_evidence import refine_cause, refine_finding
from runwatch.model.findings import Cause, Finding
from runwatch.model.snapshot import RunState
from runwatch.runs.run import RunData


@dataclass(frozen=True, slots=True)
class Diagnosis:
    state: RunState
    findings: tuple[Finding, ...]  # the cause's first, with its symptoms folded in
    cause: Cause | None = None
    basis: Basis | None = None  # of the cause


def diagnose(
    run: RunData,
    errors: ErrorSummary,
    detected: Sequence[Finding],
    stall: Finding | None,
    now: float,
    interval_s: float,
    waits: Finding | None = None,
) -> Diagnosis:
    """`stall` is the hang detector's finding, which counts only if nothing has died.

    `waits` is what the side evidence says. It counts only once the steps have ceased.
    """
    lost_a_rank = not run.completed and any(member.gone_at for member in run.members)
    node_faults = list(_critical(detected, Basis.NODE_FAULT)) if errors.fatal or lost_a_rank else []
    if reboot := lost_with_node(run):
        node_faults.append(_silent_death(Basis.NODE_REBOOTED, reboot))
    died = errors.fatal or bool(node_faults)
    verdict = job_verdict(run, errors, died)
    died = died or verdict is not None or (waits is not None and _has_only_evidence(run))
    state = scheduled_state(run, died, state_of(run, died, stall is not None, now, interval_s))

    # Of a collapsed loss scale and a NaN loss, the earlier caused the later.
    broken_loss = sorted(_critical(detected, Basis.BROKEN_LOSS), key=lambda c: c.finding.step or 0)
    candidates = [*errors.candidates, *node_faults, *broken_loss[:1], *filter(None, [verdict])]
    candidates += downed_links(detected) if errors.fatal else ()
    others = [*errors.others, *detected]
    if state == "failed" and not died:
        candidates.append(_silent_death(Basis.VANISHED, vanished(run)))
    hung = False
    if state == "stalled" and stall and not died:
        hung = stall.kind == "hang"
        if hung:
            candidates.append(Candidate(Basis.HANG, stall, Cause.of(stall)))
        else:
            others.append(refine_finding(stall, waits) if waits else stall)
    if waits and state == "unknown" and not died:  # nothing shows that it is what ended the run
        others.append(replace(waits, severity="warning"))

    chosen = choose_cause(candidates)
    if waits and (state == "failed" or (chosen and (hung or (died and state == "stalled")))):
        candidates = [each for each in candidates if each is not chosen]
        chosen = refine_cause(chosen, waits)
    if chosen is None:
        return Diagnosis(state, _confirmed(others, state))
    lead, *rest = _with_symptoms(chosen, candidates, others)
    is_over = state in ("failed", "unknown") or hung or (died and state in ("stalled", "finished"))
    if not is_over or chosen.cause is None:
        return Diagnosis(state, _confirmed([lead, *rest], state))
    cause = with_place(chosen.cause, chosen, run.ranks)
    rest = with_suspect_nodes(rest, lead)
    return Diagnosis(state, (replace(lead, is_cause=True), *rest), cause, chosen.basis)


def _has_only_evidence(run: RunData) -> bool:
    """Whether it is a gathered folder with no training log to say how the run stands."""
    return run.evidence.folder is not None and run.shown_step is None and not run.completed


def _silent_death(basis: Basis, finding: Finding) -> Candidate:
    return Candidate(basis, finding, Cause.of(finding), (replace(finding, severity="info"),))


def _critical(detected: Sequence[Finding], basis: Basis) -> Iterator[Candidate]:
    for finding in detected:
        is_critical = finding.active and finding.severity == "critical"
        if is_critical and finding.kind in PRECEDENCE[basis].kinds:
            yield Candidate(basis, finding, Cause.of(finding))


def _with_symptoms(
    chosen: Candidate, candidates: Sequence[Candidate], others: Sequence[Finding]
) -> list[Finding]:
    """The chosen finding, with all that follows from it beneath it; then the unrelated ones."""
    lead = chosen.finding
    symptoms, unrelated = [], []
    for finding in others:
        confirms_error = lead.from_error and not finding.from_error and finding.kind == lead.kind
        if confirms_error and finding.active:
            symptoms.append(finding)
        elif finding is not lead:
            unrelated.append(finding)
    symptoms += lead.symptoms
    for candidate in candidates:
        if candidate is not chosen:
            symptoms += candidate.as_symptoms
    return [replace(lead, symptoms=tuple(symptoms)), *unrelated]


def _confirmed(findings: Sequence[Finding], state: RunState) -> tuple[Finding, ...]:
    """An error may have been caught, so it is no alarm until the run stops or a rank ends."""
    if state not in ("running", "starting"):
        return tuple(findings)
    return tuple(
        replace(each, severity="info") if each.from_error and each.active else each
        for each in findings
    )

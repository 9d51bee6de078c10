"""Run every detector over a run, and say how the run stands."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from runwatch.findings.causes.diagnosis import Diagnoser, Diagnosis
from runwatch.findings.detector import Detector, detectors
from runwatch.findings.hang import Hang
from runwatch.findings.policy import Policy
from runwatch.findings.scheduler import scheduled_state, scheduler_notes, with_verdict
from runwatch.findings.stacks import group_stacks
from runwatch.findings.state import state_of, vanished
from runwatch.findings.trend import trend_of
from runwatch.model.findings import SEVERITIES, Cause, Finding
from runwatch.model.setup import SETTINGS, VERSIONS
from runwatch.model.snapshot import Rank, Run, RunState
from runwatch.runs.ranks import latest_values
from runwatch.runs.run import RunFacts


class Examiner:
    def __init__(self, run: RunFacts, policy: Policy) -> None:
        self._run = run
        self._policy = policy
        self._detectors: dict[type[Detector], Detector] = {}
        self._revision: int | None = None
        self._hang = Hang(**policy.thresholds.get(Hang.kind, {}))
        self._diagnoser = Diagnoser()

    def examine(self, now: float) -> Run:
        run, timeline, policy = self._run, self._run.timeline, self._policy
        stacks = group_stacks(run.members)
        diagnosis = self._diagnoser.diagnose(run, self._wanted(self._detect(now)))
        diagnosis = with_verdict(run, diagnosis)
        stall = self._hang.check(run, now, stacks, policy.hang_after_s)
        state = state_of(run, diagnosis, stall, now, policy.interval_s)
        state = scheduled_state(run, diagnosis, state)
        findings, cause = _conclude(run, state, diagnosis, stall)
        findings = self._wanted(findings)
        findings.sort(key=lambda finding: _urgency(finding, cause))
        if any(log.partial for log in run.logs):
            findings = list(map(_without_line_numbers, findings))
        latest = latest_values(timeline.current)
        timed = {"step_time_s": run.pace_s} if run.pace_s and "step_time_s" not in latest else {}
        setup = run.setup
        return Run(
            id=run.id,
            state=state,
            world_size=run.world_size,
            formats=tuple(format.name for format in run.formats),
            logs=tuple(log.id for log in run.logs),
            step=run.step,
            total_steps=run.total_steps,
            eta_s=run.seconds_left if state == "running" else None,
            written_at=run.stepped_at,
            table=timeline.whole,
            latest=latest | timed,
            derived=timeline.derived.union(timed),
            restarts=timeline.restarts,
            evaluations=run.steps_before("evaluation"),
            checkpoints=run.steps_before("checkpoint"),
            trend=trend_of(timeline.current, findings, run.has_policy_loss),
            ranks=_with_blame(run.ranks, cause if state == "failed" else None),
            findings=tuple(findings),
            cause=cause,
            stacks=stacks,
            notes=(*scheduler_notes(run, cause), *_notes(run, state)),
            settings={name: setup[name] for name in SETTINGS if name in setup},
            versions={name: setup[name] for name in VERSIONS if name in setup},
        )

    def _detect(self, now: float) -> Iterator[Finding]:
        rewritten = self._revision != self._run.timeline.revision
        self._revision = self._run.timeline.revision
        for kind in detectors():
            if kind not in self._detectors or (rewritten and kind.reads_steps):
                self._detectors[kind] = kind(**self._policy.thresholds.get(kind.kind, {}))
            yield from self._detectors[kind].check(self._run, now)

    def _wanted(self, findings: Iterable[Finding]) -> list[Finding]:
        return [each for each in findings if each.kind not in self._policy.switched_off]


def _conclude(
    run: RunFacts, state: RunState, diagnosis: Diagnosis, stall: Finding | None
) -> tuple[Sequence[Finding], Cause | None]:
    """The findings and the cause, in the light of the run's state."""
    findings = diagnosis.findings
    if state == "failed":
        if diagnosis.dead:
            return findings, diagnosis.cause
        return (*findings, vanished(run)), Cause.of(vanished(run))
    if state == "stalled" and stall:
        if diagnosis.dead:  # the error explains the silence
            return findings, diagnosis.cause
        return (*findings, stall), Cause.of(stall) if stall.kind == "hang" else None
    if state in ("running", "starting"):
        return [_unconfirmed(each) if each.from_error else each for each in findings], None
    return findings, diagnosis.cause if state == "unknown" or diagnosis.dead else None


def _unconfirmed(error: Finding) -> Finding:
    """An error may have been caught, so it is no alarm until the run stops or a rank ends."""
    return replace(error, severity="info") if error.active else error


def _urgency(finding: Finding, cause: Cause | None) -> tuple[bool, bool, int]:
    is_cause = cause is not None and cause.summary == finding.summary
    return not is_cause, not finding.active, -SEVERITIES.index(finding.severity)


def _with_blame(ranks: Sequence[Rank], cause: Cause | None) -> tuple[Rank, ...]:
    if cause is None or cause.rank is None:
        return tuple(ranks)
    return tuple(replace(r, state="failed") if r.rank == cause.rank else r for r in ranks)


def _without_line_numbers(finding: Finding) -> Finding:
    return replace(
        finding,
        evidence=tuple(replace(each, line=None) for each in finding.evidence),
        symptoms=tuple(map(_without_line_numbers, finding.symptoms)),
    )


def _notes(run: RunFacts, state: RunState) -> Iterator[str]:
    traits = [format.traits for format in run.formats]
    lacks_loss = "loss" not in run.timeline.current.columns
    if 0 < len(run.members) < (run.world_size or 0):
        note = f"{len(run.members)} of {run.world_size} ranks seen"
        printer = next(filter(None, (each.loss_rank for each in traits)), None)
        if lacks_loss:
            note += f"; {printer} prints the loss" if printer else "; the loss may be elsewhere"
        yield f"{note}. Name the job's other hosts too"
    elif lacks_loss:
        yield from filter(None, (each.without_loss for each in traits))
    if run.ended_at and state != "failed" and not run.completed:
        yield "Its ranks have ended with no error; the log does not say that it reached its end"

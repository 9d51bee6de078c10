"""Run every detector over a run, and say how the run stands."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from runwatch.findings.detector import Detector
from runwatch.findings.errors import Errors
from runwatch.findings.nan import NanLoss
from runwatch.findings.spike import LossSpike
from runwatch.findings.unreachable import UnreachableHosts
from runwatch.model.findings import SEVERITIES, Cause, Finding
from runwatch.model.snapshot import Run, RunState
from runwatch.runs.ranks import latest_values
from runwatch.runs.run import RunFacts

DETECTORS: tuple[Callable[[], Detector], ...] = (Errors, NanLoss, LossSpike, UnreachableHosts)


class Examiner:
    def __init__(self, run: RunFacts) -> None:
        self._run = run
        self._detectors: list[Detector] = []
        self._revision: int | None = None

    def examine(self, now: float) -> Run:
        run, timeline = self._run, self._run.timeline
        if self._revision != timeline.revision:
            self._revision, self._detectors = timeline.revision, [make() for make in DETECTORS]
        findings = [finding for d in self._detectors for finding in d.check(run, now)]
        if any(log.partial for log in run.logs):
            findings = list(map(_without_line_numbers, findings))
        findings.sort(key=lambda f: (not f.active, -SEVERITIES.index(f.severity)))
        fatal = next((f for f in findings if f.active and f.severity == "critical"), None)
        state = _state(run, fatal, now)
        cause = _cause(fatal) if fatal and state == "failed" else None
        blamed = fatal.ranks if fatal and cause else ()
        going = state in ("running", "stalled")
        latest = latest_values(timeline.current)
        timed = {"step_time_s": run.pace_s} if run.pace_s and "step_time_s" not in latest else {}
        return Run(
            id=run.id,
            state=state,
            world_size=run.world_size,
            formats=tuple(format.name for format in run.formats),
            logs=tuple(log.id for log in run.logs),
            step=run.step,
            total_steps=run.total_steps,
            eta_s=_seconds_left(run) if going else None,
            written_at=run.stepped_at,
            table=timeline.whole,
            latest=latest | timed,
            derived=timeline.derived.union(timed),
            restarts=timeline.restarts,
            ranks=tuple(replace(r, state="failed") if r.rank in blamed else r for r in run.ranks),
            findings=tuple(findings),
            cause=cause,
            notes=tuple(_notes(run)),
        )


def _seconds_left(run: RunFacts) -> float | None:
    pace_s, step, total = run.pace_s, run.step, run.total_steps
    return max(total - step, 0) * pace_s if pace_s and total and step is not None else None


def _without_line_numbers(finding: Finding) -> Finding:
    return replace(finding, evidence=tuple(replace(e, line=None) for e in finding.evidence))


def _state(run: RunFacts, fatal: Finding | None, now: float) -> RunState:
    if run.alive:
        # With no log, or only part of the job in view, it may well be training.
        sees_all = run.logs and len(run.members) >= (run.world_size or 0)
        return "starting" if run.step is None and sees_all else "running"
    if fatal and fatal.kind != "nan":
        return "failed"
    if run.completed:
        return "finished"
    grew_at = max(filter(None, (log.grew_at for log in run.logs)), default=None)
    patience_s = max(60.0, 10 * (run.pace_s or 0))
    return "running" if not run.job and grew_at and now - grew_at < patience_s else "unknown"


def _cause(finding: Finding) -> Cause:
    rank = finding.ranks[0] if len(finding.ranks) == 1 else None
    return Cause(finding.kind, finding.summary, rank, finding.host, finding.step)


def _notes(run: RunFacts) -> Iterator[str]:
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

"""Whether a run is starting, running, stalled, failed or finished, and when it ended."""

from runwatch.findings.advice.wording import advise
from runwatch.model.advice import Sentence
from runwatch.model.findings import Evidence, Finding
from runwatch.model.readings import JOB_NOT_OVER
from runwatch.model.snapshot import RunState
from runwatch.model.units import named_ranks
from runwatch.runs.log_clock import is_written_at
from runwatch.runs.run import RunData

# Nearer to the total than both of these, a run may have ended as planned: some totals are derived.
_NEAR_END_RECORDS = 2
_NEAR_END_SHARE = 0.01
_VANISHED_ADVICE = (
    Sentence("Look in dmesg for a kill for lack of host memory."),
    Sentence("`sacct -j {job_id} -o State%30` says whether Slurm ended it."),
)


def state_of(run: RunData, died: bool, stalled: bool, now: float, interval_s: float) -> RunState:
    # A dying job's last words take a moment to arrive, and a caught error is followed by more.
    grew_at = max(filter(None, (log.grew_at for log in run.logs)), default=None)
    settled = now - max(grew_at or 0, run.ended_at or 0) >= 2 * interval_s
    settled = settled and not run.has_unread_output
    if run.alive:
        if died and any(member.gone_at for member in run.members):
            return "failed"
        return "stalled" if stalled else _underway(run)
    if run.job and run.job.alive:  # its hosts are out of sight
        return "unknown"
    if died and (settled or run.job):
        return "failed"
    if run.completed and not run.launched_again:
        return "finished"
    if run.job:
        return _after_silent_end(run) if settled else _underway(run)
    if grew_at is None or run.completed:
        return "unknown"
    return "stalled" if stalled else _underway(run)


def end_time(run: RunData, state: RunState) -> float | None:
    """When it ended; None unless it is known to be over, and something tells when."""
    job_is_over = run.scheduled is not None and run.scheduled.state not in JOB_NOT_OVER
    seen_to_end = run.ended_at is not None or job_is_over or any(log.is_over for log in run.logs)
    if state not in ("failed", "finished") and not (state == "unknown" and seen_to_end):
        return None
    ranks_gone_at = max((member.gone_at or 0 for member in run.members), default=0)
    written_at = max((log.modified_at for log in run.logs if log.end_is_dated), default=0)
    return ranks_gone_at or written_at or (run.scheduled.at if run.scheduled else None)


def is_end_time_sure(run: RunData) -> bool:
    """Whether we watched it end, or its stamps bear out its file's time: a copy has a later one."""
    if any(member.gone_at for member in run.members):
        return True
    dated = (log for log in run.logs if log.end_is_dated)
    if (last := max(dated, key=lambda log: log.modified_at, default=None)) is None:
        return False
    if last.grew_at is not None:
        return True
    dates = last.stream.dates()
    return dates is not None and is_written_at(dates[-1], last.modified_at)


def stopped_short(run: RunData) -> bool:
    """Whether its steps end well before a known total, with no line to say that they should."""
    if run.completed or run.step is None or run.total_steps is None:
        return False
    near = max(_NEAR_END_RECORDS * run.record_spacing, _NEAR_END_SHARE * run.total_steps)
    return run.total_steps - run.step > near


def vanished(run: RunData) -> Finding:
    """For a run that failed although no line says so."""
    step = f"step {run.step:,} of {run.total_steps:,}"
    return Finding(
        kind="killed",
        severity="critical",
        summary=f"All ranks ended at {step}, and no line says why",
        brief=f"Its ranks vanished at {step}",
        advice=advise(_VANISHED_ADVICE, run),
        step=(run.step or 0) + 1,
    )


def lost_with_node(run: RunData) -> Finding | None:
    """For an unfinished run whose ranks were running on a node until it rebooted."""
    lost = [member for member in run.members if member.lost_in_reboot]
    if not lost or (run.completed and not run.launched_again):
        return None
    hosts = sorted({member.host for member in lost})
    ranks = sorted(member.process.rank for member in lost if member.process.rank is not None)
    where = hosts[0] if len(hosts) == 1 else f"{len(hosts):,} nodes"
    who = named_ranks(ranks) if ranks else "the job"
    after = "" if run.step is None else f"; the last step seen was {run.step:,}"
    return Finding(
        kind="killed",
        severity="critical",
        summary=f"{where} rebooted while running {who}{after}",
        brief=f"{where} rebooted",
        advice="`journalctl -k -b -1` on the node may say why. Resume from the last checkpoint.",
        evidence=tuple(Evidence(f"{host} came back with another boot id") for host in hosts[:3]),
        ranks=tuple(ranks),
        host=hosts[0] if len(hosts) == 1 else None,
        step=None if run.step is None else run.step + 1,
    )


def _underway(run: RunData) -> RunState:
    # With no log, or only part of the job in view, it may well be training.
    sees_all = run.logs and (not run.job or len(run.members) >= (run.world_size or 0))
    return "starting" if run.shown_step is None and sees_all else "running"


def _after_silent_end(run: RunData) -> RunState:
    if run.has_last_record and not run.launched_again:
        return "finished"
    return "failed" if stopped_short(run) else "unknown"

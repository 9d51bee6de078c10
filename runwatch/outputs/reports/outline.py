"""What a report for people says, and in which order: is it healthy, why not, who is affected."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone

from runwatch.model.findings import Finding
from runwatch.model.snapshot import Host, Run, Snapshot
from runwatch.model.text import sanitize
from runwatch.model.units import age, counted
from runwatch.outputs.reports import tables
from runwatch.outputs.reports.blocks import (
    Block,
    Fold,
    Heading,
    Lines,
    VerdictBlock,
    limit_lines,
    shortened,
)
from runwatch.outputs.reports.comparison import comparison_facts
from runwatch.outputs.reports.curves import curves
from runwatch.outputs.reports.evaluation import evaluation_sentence
from runwatch.outputs.reports.findings import cause_block, finding_blocks, symptom_lines
from runwatch.outputs.reports.free_devices import free_device_blocks
from runwatch.outputs.reports.hosts import host_table, other_holders
from runwatch.outputs.reports.job_config import job_config_blocks
from runwatch.outputs.reports.performance import performance_blocks
from runwatch.outputs.reports.recovery import recovery_sentence
from runwatch.outputs.reports.run_list import RunRow, run_list_blocks, run_rows, run_total
from runwatch.outputs.reports.stacks import profile_blocks, stack_blocks
from runwatch.outputs.reports.training import training_blocks
from runwatch.outputs.reports.trend import convergence_sentence, flat_loss_advice
from runwatch.outputs.reports.wording import (
    brief_verdict,
    host_status,
    progress,
)

_MAX_DETAILED_RUNS = 10
_MAX_EVALS = 8
_MAX_LINES = 20
_MAX_LINE_CHARS = 400
_KINDS_IN_CURVES = ("nan", "loss_", "grad_", "kl_", "reward_", "entropy_", "slowdown")


def outline(snapshot: Snapshot, detailed: bool = False) -> Iterator[Block]:
    """The report's blocks. `detailed` adds curves and setup, for who has not seen the run."""
    yield Heading(1, _title(snapshot))
    if snapshot.loading:
        yield VerdictBlock("info", "Incomplete: some hosts or logs had not been read to the end")
    is_one_run = len(snapshot.runs) == 1
    rows = run_rows(snapshot)
    if not is_one_run:
        yield from _overview(rows, snapshot)
    for training in snapshot.trainings[:_MAX_DETAILED_RUNS]:
        yield from training_blocks(training, detailed)
    shown = [row.run for row in rows[:_MAX_DETAILED_RUNS]]
    for run in shown:
        yield from _run(run, snapshot, detailed)
    if snapshot.notes:
        yield Lines(limit_lines(_MAX_LINES, snapshot.notes))
    yield from _hosts_and_files(snapshot, shown)
    if is_one_run and any(device.free for host in snapshot.hosts for device in host.devices):
        yield from free_device_blocks(snapshot)
    yield from tables.other_device_table(snapshot)
    yield from other_holders(snapshot)


def _overview(rows: Sequence[RunRow], snapshot: Snapshot) -> Iterator[Block]:
    if rows:
        yield Heading(3, run_total(rows))
        yield from run_list_blocks(rows)
    else:
        yield VerdictBlock("info", "No run found yet" if snapshot.loading else "No run found")
    if len(rows) > _MAX_DETAILED_RUNS:
        yield Lines([f"The first {_MAX_DETAILED_RUNS} follow in full; --run NAME gives any other"])
    yield from free_device_blocks(snapshot)


def _title(snapshot: Snapshot) -> str:
    taken = datetime.fromtimestamp(snapshot.taken_at, timezone.utc)
    label = " of a simulated cluster" if snapshot.simulated else ""
    return f"runwatch snapshot{label}, {taken:%Y-%m-%d %H:%M:%S} UTC"


def _run(run: Run, snapshot: Snapshot, detailed: bool) -> Iterator[Block]:
    yield Heading(2, f"Run {run.title_with_id}")
    severity, words = brief_verdict(run, snapshot)
    yield VerdictBlock(severity, words, list(_verdict_details(run, snapshot.taken_at)))
    if run.comparison:
        yield Heading(3, f"Against {run.comparison.baseline}")
        yield Lines(list(comparison_facts(run.comparison)))
    cause = next((each for each in run.findings if each.is_cause), None)
    if cause:
        yield cause_block(cause, words)
    if others := [each for each in run.findings if each is not cause]:
        yield Heading(3, "Other findings" if cause else "Findings")
        yield from finding_blocks(others)
    yield from _stacks(run, snapshot.taken_at)
    if detailed and _curves_matter(run):
        yield from curves(run)
    yield from _background(run, cause, snapshot, detailed)


def _background(
    run: Run, cause: Finding | None, snapshot: Snapshot, detailed: bool
) -> Iterator[Block]:
    if _has_failed(run):
        yield Fold("Symptoms, setup, figures and ranks")
    if cause and cause.symptoms:
        yield Heading(3, "Symptoms")
        yield Lines(symptom_lines(cause))
    if detailed:
        yield from job_config_blocks(run, snapshot)
    if run.latest:
        yield Heading(3, "Figures")
        yield from tables.metric_table(run)
    if run.chosen_steps or not _has_failed(run):
        yield from performance_blocks(run, snapshot.taken_at)
    if not _has_failed(run) and (run.ranks or run.logs):
        yield Fold("Ranks and logs")
    yield from tables.rank_table(run, snapshot)
    if run.logs:
        yield Heading(3, f"Logs ({', '.join(run.formats)})" if run.formats else "Logs")
        yield Lines(limit_lines(6, (sanitize(str(log)) for log in run.logs)))


def _has_failed(run: Run) -> bool:
    return run.state == "failed" or run.cause is not None


def _curves_matter(run: Run) -> bool:
    """After a failure, only if they show trouble or a baseline."""
    if run.comparison or not _has_failed(run):
        return True
    findings = (each for top in run.findings for each in (top, *top.symptoms))
    return any(each.kind.startswith(_KINDS_IN_CURVES) for each in findings)


def _verdict_details(run: Run, now: float) -> Iterator[str]:
    if recovery := recovery_sentence(run, now):
        yield recovery
    if run.state == "failed" and run.checkpoint is None:
        yield "no checkpoint seen"
    if run.script and _has_failed(run):
        yield f"script {run.script}"
    yield from _progress_lines(run, now)
    yield from limit_lines(_MAX_LINES, run.notes)


def _stacks(run: Run, now: float) -> Iterator[Block]:
    if run.profile:
        yield from profile_blocks(run.profile, now)
    if run.stacks:
        yield from stack_blocks(run.stacks, now)


def _progress_lines(run: Run, now: float) -> Iterator[str]:
    last = "" if run.written_at is None else f"; last step {age(now - run.written_at)} ago"
    yield progress(run) + last
    yield from filter(None, (convergence_sentence(run), flat_loss_advice(run)))
    yield from limit_lines(_MAX_EVALS, map(evaluation_sentence, run.evals))
    if run.restarts:
        yield f"{counted(len(run.restarts), 'restart')}, most recently at step {run.restarts[-1]:,}"


def _hosts_and_files(snapshot: Snapshot, shown: Sequence[Run]) -> Iterator[Block]:
    told = [finding for run in shown for finding in run.findings]
    findings = [finding for finding in snapshot.findings if finding not in told]
    lines = [
        *limit_lines(_MAX_LINES, _host_lines(snapshot)),
        *limit_lines(_MAX_LINES, snapshot.problems),
    ]
    table = list(host_table(snapshot))
    if table or lines or findings:
        yield Heading(2, "Hosts and files" if snapshot.problems else "Hosts")
    if lines:
        yield Lines(lines)
    yield from finding_blocks(findings)
    if table and len(shown) == 1:
        yield Fold("Load and devices")
    yield from table


def _host_lines(snapshot: Snapshot) -> Iterator[str]:
    """One line for each complaint, however many hosts share it."""
    hosts = defaultdict(list)
    for host in sorted(snapshot.hosts, key=lambda host: host.state == "ok"):
        for complaint in _host_problems(host):
            hosts[complaint].append(host.name)
    for complaint, names in hosts.items():
        more = f" and {len(names) - 4:,} more" if len(names) > 4 else ""
        yield f"{', '.join(names[:4])}{more}: {shortened(complaint, _MAX_LINE_CHARS)}"


def _host_problems(host: Host) -> Iterator[str]:
    severity, state = host_status(host)
    if severity or host.error:
        yield f"{state}: {host.error}" if host.error else state
    if host.device_error:
        yield host.device_error
    yield from host.notes

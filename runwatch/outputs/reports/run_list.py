"""One row for each run, troubled ones first: the wording that the app's list and reports share."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from runwatch.model.findings import SEVERITIES, Severity
from runwatch.model.metrics import metric_label, metric_value
from runwatch.model.snapshot import UNDERWAY, Run, Snapshot
from runwatch.model.units import UNKNOWN, counted, duration, number
from runwatch.outputs.reports.blocks import Block, Lines, Table, omitted_note
from runwatch.outputs.reports.free_devices import index_ranges
from runwatch.outputs.reports.wording import MARKS, Status, finding_title, kind_title, verdict

_MAX_ROWS = 200
_MAX_NAME_CHARS = 48
_MAX_LABEL_CHARS = 14  # so that a column of the app still has room for the value
_NUMERIC = frozenset({"Step", "Loss", "Best eval", "Step time", "Left"})


@dataclass(frozen=True, slots=True)
class RunRow:
    """A run's cells, as plain text. What is not known is `-`."""

    run: Run
    severity: Severity | None  # of its verdict
    name: str
    owner: str
    state: str
    progress: str  # "1,200/10,000"
    loss: str
    best_eval: str  # "1.020", or "accuracy 0.9100" if it is no loss
    step_time: str
    time_left: str
    devices: str  # "gpu01:0-3", or "16 on 2 hosts"
    finding: str  # the worst, in a few words; empty if there is none

    @property
    def in_trouble(self) -> bool:
        return self.severity in ("warning", "critical")

    @property
    def urgency(self) -> int:
        """0 for critical, 1 for a warning, 2 for any other that is underway, 3 for the rest."""
        if self.in_trouble:
            return 0 if self.severity == "critical" else 1
        return 2 if self.run.state in UNDERWAY else 3


def run_row(run: Run, snapshot: Snapshot) -> RunRow:
    status = verdict(run, snapshot)
    return RunRow(
        run=run,
        severity=status[0],
        name=run.title,
        owner=run.user or UNKNOWN,
        state=_state(run),
        progress=_progress(run),
        loss=metric_value("loss", run.latest.get("loss")),
        best_eval=_best_eval(run),
        step_time=duration(run.latest.get("step_time_s")),
        time_left=duration(run.eta_s or None),
        devices=_devices(run),
        finding=_worst_finding(run, status),
    )


def trouble_first(rows: Iterable[RunRow]) -> list[RunRow]:
    """Equally urgent rows keep their order."""
    return sorted(rows, key=lambda row: row.urgency)


def run_rows(snapshot: Snapshot) -> list[RunRow]:
    """Troubled ones first. A launch that another has resumed is history, and comes last."""
    resumed = {run.continues for run in snapshot.runs}
    rows = trouble_first(run_row(run, snapshot) for run in snapshot.runs)
    return sorted(rows, key=lambda row: row.run.id in resumed)


def run_total(rows: Sequence[RunRow]) -> str:
    """`4 runs: 1 failed, 3 running`."""
    states = Counter(row.state for row in rows)
    counts = ", ".join(f"{count:,} {state}" for state, count in states.items())
    return f"{counted(len(rows), 'run')}: {counts}" if rows else "no run"


def run_list_blocks(rows: Sequence[RunRow]) -> Iterator[Block]:
    yield Table([_cells(row) for row in rows[:_MAX_ROWS]], _NUMERIC)
    if len(rows) > _MAX_ROWS:
        yield Lines([omitted_note(len(rows) - _MAX_ROWS)])


def _cells(row: RunRow) -> dict[str, str]:
    return {
        "": MARKS[row.severity],
        "Run": _last_chars(row.name, _MAX_NAME_CHARS),
        "Owner": row.owner,
        "State": row.state,
        "Finding": row.finding,
        "Step": row.progress,
        "Loss": row.loss,
        "Best eval": row.best_eval,
        "Step time": row.step_time,
        "Left": row.time_left,
        "Devices": row.devices,
    }


def _state(run: Run) -> str:
    if run.state == "stalled" and run.cause and run.cause.kind == "hang":
        return "hung"
    return "ended" if run.ended_unexplained else run.state


def _progress(run: Run) -> str:
    if run.step is None:
        return UNKNOWN
    if run.step_is_record_number:
        return f"record {run.step:,}"
    return f"{run.step:,}/{run.total_steps:,}" if run.total_steps else f"{run.step:,}"


def _best_eval(run: Run) -> str:
    if not run.evals or (main := run.evals[0]).best_value is None:
        return UNKNOWN
    if main.metric == "eval_loss":
        return number(main.best_value)
    label = metric_label(main.metric).removeprefix("eval ")
    return f"{_last_chars(label, _MAX_LABEL_CHARS)} {number(main.best_value)}"


def _last_chars(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"…{text[1 - limit :]}"


def _devices(run: Run) -> str:
    indices: defaultdict[str, set[int]] = defaultdict(set)
    for rank in run.ranks:
        if rank.host and rank.device:
            indices[rank.host].add(rank.device.index)
    if len(indices) > 1:
        return f"{sum(map(len, indices.values())):,} on {len(indices):,} hosts"
    for host, own in indices.items():
        return f"{host}:{index_ranges(sorted(own))}"
    return UNKNOWN


def _worst_finding(run: Run, status: Status) -> str:
    if run.cause:
        return kind_title(run.cause.kind)
    alarms = [finding for finding in run.findings if finding.at_least("warning")]
    worst = max(alarms, key=lambda f: (f.active, SEVERITIES.index(f.severity)), default=None)
    if worst and worst.active:
        return finding_title(worst)
    severity, words = status
    if severity == "warning" and not run.ended_unexplained:  # such as a stopped rank
        return words.removeprefix("Warning: ").partition(";")[0]
    if run.trend and run.trend.verdict == "worsening":
        return f"{run.trend.metric} worsening"
    return f"earlier: {finding_title(worst)}" if worst else ""

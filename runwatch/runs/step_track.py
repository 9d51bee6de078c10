"""The steps that one writer put in one log, across restarts, and their lines."""

import copy

import numpy as np

from runwatch.model.findings import Evidence
from runwatch.model.readings import LogId
from runwatch.model.records import Rows, Writer
from runwatch.model.steps import Mask, MetricColumn, StepTable
from runwatch.model.text import sanitize
from runwatch.runs.table import LINE, GrowingTable

FIRST_RECORDS = 3

_KEEP_ALL_ROWS = 2048
_WINDOW_ROWS = 64
_MAX_LINE_BYTES = 1024
_NOTABLE_METRICS = ("loss", "grad_norm", "step_time_s")
_TRAINING_METRICS = ("loss", "reward", "lr", "step_time_s")


class StepLines:
    """The text of step lines, kept as evidence for findings.

    A short log keeps every line. A long one keeps each window's peaks, and the lines where a metric
    turns missing, zero or not finite, or recovers.
    """

    def __init__(self, keep_all_rows: int = _KEEP_ALL_ROWS) -> None:
        self._keep_all_rows = keep_all_rows
        self._unpruned: list[int] = []  # steps kept until there is a window to compare them in
        self._kept: dict[int, tuple[int, bytes]] = {}

    def add(self, rows: Rows) -> None:
        wanted, room = _notable(rows.table), self._keep_all_rows - len(self._kept)
        wanted[: max(0, room)] = True
        if room <= 0 and len(rows) < _WINDOW_ROWS:
            self._unpruned += rows.table.steps[wanted].tolist()
        trained = rows.table.columns.get("loss")
        kept = np.flatnonzero(wanted)
        places = kept.tolist(), rows.table.steps[kept].tolist(), rows.lines[kept].tolist()
        for row, step, line in zip(*places, strict=True):
            if step not in self._kept or (trained and trained.present[row]):
                self._kept[step] = (line, rows.texts[row][:_MAX_LINE_BYTES])

    def prune(self, table: GrowingTable) -> None:
        """Drop lines that were notable only because they arrived alone, as a live log's do."""
        if len(self._unpruned) >= 2 * _WINDOW_ROWS:
            steps, self._unpruned = self._unpruned[:_WINDOW_ROWS], self._unpruned[_WINDOW_ROWS:]
            window = table.view().rows(table.steps.searchsorted(np.unique(steps)))
            for step in window.steps[~_notable(window)].tolist():
                self._kept.pop(step, None)

    def copy(self) -> "StepLines":
        twin = StepLines(self._keep_all_rows)
        twin._unpruned, twin._kept = list(self._unpruned), dict(self._kept)
        return twin

    def forget_from(self, step: int) -> None:
        self._unpruned = [earlier for earlier in self._unpruned if earlier < step]
        self._kept = {earlier: kept for earlier, kept in self._kept.items() if earlier < step}

    def get(self, step: int) -> tuple[int, str] | None:
        kept = self._kept.get(step)
        return (kept[0], kept[1].decode(errors="replace")) if kept else None


def training_rows(rows: StepTable) -> Mask:
    """Which rows are training records, and not only evaluations."""
    training = np.zeros(len(rows), np.bool_)
    for name in _TRAINING_METRICS:
        if column := rows.columns.get(name):
            training |= column.present
    return training


def _notable(rows: StepTable) -> Mask:
    notable = np.zeros(len(rows), np.bool_)
    starts = np.arange(0, len(rows), _WINDOW_ROWS)
    for name in _NOTABLE_METRICS:
        if column := rows.columns.get(name):
            odd = ~column.present | ~np.isfinite(column.values) | (column.values == 0)
            notable[1:] |= odd[1:] != odd[:-1]
            notable[:-1] |= odd[1:] != odd[:-1]
            notable[0] |= odd[0]
            padded = np.full(len(starts) * _WINDOW_ROWS, -np.inf)
            padded[: len(rows)] = np.where(odd, -np.inf, column.values)
            notable[starts + padded.reshape(-1, _WINDOW_ROWS).argmax(axis=1)] = True
    return notable


class StepTrack:
    """One writer's steps in one log.

    `add` takes rows in the log's order. When the steps go back, that is a restart: it is listed in
    `restarts`, and the steps beyond it move from `table` to `abandoned`. `changes` rises with each
    change, so that readers can cache.
    """

    def __init__(self, log: LogId, writer: Writer) -> None:
        self.log = log
        self.writer = writer
        self.table = GrowingTable()  # the attempt that is current, and all that led to it
        self.abandoned = GrowingTable()  # steps beyond the checkpoint that a resume went back to
        self.restarts: list[int] = []
        self.first_records: dict[int, frozenset[str]] = {}  # the names in each, by step
        self.changes = 0
        self.last_line = 0
        self._lines = StepLines()
        self._start_announced = False

    def copy(self) -> "StepTrack":
        twin = copy.copy(self)
        twin.table, twin.abandoned = self.table.copy(), self.abandoned.copy()
        twin.restarts, twin.first_records = list(self.restarts), dict(self.first_records)
        twin._lines = self._lines.copy()
        return twin

    def expect_restart(self) -> None:
        self._start_announced = len(self.table) > 0

    def add(self, rows: Rows) -> None:
        self.changes += 1
        self.last_line = int(rows.lines[-1])
        if len(self.first_records) < FIRST_RECORDS:
            self._note_first_records(rows.table)
        steps = rows.table.steps
        step_backs = np.flatnonzero(steps[1:] < steps[:-1]) + 1
        start = 0
        for stop in [*step_backs.tolist(), len(rows)]:
            while start < stop and self._may_be_restart(int(steps[start])):
                self._add_single(rows.between(start, start + 1))
                start += 1
            if start < stop:
                self._merge(rows.between(start, stop))
            start = stop

    def begin_new_file(self) -> None:
        for table in (self.table, self.abandoned):
            nowhere = MetricColumn(np.zeros(len(table)), np.ones(len(table), np.bool_))
            table.merge(StepTable(table.steps, table.view().times, {LINE: nowhere}))

    def keep_last(self, count: int) -> None:
        whole, self.table, self.abandoned = self.table, GrowingTable(), GrowingTable()
        self.table.merge(whole.view().rows(slice(-count, None)))
        self.table.revision = whole.revision + 1
        self.changes += 1
        self._lines = StepLines(keep_all_rows=0)

    def evidence_for(self, step: int) -> Evidence | None:
        """The step's line if it was kept, or else a summary of its values."""
        if kept := self._lines.get(step):
            return Evidence(sanitize(kept[1]).strip(), self.log, kept[0])
        table = self.table.view()
        row = int(table.steps.searchsorted(step))
        if row == len(table) or table.steps[row] != step:
            return None
        figures = ", ".join(
            f"{name} {column.values[row]:.6g}"
            for name in ("grad_norm", *_TRAINING_METRICS)
            if (column := table.columns.get(name)) and column.present[row]
        )
        line = int(table.columns[LINE].values[row])
        return Evidence(f"step {step}: {figures}", self.log, line or None)

    def step_before(self, line: int) -> int | None:
        """The last step written before this line."""
        earlier = []
        for table in (self.table.view(), self.abandoned.view()):
            lines = table.series(LINE)
            if (before := np.flatnonzero((lines.y <= line) & (lines.y > 0))).size:
                row = before[lines.y[before].argmax()]
                earlier.append((lines.y[row], int(lines.x[row])))
        return max(earlier)[1] if earlier else None

    def steps_after(self, line: int) -> int:
        """How many of the last few hundred steps were written after this line."""
        if self.last_line <= line:
            return 0
        recent = self.table.view().rows(slice(-256, None))
        return int(np.count_nonzero(recent.series(LINE).y > line))

    def _note_first_records(self, rows: StepTable) -> None:
        for row in np.flatnonzero(training_rows(rows)):
            if len(self.first_records) == FIRST_RECORDS:
                return
            step = int(rows.steps[row])
            names = frozenset(name for name, column in rows.columns.items() if column.present[row])
            self.first_records[step] = names | self.first_records.get(step, frozenset())

    def _may_be_restart(self, step: int) -> bool:
        return self._start_announced or (len(self.table) > 0 and step < self.table.steps[-1])

    def _add_single(self, row: Rows) -> None:
        step = int(row.table.steps[0])
        columns = row.table.columns
        metric = next((m for m in _TRAINING_METRICS if m in columns and columns[m].present[0]), "")
        goes_back = bool(metric) and not self._start_announced and self._goes_back(step, metric)
        if goes_back and metric not in ("loss", "reward") and self._goes_back(step, "loss"):
            return  # another counter, such as an engine's updates beside a script's batches
        if goes_back or (metric and self._start_announced):
            self._start_announced = False
            self.restarts.append(step)
            self.abandoned.merge(self.table.cut_from(step))
            self._lines.forget_from(step)
        self._merge(row)

    def _goes_back(self, step: int, metric: str) -> bool:
        """One step back is only ranks printing out of turn."""
        column = self.table.view().columns.get(metric)
        later = self.table.steps.searchsorted(step, "right")
        return column is not None and int(column.present[later:].sum()) >= 2

    def _merge(self, rows: Rows) -> None:
        table = rows.table
        first = np.append(True, table.steps[1:] != table.steps[:-1])
        if len(self.table):
            first &= table.steps > self.table.steps[-1]
        loss = table.columns.get("loss")
        sets_line = first | loss.present if loss else first
        located = MetricColumn(rows.lines.astype(np.float64), sets_line)
        self.table.merge(StepTable(table.steps, table.times, {**table.columns, LINE: located}))
        self._lines.add(rows)
        self._lines.prune(self.table)

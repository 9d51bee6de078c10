"""The Trainer's records have no step, may come hours late, and show a NaN loss as 0.0."""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from runwatch.logs.format import Format
from runwatch.logs.format_reader import FormatReader, as_evaluation
from runwatch.logs.formats.trainer_bar import BarFrame, Pause, TrainerBar
from runwatch.logs.formats.trainer_steps import Epoch, StepFinder
from runwatch.logs.line_match import MAX_COUNT, LineMatch
from runwatch.model.records import (
    ELAPSED,
    Line,
    Mark,
    Progress,
    Record,
    RecordNumber,
    RunConstants,
    Step,
)
from runwatch.model.steps import Floats, MetricColumn, StepTable

_MAX_SEEN_RECORDS = 256
_MAX_EPOCH = 1e9


class _TrainerRecord(NamedTuple):
    """A record that is yet to get its step."""

    matched: LineMatch
    values: dict[str, float]
    epoch: Epoch | None


class TransformersReader(FormatReader):
    def __init__(self, format: Format) -> None:
        super().__init__(format)
        self._has_true_steps = False  # a bar or the length of an epoch has placed a record
        self._bar = TrainerBar()
        self._steps = StepFinder()
        self._plan: dict[str, float] = {}  # what the opening lines announce
        self._settings: dict[str, float] = {}  # held back, as other trainers print them too
        self._waiting: _TrainerRecord | None = None  # for the bar to be redrawn
        self._seen: deque[str] = deque(maxlen=_MAX_SEEN_RECORDS)

    def read(self, matched: LineMatch) -> Iterator[Record]:
        if matched.rule.name == "frame":
            yield from self._read_frame(matched)
        elif matched.rule.name == "wipe":
            self._bar.wipe(matched.line)
        elif matched.rule.name == "plan":
            yield from self._read_plan(matched)
        elif matched.rule.kind in ("step", "eval"):
            yield from self._read_entry(matched)
        else:
            if matched.rule.kind == "start":
                self._begin()
            self._bar.finished |= matched.rule.kind == "finish"
            yield from super().read(matched)

    def allows_wiped_records(self, matched: LineMatch) -> bool:
        """With no pause left over from buffered records, each takes the step of its redraw."""
        frame = self._bar.training
        in_step = frame is not None and frame.step == self._steps.step and not self._steps.pauses
        return in_step and self._has_true_steps and matched.rule.kind == "step"

    def read_wiped_records(self, records: StepTable, elapsed: Floats) -> StepTable:
        """None hides a NaN, since a gradient norm that is not finite fits no template."""
        self._steps.settle(int(records.steps[-1]), None)
        clock = MetricColumn(elapsed - self._bar.evaluated_s, np.ones(len(records), np.bool_))
        return StepTable(records.steps, records.times, {**records.columns, ELAPSED: clock})

    def _begin(self) -> None:
        self._bar, self._steps = TrainerBar(), StepFinder()
        self._plan, self._waiting = {}, None
        self._seen.clear()

    def _read_plan(self, matched: LineMatch) -> Iterator[Record]:
        counters, values = matched.numbers()
        if "global_batch_size" in values:
            self._settings.update(values)
        if "step" in counters:
            self._steps.begin(counters["step"])
        if total := counters.get("total"):
            self._bar.announced_total = total
            yield Progress(matched.line, None, total)
        self._plan = values | self._plan  # an evaluation tells its own number of examples
        if total := self._bar.announced_total:
            self._steps.steps_per_epoch = _steps_per_epoch(self._plan, total)

    def _read_frame(self, matched: LineMatch) -> Iterator[Record]:
        frame = BarFrame.read(matched)
        before, was_evaluating = self._bar.training, self._bar.evaluating
        pause = self._bar.draw(frame)
        if frame is not self._bar.training:
            if before and self._bar.evaluating and not was_evaluating:
                yield Mark(matched.line, "evaluation")
            return
        if before and not frame.continues(before):
            self._bar.finished = False
            if before.step < before.total:  # a killed job never prints what it had buffered
                self._steps.pauses.clear()
                self._steps.begin()
        if pause:
            self._steps.pauses.append(pause)
        if waiting := self._waiting:
            self._waiting = None
            yield from self._emit(waiting, self._pause_for(waiting))
        if not self._bar.finished:
            yield Progress(matched.line, frame.step, frame.total or None, frame.pace_s)

    def _read_entry(self, matched: LineMatch) -> Iterator[Record]:
        if not self._bar.outer:  # then every node prints each record
            if matched.match["fields"] in self._seen:
                return
            self._seen.append(matched.match["fields"])
        if waiting := self._waiting:
            self._waiting = None
            yield from self._emit(waiting, None)
        values = matched.numbers()[1]
        entry = _TrainerRecord(matched, values, _epoch(matched, values))
        self._bar.mark_record()
        pause = self._pause_for(entry)
        if pause is None and self._bar.is_wiped:
            self._waiting = entry
        else:
            yield from self._emit(entry, pause or self._frame_above(entry))

    def _pause_for(self, entry: _TrainerRecord) -> Pause | None:
        if entry.matched.rule.kind == "eval":
            return self._steps.evaluation_pause()
        return self._steps.training_pause(entry.epoch, more_to_come=self._bar.is_wiped)

    def _frame_above(self, entry: _TrainerRecord) -> Pause | None:
        """For a log whose wipes were filtered out."""
        frame = self._bar.outer
        if frame is None or not _is_just_above(frame.line, entry.matched.line):
            return None
        fits = self._steps.allows(frame.step, entry.epoch)
        return Pause(frame.step, frame.elapsed) if fits else None

    def _emit(self, entry: _TrainerRecord, pause: Pause | None) -> Iterator[Record]:
        matched, values, epoch = entry
        if matched.rule.kind == "eval":
            step = pause.step if pause else self._steps.evaluation_step(epoch)
            if step < MAX_COUNT:
                yield Step(matched.line, step, as_evaluation(values))
            return
        step = pause.step if pause else self._steps.training_step(epoch)
        if step >= MAX_COUNT:
            return
        self._steps.settle(step, epoch)
        self._has_true_steps |= bool(pause or self._steps.steps_per_epoch)
        if not self._has_true_steps:
            yield RecordNumber(matched.line, step)
        if self._settings:
            yield RunConstants(matched.line, self._settings)
            self._settings = {}
        # A time stamp on the line tells when the record arrived, which may be hours late.
        timed = {**values, ELAPSED: pause.elapsed} if pause else values
        yield Step(matched.line, step, with_hidden_nan(timed))


def with_hidden_nan(values: dict[str, float]) -> dict[str, float]:
    """The Trainer leaves NaN losses out of its mean, so an interval of nothing else gives 0."""
    hidden = values.get("loss") == 0 and not math.isfinite(values.get("grad_norm", 0))
    return {**values, "loss": math.nan} if hidden and "reward" not in values else values


def _is_just_above(frame: Line, record: Line) -> bool:
    gap = record.number - frame.number
    return gap == 0 or (gap == 1 and frame.text.rstrip().endswith("]"))


def _epoch(matched: LineMatch, values: dict[str, float]) -> Epoch | None:
    epoch = values.get("epoch", -1)
    if epoch != 0 and not 1 / _MAX_EPOCH < epoch < _MAX_EPOCH:
        return None
    four_digits = "'epoch': '" in matched.match["fields"]  # version 5; version 4 has two decimals
    if four_digits and epoch:
        return Epoch(epoch, 5 * 10.0 ** (math.floor(math.log10(epoch)) - 4))
    return Epoch(epoch, 0.005 if round(epoch, 2) == epoch else 1e-6)


def _steps_per_epoch(plan: dict[str, float], total: int) -> float | None:
    if "steps_per_epoch" in plan:
        return plan["steps_per_epoch"]
    even = total / plan["passes"] if plan.get("passes") else None
    if not (plan.get("examples") and plan.get("global_batch_size")):
        return even
    # The number of epochs is rounded up where max_steps or a fraction sets the length.
    batches = plan["examples"] / plan["global_batch_size"]
    return even if even and even.is_integer() and abs(even - batches) < 1 else batches

"""Turn the matches of a format's rules into records. A format that needs code subclasses this."""

from collections.abc import Iterator

from runwatch.logs.epochs import EpochCounter
from runwatch.logs.fields import Value
from runwatch.logs.format import Format, LineRule
from runwatch.logs.line_match import LineMatch
from runwatch.model.records import (
    ELAPSED,
    Line,
    Mark,
    Progress,
    RankFigures,
    Record,
    RunConstants,
    Step,
)
from runwatch.model.steps import Floats, StepTable

NO_STEP = -1

FrameRecords = tuple[list[Record], StepTable]  # the table has a row for each frame


class FormatReader:
    """Turns a format's matched lines into records, and holds what earlier lines implied.

    There is one for each format in each log. Its state must survive `copy.deepcopy`, which is how
    an unfinished last line is read without being consumed.
    """

    def __init__(self, format: Format) -> None:
        self.format = format
        self.wants_next_line = False  # set while inside a record of several lines

    def read(self, matched: LineMatch) -> Iterator[Record]:
        kind, line = matched.rule.kind, matched.line
        counters, values = matched.numbers()
        self.adjust(values)
        step, total = step_and_total(matched.rule, counters, values)
        if total is not None or (kind == "progress" and step is not None):
            yield Progress(line, step if kind == "progress" else None, total)
        if kind == "step":
            if values.keys() - {ELAPSED}:
                yield Step(line, step, values, matched.time)
        elif kind == "eval":
            yield Step(line, step, as_evaluation(values), matched.time)
        elif kind in ("rank", "settings"):
            values.pop(ELAPSED, None)
            yield RankFigures(line, values) if kind == "rank" else RunConstants(line, values)
        elif kind not in ("progress", "other"):
            path = matched.match.groupdict().get("path")
            yield Mark(line, kind, step, path, matched.time, matched.rule.background)

    def read_next(self, line: Line) -> Iterator[Record]:
        """Called for each line that no rule matches, while `wants_next_line` is set."""
        return iter(())

    def adjust(self, values: dict[str, Value]) -> None:
        """Work metrics out from others, for one record or for columns of records alike."""

    def ignores(self, matched: LineMatch) -> bool:
        """Whether `read` never does anything with this line, whatever its digits."""
        return False

    def allows_bulk(self, matched: LineMatch) -> bool:
        """Whether lines like this one may be read in bulk, without a call to `read`."""
        return type(self).read is FormatReader.read

    def implied_metrics(self, sample: LineMatch) -> tuple[str, ...]:
        """The metrics that lines like `sample` do not print, and that `renumber` fills in."""
        return ()

    def renumber(self, sample: LineMatch, table: StepTable, rows: slice) -> Iterator[Record]:
        """Turn the counts of rows read in bulk into steps, in place; `NO_STEP` drops a row.

        Calls to this and to `read` come in the order of their lines.
        """
        return iter(())

    def allows_frames(self, matched: LineMatch) -> bool:
        """Whether the frames that follow this one, which was just read, may be read as columns."""
        return matched.rule.kind == "step" and self.allows_bulk(matched)

    def count_continuing(self, before: LineMatch, frames: StepTable) -> int:
        """How many of the frames that follow `before` may go to `read_frames`."""
        return len(frames)

    def read_frames(self, before: LineMatch, last: LineMatch, frames: StepTable) -> FrameRecords:
        """As `renumber`, for a run of frames with no other line between them."""
        return list(self.renumber(before, frames, slice(None))), frames

    def allows_wiped_records(self, matched: LineMatch) -> bool:
        """Whether more like this record, which a redraw has just placed, may be read as columns."""
        return False

    def read_wiped_records(self, records: StepTable, elapsed: Floats) -> StepTable:
        """Their steps and `elapsed` are those of their redraws. One more then comes to `read`."""
        return records


def step_and_total(
    rule: LineRule, counters: dict[str, int], values: dict[str, float]
) -> tuple[int | None, int | None]:
    """The global step and the run's total, also from a count that restarts each epoch."""
    step, total = counters.get("step"), counters.get("total")
    batches, epoch = counters.get("batches"), values.get("epoch", -1)
    if step is None and batches and "batch" in counters and rule.first_epoch <= epoch < 1e9:
        # A new counter: lines of other loops, and lines read in bulk, must not move the step.
        step = EpochCounter(rule.first_epoch).step(int(epoch), counters["batch"], batches)
    if total is None and batches and "epochs" in counters:
        total = counters["epochs"] * batches
    return step, total or None


def as_evaluation(values: dict[str, float]) -> dict[str, float]:
    """Name each figure so that none can be taken for a training metric."""
    return {
        name if name.startswith(("eval", "val", "test")) else f"eval_{name}": value
        for name, value in values.items()
        if name not in (ELAPSED, "epoch")
    }

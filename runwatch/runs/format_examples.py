"""Check a format against the examples that its file carries."""

import math
from collections.abc import Iterator, Mapping

from runwatch.logs.catalog import Catalog
from runwatch.logs.format import Example, Format
from runwatch.logs.text_parser import TextParser
from runwatch.model.readings import LogChunk, LogId
from runwatch.model.records import Mark
from runwatch.runs.log_file import LogFile
from runwatch.runs.ranks import latest_values
from runwatch.runs.run import RunData


def check_examples(format: Format, catalog: Catalog) -> Iterator[str]:
    """Read each of the format's examples, and yield a line for each mismatch."""
    for number, example in enumerate(format.examples, 1):
        for mismatch in _check_example(example, catalog):
            yield f"example[{number}].{mismatch}"


def _check_example(example: Example, catalog: Catalog) -> Iterator[str]:
    data = example.text.encode() + b"\n"
    log = LogFile(LogId(None, "example"), catalog)
    log.read(LogChunk(log.id, 0, 0, data, len(data), 0))
    run = RunData("example", {})
    run.update(None, [log.latest])
    table = run.timeline.whole
    if table.steps.tolist() != sorted(example.steps):
        yield f"steps: read {table.steps.tolist()}, expected {sorted(example.steps)}"
        return
    # Users' files may expect a time that is worked out across an evaluation, and must still load.
    has_evaluation = run.timeline.evaluations or "eval_loss" in table.columns
    unchecked = run.timeline.derived if has_evaluation else frozenset()
    for step, stated in example.steps.items():
        expected = {name: value for name, value in stated.items() if name not in unchecked}
        read = latest_values(table.rows(table.steps == step))
        yield from _differences(f"steps.{step}", read, expected)
        if "loss" in read and "loss" not in expected:
            yield f"steps.{step}.loss: read {read['loss']}, expected none"
    ranks = {rank.rank: rank.latest for rank in run.ranks}
    for rank, stated in example.ranks.items():
        yield from _differences(f"ranks.{rank}", ranks.get(rank, {}), stated)
    if example.total not in (None, run.shown_total):
        yield f"total: read {run.shown_total}, expected {example.total}"
    marks = _marks(data, catalog)
    if example.marks and marks != example.marks:
        # An example need not list what is read of checkpoints in logs of every format.
        others = [format for format in catalog.formats if format.name != "checkpoints"]
        if _marks(data, Catalog(others, catalog.errors)) != example.marks:
            yield f"marks: read {list(marks)}, expected {list(example.marks)}"


def _marks(data: bytes, catalog: Catalog) -> tuple[str, ...]:
    events = (event for parsed in TextParser(catalog).feed(data) for event in parsed.events)
    return tuple(event.kind for event in events if isinstance(event, Mark))


def _differences(
    where: str, read: Mapping[str, float], expected: Mapping[str, float]
) -> Iterator[str]:
    for name, value in expected.items():
        if name not in read:
            yield f"{where}.{name}: was not read; found {', '.join(read) or 'nothing'}"
        elif str(read[name]) != str(value) and not math.isclose(read[name], value, rel_tol=1e-4):
            yield f"{where}.{name}: read {read[name]}, expected {value}"

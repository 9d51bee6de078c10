"""The report as plain text, for a terminal or a pipe."""

import textwrap

from runwatch.model.snapshot import Snapshot
from runwatch.outputs.reports.blocks import (
    Drawing,
    FindingBlock,
    Fold,
    Heading,
    Lines,
    Table,
    VerdictBlock,
    aligned,
)
from runwatch.outputs.reports.outline import outline
from runwatch.outputs.reports.wording import MARKS

_WIDTH = 80


def render(snapshot: Snapshot) -> str:
    lines: list[str] = []
    previous = None
    for block in outline(snapshot):
        if isinstance(block, Fold):
            continue
        if previous and not (isinstance(previous, Heading) and previous.level > 1):
            lines.append("")
        lines += _lines(block)
        previous = block
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _lines(block: Heading | VerdictBlock | Lines | Drawing | FindingBlock | Table) -> list[str]:
    match block:
        case Heading(level, text):
            return [f"== {text} ==" if level == 2 else text]
        case VerdictBlock(severity, text, details):
            return [f"{MARKS[severity]} {text}", *(f"  {line}" for line in details)]
        case Lines(lines) | Drawing(lines):
            return [f"  {line}" for line in lines]
        case FindingBlock():
            return _finding_lines(block)
        case Table():
            return _table(block)


def _finding_lines(finding: FindingBlock) -> list[str]:
    # Only advice is wrapped: facts stay on one line each, for grep.
    advice = textwrap.wrap(
        finding.advice,
        _WIDTH,
        initial_indent="    Advice: ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [
        f"{MARKS[finding.severity]} {finding.title}",
        *([f"    {finding.summary}"] if finding.summary else []),
        *(f"    | {line}" for line in finding.evidence),
        *(f"    Symptom: {line}" for line in finding.symptoms),
        *advice,
    ]


def _table(table: Table) -> list[str]:
    headings = [heading for heading in table.headings if heading]
    rows = [headings, *([row[heading] for heading in headings] for row in table.rows)]
    marks = [" ", *(row.get("", " ") for row in table.rows)]
    cells = aligned(rows, [heading in table.numeric for heading in headings])
    return [f"{mark} {'  '.join(row)}" for mark, row in zip(marks, cells, strict=True)]

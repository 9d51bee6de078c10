"""The report as Markdown, in which whatever came from a log stays text."""

import re
from collections.abc import Iterator, Sequence

from runwatch.model.snapshot import Snapshot
from runwatch.outputs.reports.blocks import (
    Block,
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
from runwatch.outputs.reports.size_limit import shrink_to_fit

MAX_CHARS = 65_536  # of a comment on GitHub
_FOLD_END = "</details>"

# A phrase that is already quoted as code, or else one word.
_PIECE = re.compile(r"(?P<code>`[^`]+`)[.,;:)]?(?!\S)|\S+")
# Markup, and what GitHub turns into a link, a mention, an emoji or a formula. Backslashes do not
# stop the latter, so such words become code.
_MEANINGFUL = re.compile(
    r"[\\`*\[\]<>&|~#@$]|(?<![^\W_])_|_(?![^\W_])|://|www\.|\bgh-\d|(?<!\w):[\w+-]+:", re.IGNORECASE
)
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+=]))")


def render(snapshot: Snapshot) -> str:
    blocks = shrink_to_fit(outline(snapshot, detailed=True), _size, MAX_CHARS)
    return "\n\n".join(_with_folds_closed(blocks)) + "\n"


def _with_folds_closed(blocks: Sequence[Block]) -> Iterator[str]:
    is_open = False
    for block in blocks:
        is_section = isinstance(block, Heading) and block.level <= 2
        if is_open and (is_section or isinstance(block, Fold)):
            yield _FOLD_END
            is_open = False
        is_open = is_open or isinstance(block, Fold)
        yield _block(block)
    if is_open:
        yield _FOLD_END


def _size(block: Block) -> int:
    """As a browser sends it: in UTF-16, with two characters for the end of a line."""
    text = f"{_block(block)}\n\n"
    if isinstance(block, Fold):
        text += f"{_FOLD_END}\n\n"
    return len(text.encode("utf-16-le", "replace")) // 2 + text.count("\n")


def _block(block: Block) -> str:
    match block:
        case Fold(title):
            return f"<details><summary>{title}</summary>"
        case Heading(level, text):
            return f"{'#' * level} {_inline(text)}"
        case VerdictBlock(_, text, details):
            return _paragraphs(_bold(text), _bullets(details))
        case Lines(lines):
            return _bullets(lines)
        case FindingBlock(_, title, summary, evidence, symptoms, advice):
            return _paragraphs(
                f"#### {_inline(title)}",
                _paragraph(summary),
                _fenced(evidence),
                _bullets([f"Symptom: {line}" for line in symptoms]),
                advice and f"**Advice:** {_inline(advice)}",
            )
        case Drawing(lines):
            return _fenced(lines)
        case Table():
            return _table(block)


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _bold(text: str) -> str:
    return f"**{_inline(text)}**"


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_paragraph(line)}" for line in lines)


def _paragraph(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\", _inline(text))


def _inline(text: str) -> str:
    return _PIECE.sub(_piece, " ".join(text.split()))


def _piece(found: re.Match[str]) -> str:
    if found["code"]:
        return found[0]
    word = found[0]
    if not _MEANINGFUL.search(word):
        return word
    ticks = _ticks_around(word, 1)
    return f"{ticks} {word} {ticks}" if "`" in word else f"`{word}`"


def _fenced(lines: Sequence[str]) -> str:
    text = "\n".join(lines)
    fence = _ticks_around(text, 3)
    return text and f"{fence}text\n{text}\n{fence}"


def _ticks_around(text: str, least: int) -> str:
    return "`" * max([least, *(len(ticks) + 1 for ticks in re.findall("`+", text))])


def _table(table: Table) -> str:
    headings = table.headings
    right = [heading in table.numeric for heading in headings]
    cells = ([_inline(row[h]).replace("|", r"\|") for h in headings] for row in table.rows)
    head, rule, *body = aligned([headings, ["---"] * len(headings), *cells], right)
    rule = [
        "-" * (len(cell) - 1) + (":" if r else "-") for cell, r in zip(rule, right, strict=True)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))

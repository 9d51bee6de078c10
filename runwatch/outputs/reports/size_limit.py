"""Make a report fit a limit, by giving up what matters least."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from runwatch.outputs.reports.blocks import (
    Block,
    FindingBlock,
    Heading,
    Lines,
    Table,
    VerdictBlock,
    omitted_note,
    shortened,
)
from runwatch.outputs.reports.wording import MARKS

Part = list[Block]  # a run, or the hosts: a second-level heading and what follows it

_NOTICE_SIZE = 400
_MAX_TEXT_CHARS = 2000
_THINNED_ROWS = 8
_MAX_HEAD_SHARE = 2 / 3  # for the list of runs


def shrink_to_fit(blocks: Iterable[Block], size: Callable[[Block], int], limit: int) -> list[Block]:
    head, *parts = _parts(blocks)
    sizes = [sum(map(size, part)) for part in parts]
    if sum(map(size, head)) + sum(sizes) <= limit:
        return [*head, *(block for part in parts for block in part)]
    if sum(map(size, head)) > limit * _MAX_HEAD_SHARE:
        head = _thinned(head)
    room = limit - _NOTICE_SIZE - sum(map(size, head))
    # Among equals the last goes first: the list of runs has the same order.
    by_importance = sorted(range(len(parts)), key=lambda index: (_importance(parts[index]), -index))
    *others, most_important = by_importance or [0]
    cuts = [
        *((index, cut) for cut in (_clipped, _thinned) for index in by_importance),
        *((index, cut) for cut in (_verdict_only, _dropped) for index in others),
    ]
    for index, cut in cuts:
        if sum(sizes) <= room:
            break
        parts[index] = cut(parts[index])
        sizes[index] = sum(map(size, parts[index]))
    while parts and parts[most_important] and sum(sizes) > room:
        sizes[most_important] -= size(parts[most_important].pop())
    gone = sum(not part for part in parts)
    lost = f"details and {gone:,} of {len(parts):,} sections" if gone else "details"
    notice = VerdictBlock(
        "info", f"Shortened to fit a comment: {lost} left out; --format json has all"
    )
    return [*head, notice, *(block for part in parts for block in part)]


def _parts(blocks: Iterable[Block]) -> list[Part]:
    parts: list[Part] = [[]]
    for block in blocks:
        if isinstance(block, Heading) and block.level == 2:
            parts.append([])
        parts[-1].append(block)
    return parts


def _importance(part: Part) -> tuple[int, bool]:
    """By its worst trouble; then a run before the hosts."""
    severities = [
        block.severity for block in part if isinstance(block, VerdictBlock | FindingBlock)
    ]
    is_run = any(isinstance(block, VerdictBlock) for block in part)
    return max(map(list(MARKS).index, severities), default=0), is_run


def _clipped(part: Part) -> Part:
    return [short for block in part for short in _cut(block, _MAX_TEXT_CHARS, None)]


def _thinned(part: Part) -> Part:
    """The first finding is spared, since it is the cause."""
    first = next((block for block in part if isinstance(block, FindingBlock)), None)
    cut = ([block] if block is first else _cut(block, 240, _THINNED_ROWS) for block in part)
    return [short for blocks in cut for short in blocks]


def _verdict_only(part: Part) -> Part:
    leads = [
        VerdictBlock(block.severity, block.text)
        for block in part
        if isinstance(block, VerdictBlock)
    ]
    return [part[0], *leads[:1]] if leads else []


def _dropped(part: Part) -> Part:
    return []


def _cut(block: Block, length: int, rows: int | None) -> Iterator[Block]:
    def short(text: str) -> str:
        return shortened(text, length)

    def few(lines: Sequence[str]) -> list[str]:
        kept = list(map(short, lines[:rows]))
        return kept if len(kept) == len(lines) else [*kept, "and more"]

    match block:
        case Heading(level, text):
            yield Heading(level, short(text))
        case VerdictBlock(severity, text, details):
            yield VerdictBlock(severity, short(text), few(details))
        case Lines(lines):
            yield Lines(few(lines))
        case FindingBlock(severity, title, summary, evidence, symptoms, advice):
            told = [] if rows else few(symptoms)
            shown = list(map(short, evidence))
            yield FindingBlock(severity, short(title), short(summary), shown, told, short(advice))
        case Table():
            kept = _most_important_rows(block, rows)
            yield replace(block, rows=[{h: short(row[h]) for h in row} for row in kept])
            if len(kept) < len(block.rows):
                yield Lines([omitted_note(len(block.rows) - len(kept))])
        case _:
            yield block


def _most_important_rows(table: Table, count: int | None) -> list[dict[str, str]]:
    """Rows with a mark of trouble come first."""
    rows = list(map(dict, table.rows))
    if count is None or len(rows) <= count:
        return rows
    return sorted(rows, key=lambda row: not row.get("", "").strip())[:count]

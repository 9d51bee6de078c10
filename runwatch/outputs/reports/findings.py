"""Findings in a report, with their evidence or their traceback."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from runwatch.model.findings import Evidence, Finding
from runwatch.model.text import sanitize
from runwatch.model.units import named_ranks
from runwatch.outputs.reports.blocks import (
    Block,
    FindingBlock,
    Lines,
    limit_lines,
    omitted_note,
    shortened,
)
from runwatch.outputs.reports.wording import finding_title

_MAX_FINDINGS = 10
_MAX_EVIDENCE = 6
_MAX_SYMPTOMS = 6
_MAX_LINE_CHARS = 400


def finding_blocks(findings: Sequence[Finding]) -> Iterator[Block]:
    yield from map(_block, findings[:_MAX_FINDINGS])
    if len(findings) > _MAX_FINDINGS:
        yield Lines([omitted_note(len(findings) - _MAX_FINDINGS)])


def cause_block(cause: Finding, verdict: str) -> FindingBlock:
    """Without its symptoms, and without a summary that the verdict and the traceback repeat."""
    rest = cause.summary.removeprefix(cause.brief) if cause.brief and cause.brief in verdict else ""
    quoted = rest.lstrip(": ")
    is_told = cause.summary in verdict or (quoted and any(quoted in x for x in cause.traceback))
    return replace(_block(cause), summary="" if is_told else cause.summary, symptoms=())


def symptom_lines(finding: Finding) -> list[str]:
    summaries = (shortened(each.summary, _MAX_LINE_CHARS) for each in finding.symptoms)
    return limit_lines(_MAX_SYMPTOMS, summaries)


def _block(finding: Finding) -> FindingBlock:
    shows_traceback = finding.is_cause and finding.traceback
    return FindingBlock(
        finding.severity if finding.active else None,
        _heading(finding),
        finding.summary,
        list(_traceback(finding) if shows_traceback else _evidence(finding.evidence)),
        symptom_lines(finding),
        finding.advice,
    )


def _heading(finding: Finding) -> str:
    facts: list[str] = [finding.severity if finding.active else f"past {finding.severity}"]
    if finding.step is not None:
        facts.append(f"step {finding.step:,}")
    if finding.ranks:
        facts.append(named_ranks(finding.ranks, longest=60))
    if finding.host:
        facts.append(finding.host)
    return f"{finding_title(finding)} ({'; '.join(facts)})"


def _traceback(finding: Finding) -> Iterator[str]:
    """Where it is, its lines, and then the evidence that it does not hold."""
    lines = tuple(line.strip() for line in finding.traceback)
    held = [item for item in finding.evidence if item.log and item.text.rstrip().endswith(lines)]
    if held:
        where = sanitize(str(held[0].log))
        yield where if held[0].line is None else f"{where}, around line {held[0].line}"
    yield from finding.traceback
    yield from _evidence([item for item in finding.evidence if item not in held])


def _evidence(evidence: Sequence[Evidence]) -> Iterator[str]:
    """Each line under its log's name. The last is always kept: a traceback ends in its point."""
    skipped = max(len(evidence) - _MAX_EVIDENCE, 0)
    shown = [*evidence[: _MAX_EVIDENCE - 1], evidence[-1]] if skipped else evidence
    log = None
    for item in shown:
        if item.log and item.log != log:
            yield sanitize(str(item.log))
        log = item.log
        prefix = ""
        if log is not None:
            prefix = "  " if item.line is None else f"  {item.line}: "
        yield prefix + shortened(item.text, _MAX_LINE_CHARS)
    if skipped:
        yield omitted_note(skipped)

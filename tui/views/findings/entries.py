"""Findings as a list of entries, most of which the cursor can stop on."""

from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from textual.content import Content

from runwatch.model.findings import Evidence, Finding
from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.units import counted
from runwatch.outputs.reports.run_list import RunRow
from runwatch.outputs.reports.wording import brief_verdict, finding_title
from runwatch.tui.widgets import finding_text
from runwatch.tui.widgets.styles import MUTED, marked, muted

_SYMPTOM_INDENT = 4
_MAX_OTHER_RUNS = 20


@dataclass(frozen=True, slots=True)
class FindingEntry:
    text: Content
    key: Hashable = None  # the same from one snapshot to the next; None where no cursor stops
    copied: str | None = None
    evidence: Evidence | None = None  # the line of a log that Enter opens
    fold: Hashable = None  # the finding whose symptoms Enter shows or hides
    run_id: str | None = None  # the other run that Enter opens
    indent: int = 0
    wraps: bool = True
    leads: bool = False  # it is a finding's first line


GAP = FindingEntry(Content())


def entries(
    findings: Sequence[Finding], run: Run | None, unfolded: Container[Hashable]
) -> Iterator[FindingEntry]:
    for key, finding in _keyed(findings):
        fold = key if finding.symptoms else None
        text = finding_text.headline_above_evidence(finding)
        if finding.is_cause:
            text = text[:2] + Content.styled("cause: ", "bold") + text[2:]
        opens = None if fold else _first_in_a_log(finding)
        yield FindingEntry(text, key, _in_full(finding), opens, fold, leads=True)
        yield from _evidence(finding, key, 0)
        for advice in finding_text.advice(finding):
            yield FindingEntry(advice, (key, "advice"), finding.advice)
        if fold:
            yield from _symptoms(finding, key, key in unfolded)
        yield GAP


def other_runs(rows: Sequence[RunRow], snapshot: Snapshot) -> Iterator[FindingEntry]:
    if not rows:
        return
    yield FindingEntry(Content.styled("other runs in trouble", "bold"))
    for row in rows[:_MAX_OTHER_RUNS]:
        words = brief_verdict(row.run, snapshot)[1]
        text = marked(row.severity, row.name) + f"  {words}"
        yield FindingEntry(text, ("run", row.run.id), text.plain[2:], run_id=row.run.id)
    if len(rows) > _MAX_OTHER_RUNS:
        yield FindingEntry(muted(f"  {len(rows) - _MAX_OTHER_RUNS:,} more; a lists them all"))
    yield GAP


def notes(notices: Sequence[Content]) -> Iterator[FindingEntry]:
    if notices:
        yield FindingEntry(Content.styled("notes", "bold"))
    for number, notice in enumerate(notices):
        yield FindingEntry(notice, ("note", number), notice.plain[2:])


def _keyed(findings: Sequence[Finding]) -> Iterator[tuple[Hashable, Finding]]:
    """A summary will not do as a key: its numbers change as the trouble goes on."""
    seen: Counter[Hashable] = Counter()
    for finding in findings:
        key = (finding.kind, finding.host, finding.step)
        seen[key] += 1
        yield (*key, seen[key]), finding


def _evidence(finding: Finding, key: Hashable, indent: int) -> Iterator[FindingEntry]:
    for log, group in groupby(enumerate(finding.evidence), lambda pair: pair[1].log):
        for place, (number, evidence) in enumerate(group):
            if log and not place:
                source = Content.styled(f"  {finding_text.source(evidence)}", f"italic {MUTED}")
                yield FindingEntry(source, indent=indent)
            opens = evidence if log else None
            text = finding_text.quoted(evidence)
            yield FindingEntry(
                text, (key, number), _cited(evidence), opens, indent=indent, wraps=not indent
            )


def _symptoms(finding: Finding, key: Hashable, unfolded: bool) -> Iterator[FindingEntry]:
    count = counted(len(finding.symptoms), "symptom")
    kinds = ", ".join(dict.fromkeys(map(finding_title, finding.symptoms)))
    text = Content(f"  ▼ {count}") if unfolded else Content(f"  ▶ {count}") + muted(f": {kinds}")
    summaries = "\n".join(symptom.summary for symptom in finding.symptoms)
    yield FindingEntry(text, (key, "symptoms"), summaries, fold=key)
    for own_key, symptom in _keyed(finding.symptoms if unfolded else ()):
        text = Content.assemble(muted("↳ "), finding_title(symptom), muted(f"  {symptom.summary}"))
        opens = _first_in_a_log(symptom)
        yield FindingEntry(text, (key, own_key), _in_full(symptom), opens, indent=_SYMPTOM_INDENT)
        yield from _evidence(symptom, (key, own_key), _SYMPTOM_INDENT)


def _first_in_a_log(finding: Finding) -> Evidence | None:
    return next((evidence for evidence in finding.evidence if evidence.log), None)


def _cited(evidence: Evidence) -> str:
    return ": ".join(filter(None, (finding_text.source(evidence), evidence.text)))


def _in_full(finding: Finding) -> str:
    headline = f"{finding_title(finding)}: {finding.summary}"
    return "\n".join(filter(None, (headline, *map(_cited, finding.evidence), finding.advice)))

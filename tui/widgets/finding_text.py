"""Findings, and whatever limits the view, as lines of text."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from textual.content import Content

from runwatch.model.findings import Evidence, Finding, Severity
from runwatch.model.snapshot import Host, Run, Snapshot
from runwatch.outputs.reports.run_list import RunRow
from runwatch.outputs.reports.wording import finding_title, host_status
from runwatch.tui.widgets.styles import FAINT, marked, muted

_MAX_HOSTS_NAMED = 3


def findings_of(snapshot: Snapshot, run: Run | None) -> list[Finding]:
    """The cause, the run's other findings, then those about hosts that it does not repeat."""
    own = sorted(run.findings, key=lambda finding: not finding.is_cause) if run else []
    return list(dict.fromkeys([*own, *snapshot.findings]))


def headline(finding: Finding, words: str | None = None) -> Content:
    """Its title, then its summary or these `words`."""
    title, words = finding_title(finding), finding.summary if words is None else words
    if finding.active:
        return marked(finding.severity, title) + f"  {words}"
    return Content.assemble(muted("· "), title, muted(f" (past)  {words}"))


def headline_above_evidence(finding: Finding) -> Content:
    """Without an error message that the evidence quotes in full."""
    message = _beyond_brief(finding).removesuffix("…")
    is_quoted = any(message in evidence.text for evidence in finding.evidence)
    return headline(finding, finding.brief if is_quoted else None)


def headline_below_verdict(finding: Finding, verdict: str) -> Content | None:
    """With what the verdict leaves out of it; None if the verdict is about something else."""
    if finding.summary in verdict:
        return headline(finding, finding.evidence[-1].text if finding.evidence else "")
    if finding.brief and finding.brief in verdict:
        return headline(finding, _beyond_brief(finding))
    return None


def _beyond_brief(finding: Finding) -> str:
    return finding.summary.removeprefix(finding.brief or "").lstrip(":;, ")


def source(evidence: Evidence) -> str:
    if evidence.log is None:
        return ""
    return f"{evidence.log}:{evidence.line}" if evidence.line else str(evidence.log)


def quoted(evidence: Evidence) -> Content:
    return Content.assemble(("  │ ", FAINT), muted(evidence.text))


def advice(finding: Finding) -> list[Content]:
    """One line, or none."""
    return [Content.assemble(("  → ", "$accent"), finding.advice)] if finding.advice else []


def at_most(room: int, text: list[Content]) -> list[Content]:
    if len(text) <= room + 1:
        return text
    return [*text[:room], muted(f"  {len(text) - room:,} more; f shows them all")]


def trouble_elsewhere(others: Sequence[RunRow]) -> list[Content]:
    """One line about the other runs that are in trouble, if there are any."""
    if not others:
        return []
    worst = others[0]
    which = "Another run" if len(others) == 1 else f"{len(others):,} other runs"
    why = f", {worst.finding}" if worst.finding else ""
    words = f"{which} in trouble (a lists all): {worst.name} {worst.state}{why}"
    return [marked(worst.severity, words + (", …" if others[1:] else ""))]


def notices(snapshot: Snapshot, run: Run | None, *, connecting: bool = True) -> list[Content]:
    """What the user cannot see, and why. What a finding already tells is not repeated."""
    with_finding = {finding.host for finding in snapshot.findings if finding.active}
    hosts_by_problem: dict[tuple[Severity, str], list[str]] = defaultdict(list)
    for host in snapshot.hosts:
        if host.state == "connecting" and not connecting:
            continue
        for problem in _host_problems(host, has_finding=host.name in with_finding):
            hosts_by_problem[problem].append(host.name)
    return [
        *(marked("info", note) for note in (run.notes if run else ())),
        *(marked("warning", problem) for problem in snapshot.problems),
        *(
            marked(severity, f"{_host_list(names)}: {text}")
            for (severity, text), names in hosts_by_problem.items()
        ),
    ]


def _host_problems(host: Host, *, has_finding: bool) -> Iterator[tuple[Severity, str]]:
    if host.state == "connecting":
        yield "info", "connecting"
    elif host.state != "ok" and not has_finding:
        yield "warning", ": ".join(filter(None, (host_status(host)[1], host.error)))
    if host.device_error:
        yield "info", host.device_error
    for note in host.notes:
        yield "info", note


def _host_list(names: list[str]) -> str:
    more = len(names) - _MAX_HOSTS_NAMED
    return ", ".join(names[:_MAX_HOSTS_NAMED]) + (f" and {more:,} more" if more > 0 else "")

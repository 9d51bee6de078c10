"""What the links and the nodes' setup add to a failure to communicate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from runwatch.findings.causes.precedence import COMMUNICATION_KINDS, Basis, Candidate
from runwatch.model.findings import Cause, Finding


def downed_links(detected: Sequence[Finding]) -> Iterator[Candidate]:
    """The ranks on a dead port are not at fault, so the cause names only its place."""
    for finding in detected:
        if finding.kind == "link_fault" and finding.severity == "critical":
            cause = Cause("network", finding.summary, host=finding.host, device=finding.device)
            yield Candidate(Basis.LINK_DOWN, finding, cause)


def with_suspect_nodes(findings: Sequence[Finding], lead: Finding) -> list[Finding]:
    """A node that differs is a warning beside a failure that it could explain."""
    if lead.kind not in (*COMMUNICATION_KINDS, "rendezvous"):
        return list(findings)
    return [replace(f, severity="warning") if f.kind == "node_differs" else f for f in findings]

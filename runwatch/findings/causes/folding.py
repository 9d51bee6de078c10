"""Tracebacks and known errors, with the same error on many ranks folded into one finding."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from runwatch.model.findings import Finding
from runwatch.model.text import plain
from runwatch.runs.run import Fault, RunFacts

_ADVICE = "Start from the last frame of your own code; the other ranks' errors follow from it."


class Errors:
    def check(self, run: RunFacts, now: float) -> Iterator[Finding]:
        faults = run.faults()
        causes = [f for f in faults if not f.error.signature or f.error.signature.role == "cause"]
        alike: defaultdict[tuple[str, bool], list[Fault]] = defaultdict(list)
        for fault in sorted(causes, key=lambda f: not f.error.signature) or faults[:1]:
            signature = fault.error.signature
            gist = signature.kind if signature else re.sub(r"\d+", "", fault.error.line.text)
            alike[gist, fault.survived].append(fault)
        return map(_finding, alike.values())


def _finding(faults: Sequence[Fault]) -> Finding:
    first = faults[0]
    signature, text = first.error.signature, plain(first.error.line.text).strip()[:200]
    ranks = sorted({fault.rank for fault in faults if fault.rank is not None})
    who = f"Rank {ranks[0]}" if len(ranks) == 1 else f"{len(ranks)} ranks" if ranks else "A process"
    step = first.log.step_before(first.error.line.number)
    return Finding(
        kind=signature.kind if signature else "exception",
        severity="info" if first.survived else "critical",
        summary=f"{who} {signature.title}: {text}" if signature else f"{who} raised {text}",
        advice=(signature and signature.advice) or _ADVICE,
        evidence=first.evidence,
        ranks=tuple(ranks),
        host=first.host if len(ranks) <= 1 else None,
        step=None if step is None else step + 1,
        active=not first.survived,
        from_error=True,
    )

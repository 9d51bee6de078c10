"""What a detector is."""

from collections.abc import Iterable
from typing import Protocol

from runwatch.model.findings import Evidence, Finding
from runwatch.runs.run import RunFacts


class Detector(Protocol):
    """One for each run, made anew when the run's history is rewritten. It does no I/O."""

    def check(self, run: RunFacts, now: float) -> Iterable[Finding]:
        """Every finding of its kind so far, past ones included."""


def quoted(run: RunFacts, *steps: int) -> tuple[Evidence, ...]:
    quotes = (run.timeline.quote(int(step)) for step in dict.fromkeys(steps))
    return tuple(quote for quote in quotes if quote)

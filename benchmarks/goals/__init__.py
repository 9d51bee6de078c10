"""One module for each goal. Its `measure(scratch)` yields rows, and its docstring is the method."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Row:
    work: str
    ours: str
    beside: str
    goal: str
    met: bool

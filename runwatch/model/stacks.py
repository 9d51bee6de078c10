"""Where the ranks' main threads are in their Python code."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Frame:
    function: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.line})"


@dataclass(frozen=True, slots=True)
class Stack:
    pid: int
    frames: tuple[Frame, ...] = ()  # the innermost first
    error: str | None = None  # why there are none, with the remedy


@dataclass(frozen=True, slots=True)
class StackGroup:
    """Ranks that are at the same place."""

    ranks: tuple[int, ...]
    frames: tuple[Frame, ...]
    place: str  # "in all_reduce", "in the data loader"
    waiting: bool  # for other ranks


@dataclass(frozen=True, slots=True)
class Stacks:
    """One look at a whole run."""

    taken_at: float
    summary: str  # "63 ranks wait in all_reduce; rank 17 is in the data loader"
    groups: tuple[StackGroup, ...] = ()  # the smallest first
    problems: tuple[str, ...] = ()

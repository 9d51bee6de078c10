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
class SampledStack:
    count: int
    positions: tuple[int, ...]  # in `Samples.frames`, the innermost first


@dataclass(frozen=True, slots=True)
class Samples:
    """The stacks that one rank was seen in over a time. Each frame is listed once."""

    frames: tuple[Frame, ...]
    stacks: tuple[SampledStack, ...]


@dataclass(frozen=True, slots=True)
class Stack:
    pid: int
    frames: tuple[Frame, ...] = ()  # the innermost first
    error: str | None = None  # why there are none, with the remedy
    samples: Samples | None = None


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


@dataclass(frozen=True, slots=True)
class Shares:
    """Of a rank's samples, from 0 to 1. They add up to 1."""

    waiting: float  # for other ranks
    synchronizing: float  # in the backward pass or `synchronize`, which both work and wait
    loading: float
    saving: float
    computing: float  # all the rest


@dataclass(frozen=True, slots=True)
class ProfilePlace:
    place: str  # "in all_reduce, from train (train.py:88)"
    share: float


@dataclass(frozen=True, slots=True)
class ProfileGroup:
    """Ranks that spend their time alike."""

    ranks: tuple[int, ...]
    samples: int  # of all of them
    shares: Shares
    places: tuple[ProfilePlace, ...]  # the largest first


@dataclass(frozen=True, slots=True)
class Profile:
    """Where a run's ranks spent their time."""

    taken_at: float
    duration_s: int
    summary: str
    groups: tuple[ProfileGroup, ...] = ()  # those that wait least first
    problems: tuple[str, ...] = ()

"""What a scenario is made of: hardware, a trainer, a size and some faults."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from runwatch.collectors.demo.job import Job


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    ended_at: float
    duration_s: float
    loss: float
    grad_norm: float
    lr: float


@dataclass(frozen=True, slots=True)
class Gauges:
    """One device at one moment."""

    pid: int | None
    process_mib: int
    util_percent: int
    temp_c: int
    power_w: float


@dataclass(frozen=True, slots=True)
class Hardware:
    program: str
    answer: Callable[[Hardware, tuple[str, ...], Sequence[Gauges]], str]  # what `program` prints
    name: str
    total_mib: int
    idle_mib: int
    idle_power_w: float
    busy_power_w: float
    busy_percent: int


@dataclass(frozen=True, slots=True)
class Ending:
    """How the ranks of one host end."""

    at: float
    last_words: str


class Trainer(Protocol):
    """What a training framework writes. A log is known by the first rank that writes to it."""

    command: str
    ranks_share_a_log: bool

    def log_path(self, job: Job, rank: int) -> str: ...

    def opening(self, job: Job, rank: int) -> str: ...

    def steps(self, job: Job, rank: int, numbers: range) -> Iterable[str]: ...

    def closing(self, job: Job, rank: int) -> str: ...


class Fault:
    """Something that goes wrong. Each kind overrides only what it changes."""

    def bend_step(self, step: Step) -> Step:
        return step

    def bend_memory(self, share: float, rank: int, step: int) -> float:
        """The share of its device that a rank holds."""
        return share

    def last_step(self) -> int | None:
        return None

    def ending(self, job: Job, host: int) -> Ending | None:
        return None

    def cuts_off(self, host: int, step: int) -> bool:
        return False


@dataclass(frozen=True, slots=True)
class Scenario:
    description: str
    hardware: Hardware
    trainer: Trainer
    faults: tuple[Fault, ...] = ()
    hosts: int = 2
    ranks_per_host: int = 8
    pipeline_stages: int = 4
    opens_at_step: int = 480
    total_steps: int = 20_000
    step_time_s: float = 2.4
    seed: int = 1

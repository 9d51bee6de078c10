"""What a scenario is made of: hardware, a trainer, a size and some faults."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from runwatch.collectors.demo.curves import Curve, SimulatedSteps, pretraining

if TYPE_CHECKING:
    from runwatch.collectors.demo.job import SimulatedJob


@dataclass(frozen=True, slots=True)
class DeviceFigures:
    """One device at one moment."""

    pid: int | None
    process_mib: int
    util_percent: int
    temp_c: int
    power_w: float
    throttled: bool = False
    broken: bool = False  # its memory has an error that ECC cannot correct


@dataclass(frozen=True, slots=True)
class SimulatedHardware:
    program: str
    answer: Callable[
        [SimulatedHardware, tuple[str, ...], Sequence[DeviceFigures]], str
    ]  # what `program` prints
    visibility_variable: str
    name: str
    total_mib: int
    idle_mib: int
    idle_power_w: float
    busy_power_w: float
    busy_percent: int


@dataclass(frozen=True, slots=True)
class JobEnd:
    """How the ranks of one host end."""

    at: float
    last_words: str


@dataclass(frozen=True, slots=True)
class WrittenFile:
    path: str
    text: str
    at: float


class Trainer(Protocol):
    """What a training framework writes. A log is known by the first rank that writes to it."""

    command: str
    ranks_share_a_log: bool

    def log_path(self, job: SimulatedJob, rank: int) -> str: ...

    def opening(self, job: SimulatedJob, rank: int) -> str: ...

    def prints_steps(self, job: SimulatedJob, rank: int) -> bool: ...

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str: ...

    def closing(self, job: SimulatedJob, rank: int) -> str: ...


class Fault:
    """Something that goes wrong. Each kind overrides only what it changes."""

    def alter_steps(self, steps: SimulatedSteps) -> None:
        """Change the run's figures in place."""

    def alter_memory(self, share: float, rank: int, step: int) -> float:
        """The share of its device that a rank holds."""
        return share

    def alter_gauges(
        self, gauges: DeviceFigures, job: SimulatedJob, rank: int, at: float
    ) -> DeviceFigures:
        return gauges

    def last_step(self) -> int | None:
        return None

    def ending(self, job: SimulatedJob, host: int) -> JobEnd | None:
        return None

    def cuts_off(self, host: int, step: int) -> bool:
        return False

    def starves(self, rank: int) -> bool:
        """Whether this rank never gets the batch that follows the last step."""
        return False

    def plogs(self, job: SimulatedJob, rank: int) -> Sequence[WrittenFile]:
        """The rank's CANN logs once it has ended."""
        return ()


@dataclass(frozen=True, slots=True)
class Scenario:
    description: str
    hardware: SimulatedHardware
    trainer: Trainer
    faults: tuple[Fault, ...] = ()
    curve: Curve = pretraining
    hosts: int = 2
    first_host: int = 0
    ranks_per_host: int = 8
    first_device: int = 0
    # The share of a device that each pipeline stage holds. Earlier ones keep more activations.
    stage_memory: tuple[float, ...] = (0.78, 0.755, 0.73, 0.705)
    rollout_memory: float = 0.0  # the share more that it holds while it generates text
    opens_at_step: int = 480  # or when that step would have come, if the job stops before it
    total_steps: int = 20_000
    step_time_s: float = 2.4
    evaluates_every: int | None = None
    saves_every: int | None = None
    seed: int = 1
    lr: float | None = None  # the configured peak, where it is not the curve's own
    samples_per_rank: int = 8
    micro_batch_size: int = 1
    user: str = "alice"
    folder: str = "/workspace"  # the working folder, which holds its logs and checkpoints

    resumed_from: int = 0  # the step of the checkpoint that it loaded
    earlier: tuple[Scenario, ...] = ()  # the launches that it continues, oldest first
    relaunched_after_s: float = 0.0  # of an earlier launch: from its end to the next one

    arguments: Mapping[str, object] = field(default_factory=dict)  # more for Megatron to print
    baseline: Scenario | None = None  # what it is compared with, unless the user names another
    tolerance: str | None = None  # as `--tolerance` takes it

    beside: tuple[Scenario, ...] = ()  # other jobs on the same hosts
    strangers: Mapping[tuple[int, int], int] = field(default_factory=dict)  # MiB by host and device
    history_s: int = 120  # it opens as if it had been watched for this long
    sketched: bool = False  # too large to simulate each device anew at each reading

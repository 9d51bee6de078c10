"""One training across its launches."""

from dataclasses import dataclass, field

from runwatch.model.findings import Cause, Finding
from runwatch.model.steps import StepTable

TRAINING_KINDS = ("resume_mismatch", "repeated_failure")


@dataclass(frozen=True, slots=True)
class SettingChange:
    """A setting or a version that a launch states otherwise than the one before it."""

    name: str
    before: float | str
    after: float | str


@dataclass(frozen=True, slots=True)
class Launch:
    """A run's part in a training. It needs no `Run` beside it, which `--run` may have left out."""

    run: str  # its id
    name: str
    state: str
    cause: Cause | None = None
    resumed_at: int = 0  # the step that it started from
    last_step: int | None = None
    steps_lost: int = 0
    step_time_s: float | None = None  # the median
    changes: tuple[SettingChange, ...] = ()
    kept: StepTable = field(default_factory=StepTable)  # without the steps that were lost


@dataclass(frozen=True, slots=True)
class TrainingTime:
    """Where the seconds from a training's first step to its last went. The parts add up."""

    total_s: float
    kept_steps_s: float
    lost_steps_s: float
    restarts_s: float  # from a launch's last step to the next one's first: hang, queue, start-up
    evaluation_s: float
    checkpoints_s: float
    other_s: float


@dataclass(frozen=True, slots=True)
class Training:
    """A chain of two or more runs, each of which resumed from a checkpoint of an earlier one."""

    name: str
    launches: tuple[Launch, ...]  # oldest first
    time: TrainingTime | None = None  # None unless every launch's steps are dated
    findings: tuple[Finding, ...] = ()  # each also stands in the run where it showed

    @property
    def runs(self) -> tuple[str, ...]:
        return tuple(launch.run for launch in self.launches)

    @property
    def steps_lost(self) -> int:
        return sum(launch.steps_lost for launch in self.launches)

    @property
    def goodput(self) -> float | None:
        """The time of the steps that were kept, over the wall time."""
        return self.time.kept_steps_s / self.time.total_s if self.time else None

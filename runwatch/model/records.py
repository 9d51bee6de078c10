"""The records that parsing a log produces."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from runwatch.model.advice import Advice
from runwatch.model.steps import Ints, StepTable

# Seconds on a clock with no known date: a bar's elapsed time, or a time stamp with no year.
# It serves to derive the step time and is never shown.
ELAPSED = "elapsed_s"

MarkKind = Literal["start", "evaluation", "checkpoint", "saved", "resume", "finish"]
# Of two built-in signatures that match a line, the one whose role comes first here wins.
Role = Literal["benign", "heading", "launch", "cause", "weak", "symptom", "wrapper", "footer"]


class Writer(NamedTuple):
    """Who wrote a line, as far as the line tells."""

    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    task: int | None = None  # of srun or mpirun: a rank, or a whole node if it runs a launcher
    pid: int | None = None  # of a process that is the only one of its kind
    worker: int | None = None  # the process id of one of many like Ray actors


UNKNOWN_WRITER = Writer()


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a log, or one writer's part of it."""

    text: str  # without the launcher's prefix
    number: int
    writer: Writer = UNKNOWN_WRITER
    raw: str = ""
    redrawn: bool = False  # it follows a carriage return, as the frames of a progress bar do


@dataclass(frozen=True, slots=True)
class Step:
    """The metrics that one line gives for a training or evaluation step."""

    line: Line
    step: int | None  # None: the step that the log has reached
    values: Mapping[str, float]
    time: float = math.nan


@dataclass(frozen=True, slots=True)
class Progress:
    """How far the run is or will go, from a line that need hold no figures."""

    line: Line
    step: int | None = None
    total: int | None = None
    pace_s: float | None = None  # seconds a step, as a bar shows it


@dataclass(frozen=True, slots=True)
class LikelyProgress:
    """How far a bar has come that looks like the training's, though no record shows that it is."""

    line: Line
    step: int
    total: int | None
    pace_s: float | None
    first_line: int
    labelled: bool
    between_passes: bool = False  # an epoch is over, and anything may come before the next


@dataclass(frozen=True, slots=True)
class RankFigures:
    """Figures of the line's writer alone, such as its memory."""

    line: Line
    values: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class RunConstants:
    """Facts that hold for the whole run, such as `world_size` or `global_batch_size`."""

    line: Line
    values: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Mark:
    """A line that announces a start, an evaluation or the finish, or tells of a checkpoint.

    A save begins with `checkpoint`, and is complete with `saved`.
    """

    line: Line
    kind: MarkKind
    step: int | None = None  # of the checkpoint, if the line gives it
    path: str | None = None
    time: float = field(default=math.nan, compare=False)  # NaN would differ from itself
    background: bool = False  # training may go on before this save is complete


@dataclass(frozen=True, slots=True)
class RecordNumber:
    """The line's step is only its number among the records, since it prints no count."""

    line: Line
    number: int


@dataclass(frozen=True, slots=True)
class DiscardSteps:
    """The steps above this line were a guess, and a better way to count has turned up."""

    line: Line


@dataclass(frozen=True, slots=True)
class Doubts:
    """What a reader that must guess has been unable to explain, up to this line."""

    line: Line
    unread_lines: int  # they hold a loss, and gave no step of their own
    miscounts: int  # times that the count went back from the same step as before


@dataclass(frozen=True, slots=True)
class Signature:
    """A known kind of error."""

    kind: str
    role: Role
    title: str
    advice: Advice
    kind_after_start: str | None = None  # its kind once the run has made a step
    final: bool = False  # a process does not outlive this line
    anonymous: bool = False  # whoever prints it need not be who it happened to
    interrupts: bool = False  # it ends a job from outside, whatever the job was doing
    carrier: bool = False  # another process's exception follows
    exit: bool = False  # a launcher's report of how a process ended
    needles: tuple[str, ...] = ()  # a long line is quoted around these
    only_at_end: bool = False  # it means nothing once its log has gone on


@dataclass(frozen=True, slots=True)
class Error:
    """An exception or a known error message, with what could be read from it."""

    line: Line  # the one that says what went wrong
    signature: Signature | None = None
    frame: Line | None = None  # where a traceback last was in the user's code
    facts: Mapping[str, str] = field(default_factory=dict)  # such as `rank`, `pid` or `sequence`
    raised: bool = False  # it ends a traceback
    caught: bool = False  # it was logged, or happened outside the main thread
    replaces: Line | None = None  # an earlier account of the same error
    reason: tuple[Line, ...] = ()  # later lines of its message, which say why
    handled: bool = False  # a handler printed its traceback, and may or may not have gone on
    traceback: tuple[str, ...] = ()  # its writer's own lines, up to `line`; bounded

    @property
    def is_cause(self) -> bool:
        return self.signature is None or self.signature.role == "cause"

    def number(self, fact: str) -> int | None:
        text = self.facts.get(fact, "")
        return int(text) if text.isdecimal() and len(text) < 10 else None


@dataclass(frozen=True, slots=True)
class Repeats:
    """Lines that repeat earlier errors, with no other record between them, up to this line."""

    line: Line
    errors: Sequence[tuple[Error, int]]  # the last repeat of each, and how many there are
    line_numbers: Sequence[int]


Event = (
    Progress
    | LikelyProgress
    | RankFigures
    | RunConstants
    | Mark
    | RecordNumber
    | DiscardSteps
    | Doubts
    | Error
    | Repeats
)
Record = Step | Event


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Step records as columns, in the log's order: steps may repeat or go back."""

    table: StepTable
    lines: Ints
    texts: Sequence[bytes]

    def __len__(self) -> int:
        return len(self.lines)

    def between(self, start: int, stop: int) -> "Rows":
        part = slice(start, stop)
        return Rows(self.table.rows(part), self.lines[part], self.texts[part])


@dataclass(frozen=True, slots=True)
class Parsed:
    """What one block of a log held: each writer's step rows, and all other records in order."""

    rows: Mapping[Writer, Rows] = field(default_factory=dict)
    events: Sequence[Event] = ()


@dataclass(frozen=True, slots=True)
class Traits:
    """What is normal for a format."""

    loss_rank: str | None = None  # who prints the loss, in words: "the last rank"
    without_loss: str | None = None  # what to tell a user whose log shows no loss
    policy_loss: bool = False  # the loss may be zero or negative, and the reward shows progress
    pooled_memory: bool = False  # a step's memory figures cover all ranks, not the one that prints

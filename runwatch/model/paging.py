"""What the log viewer asks for, and what it gets. Lines are numbered from 1, as in evidence."""

from dataclasses import dataclass

from runwatch.model.readings import LogId

KEPT_GENERATIONS = 8  # of a rotated log, the newest included


@dataclass(frozen=True, slots=True)
class ClockTime:
    """On the log's own clock, read as if it were UTC."""

    seconds: int  # since midnight
    midnight: float | None = None  # None: no date was given


@dataclass(frozen=True, slots=True)
class LineFilter:
    """Which lines of a log are wanted."""

    log: LogId
    rank: int | None = None
    hides_steps: bool = False
    folds: bool = False  # one line stands for those that other ranks repeat
    only_errors: bool = False
    containing: str = ""  # see SearchPattern
    from_step: int | None = None  # only the lines of this step and of later ones
    from_time: ClockTime | None = None
    generation: int | None = None  # None: the newest file, whichever that is
    pinned: int | None = None  # a line that is wanted whatever the rest says


@dataclass(frozen=True, slots=True)
class Extent:
    """How much of a log has been read."""

    lines: int = 0
    bytes_read: int = 0
    size: int = 0
    generation: int = 0  # rises with each rotation


@dataclass(frozen=True, slots=True)
class LogLine:
    number: int
    text: str  # free of control codes and secrets
    is_error: bool = False
    ranks: int = 1  # how many wrote it, if it is folded


@dataclass(frozen=True, slots=True)
class Gap:
    """Lines that are out of reach."""

    number: int
    last: int
    reason: str
    for_good: bool = False  # else a later try may bring them


@dataclass(frozen=True, slots=True)
class ScanProgress:
    """A scan has come this far. It lets the reader show progress, or stop."""

    number: int


Row = LogLine | Gap

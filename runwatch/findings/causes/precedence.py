"""Choose the cause of a failure among all that could explain it.

Meaning decides, not time: clocks differ between nodes, and tracebacks carry no time.

A worked example. Slurm says OUT_OF_MEMORY, rank 3 printed that its loader worker was killed, and
the other ranks printed NCCL timeouts. By PRECEDENCE the order is: the loader's error (ERROR), the
timeouts (WEAK_ERROR), Slurm's verdict (JOB_OUT_OF_MEMORY). So the loader's error leads. The
timeouts explain nothing and leave it there, but Slurm's verdict explains `dataloader`, and takes
its place. Had rank 3 raised a KeyError instead, nothing would explain that, and it would stay.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from runwatch.model.findings import Cause, Finding


class Basis(Enum):
    """What a possible cause rests on."""

    HANG = auto()  # the ranks are alive and make no step
    ERROR = auto()  # a line that names a fault
    SUPERSEDED_ERROR = auto()  # the same, but its rank went on to raise another
    NODE_FAULT = auto()  # the vendor's tool or the kernel's log
    BROKEN_LOSS = auto()  # the curve shows that training was over before the job was
    WEAK_ERROR = auto()  # a line that another rank's death can cause too, such as a timeout
    STALL_BEFORE_KILL = auto()  # the steps had long stopped when the job was ended
    DOUBTFUL_ERROR = auto()  # a bare exit code, or an error that seems to have been caught
    NODE_REBOOTED = auto()  # ranks went with their node
    JOB_OUT_OF_MEMORY = auto()  # these five are the scheduler's verdicts
    JOB_NODE_FAILED = auto()
    JOB_STOPPED = auto()
    JOB_REQUEUED = auto()
    JOB_FAILED = auto()
    LINK_DOWN = auto()  # a port that the job used went down as its steps ceased
    SYMPTOM = auto()  # a line that only tells of another's death
    OUTLIVED_ERROR = auto()  # it was caught, and its process then died of a symptom
    VANISHED = auto()  # the ranks are gone, and nothing says why


@dataclass(frozen=True, slots=True)
class PrecedenceRow:
    kinds: tuple[str, ...] = ()  # the likeliest cause first
    explains: tuple[str, ...] = ()  # kinds that are its consequences, even from a row above
    explains_own_ranks: bool = False  # so is whatever else its ranks reported
    explains_caught: bool = False  # it ended the run, which an error that was caught did not


WAIT_KINDS = ("collective_timeout", "rendezvous", "hang")
COMMUNICATION_KINDS = ("network", "collective_timeout", "hang")
_STOPS = ("scheduler", "killed")
_PEER_DEATHS = (*_STOPS, "network", "collective_timeout")
_ERRORS = PrecedenceRow(
    kinds=(
        *("hardware", "host_oom", "oom", "storage", "dataloader", "nan", "loss_scale_collapse"),
        *("rendezvous", "exception", "segfault", *_STOPS, "network"),
    )
)

PRECEDENCE: dict[Basis, PrecedenceRow] = {
    Basis.HANG: PrecedenceRow(),
    Basis.ERROR: _ERRORS,
    Basis.SUPERSEDED_ERROR: _ERRORS,
    Basis.NODE_FAULT: PrecedenceRow(
        ("hardware", "host_oom"), explains=_STOPS, explains_own_ranks=True
    ),
    Basis.BROKEN_LOSS: PrecedenceRow(("loss_scale_collapse", "nan"), explains=_STOPS),
    Basis.WEAK_ERROR: PrecedenceRow(
        (
            "hardware",
            "network",
            "exception",
            *WAIT_KINDS,
            "segfault",
            "loss_scale_collapse",
            *_STOPS,
        )
    ),
    Basis.STALL_BEFORE_KILL: PrecedenceRow(explains=_STOPS),
    Basis.DOUBTFUL_ERROR: _ERRORS,
    Basis.NODE_REBOOTED: PrecedenceRow(explains=("killed", "network", "collective_timeout")),
    Basis.JOB_OUT_OF_MEMORY: PrecedenceRow(
        explains=(*_PEER_DEATHS, "dataloader"), explains_caught=True
    ),
    Basis.JOB_NODE_FAILED: PrecedenceRow(explains=_PEER_DEATHS, explains_caught=True),
    Basis.JOB_STOPPED: PrecedenceRow(explains=_STOPS, explains_caught=True),
    # Slurm's own line says why the job was requeued, so `scheduler` errors keep their place.
    Basis.JOB_REQUEUED: PrecedenceRow(explains=("killed",)),
    Basis.JOB_FAILED: PrecedenceRow(),
    Basis.LINK_DOWN: PrecedenceRow(explains=COMMUNICATION_KINDS),
    Basis.SYMPTOM: _ERRORS,
    Basis.OUTLIVED_ERROR: _ERRORS,
    Basis.VANISHED: PrecedenceRow(),
}


@dataclass(frozen=True, slots=True)
class Candidate:
    """A finding that could be the cause."""

    basis: Basis
    finding: Finding
    cause: Cause | None  # None if it only shows that something else went wrong
    as_symptoms: tuple[Finding, ...] = ()  # what is listed under another, if that one is chosen
    was_caught: bool = False  # a handler printed it, and nothing shows that a process then ended


def choose_cause(candidates: Iterable[Candidate]) -> Candidate | None:
    """The first by PRECEDENCE, which then yields to each later one that explains it."""
    chosen = None
    for candidate in sorted(candidates, key=lambda each: position(each.basis, each.finding.kind)):
        if chosen is None or _explains(candidate, chosen):
            chosen = candidate
    return chosen


def position(basis: Basis, kind: str) -> tuple[int, int]:
    """The place in PRECEDENCE. A kind that its row does not list stands with `exception`."""
    kinds = PRECEDENCE[basis].kinds
    column = next((kinds.index(each) for each in (kind, "exception") if each in kinds), 0)
    return list(PRECEDENCE).index(basis), column


def _explains(candidate: Candidate, earlier: Candidate) -> bool:
    row, finding, other = PRECEDENCE[candidate.basis], candidate.finding, earlier.finding
    if other.kind in row.explains or (row.explains_caught and earlier.was_caught):
        return True
    shares_a_rank = not set(finding.ranks).isdisjoint(other.ranks)
    return row.explains_own_ranks and shares_a_rank and other.kind not in row.kinds

"""What side evidence says of one process, in terms that do not depend on its source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from runwatch.model.findings import Evidence


@dataclass(frozen=True, slots=True)
class Identity:
    """Who a process is, as far as one file tells."""

    rank: int | None = None  # in the whole job
    pid: int | None = None
    device: int | None = None
    addresses: frozenset[str] = frozenset()  # of its device's port, by which peers name it
    span: tuple[float, float] | None = None  # of the file's first and last line, on one clock
    node_address: str | None = None  # where one process tells of others


@dataclass(frozen=True, slots=True)
class Operation:
    """A collective, or a send or a receive."""

    name: str  # "all_reduce"
    sequence: int | None = None  # its number in its group
    sizes: str | None = None  # only where all members must agree on them


@dataclass(frozen=True, slots=True)
class Peer:
    """Another process, by its number in a group, its address, or its rank."""

    rank_in_group: int | None = None
    address: str | None = None
    rank: int | None = None  # in the whole job


@dataclass(frozen=True, slots=True)
class Membership:
    """A process's place in one group (a communicator), and how far it has come there."""

    group: str  # the same text on all its members
    rank_in_group: int | None = None
    size: int | None = None
    members: tuple[int, ...] = ()  # their ranks in the whole job
    begun: int | None = None  # the number of the last collective that it began
    completed: int | None = None
    operations: Mapping[int, Operation] = field(default_factory=dict)  # the recent ones, by number
    evidence: Evidence | None = None
    spans_job: bool = False  # every rank is a member
    passed: int | None = None  # where ends are not sure: the last that ended and had a successor


@dataclass(frozen=True, slots=True)
class Wait:
    """The process says that it waits, and for whom if it knows."""

    group: str | None
    peers: tuple[Peer, ...]
    evidence: Evidence
    operation: Operation | None = None
    rank_in_group: int | None = None  # its own, by which an unnamed group may be known


@dataclass(frozen=True, slots=True)
class Fault:
    """An error of the process's own, which is no wait for another."""

    kind: str  # of the cause
    title: str  # it continues "Rank 3 …"
    evidence: Evidence
    advice: str = ""
    at: float | None = None  # on its node's clock
    survivable: bool = False  # healthy jobs have it too: it only explains a rank that is waited for


@dataclass(frozen=True, slots=True)
class LinkDown:
    age_s: float  # when the port was asked; a device's clock and zone need not be its host's
    line: str


@dataclass(frozen=True, slots=True)
class PortState:
    """A device's own network port."""

    is_down: bool = False
    downs: tuple[LinkDown, ...] = ()


@dataclass(frozen=True, slots=True)
class Pace:
    """When a process began its operations, on its node's clock."""

    last_at: float
    usual_gap_s: float


@dataclass(frozen=True, slots=True)
class RankReport:
    """One file may give several, and several files may tell of one process."""

    identity: Identity
    memberships: tuple[Membership, ...] = ()
    waits: tuple[Wait, ...] = ()
    faults: tuple[Fault, ...] = ()
    port: PortState | None = None  # such a report tells of a device, and not of its process
    pace: Pace | None = None

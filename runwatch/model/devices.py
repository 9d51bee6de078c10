"""Accelerators as the vendors' tools report them. `None` always means unknown."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

Vendor = str  # as its module in collectors/vendors says: "ascend", "nvidia", "amd"
# The variables that choose a process's devices. Each group picks from what the group before it
# leaves, and within a group the first variable that is set counts.
VisibilityVariables = tuple[tuple[str, ...], ...]
Health = Literal["ok", "warning", "critical"]
# What a vendor prescribes for a fault, from the mildest to the strongest.
Recovery = Literal["none", "watch", "restart_job", "reset", "reboot", "isolate"]
RECOVERIES: tuple[Recovery, ...] = get_args(Recovery)

MIN_PEERS = 3  # among fewer devices, none can be said to stand apart


@dataclass(frozen=True, slots=True)
class DeviceProcess:
    """A process that a vendor's tool lists on a device."""

    pid: int
    mem_bytes: int | None = None
    container_pid: int | None = None
    user: str | None = None  # this and the program only in a snapshot, from the host's Holders
    program: str | None = None


@dataclass(frozen=True, slots=True)
class Holder:
    """What /proc says of a process that a vendor's tool lists."""

    pid: int
    user: str | None
    program: str


@dataclass(frozen=True, slots=True)
class Device:
    """One accelerator in one reading."""

    index: int  # the position of the compute chip on its host
    vendor: Vendor
    name: str | None = None
    mem_used_bytes: int | None = None
    mem_total_bytes: int | None = None
    util_percent: float | None = None
    temp_c: float | None = None
    power_w: float | None = None
    health: Health | None = None
    health_reason: str | None = None
    processes: tuple[DeviceProcess, ...] | None = None  # None: the tool printed no list
    uuid: str | None = None
    bus_id: str | None = None
    clock_mhz: float | None = None
    throttling: str | None = None  # why its clock is held down, if that does harm
    uncorrected_ecc_errors: int | None = None  # since the driver was loaded
    driver: str | None = None  # its version
    visibility_variables: VisibilityVariables = ()
    runtime_index: int | None = None  # its number in those variables, if the tool tells (HIP's id)
    # Those that the tool lists on every device alike, so that they may or may not be on this one.
    unplaced_processes: tuple[DeviceProcess, ...] = ()
    free: bool | None = None  # only in a snapshot's hosts: it is healthy and nothing holds it
    recovery: Recovery | None = None

    @property
    def listed_pids(self) -> set[int]:
        return {each.pid for each in (*(self.processes or ()), *self.unplaced_processes)}

    @property
    def mem_used_percent(self) -> float | None:
        used, total = self.mem_used_bytes, self.mem_total_bytes
        return 100 * used / total if used is not None and total else None


@dataclass(frozen=True, slots=True)
class Outlier:
    """A device whose latest reading of one metric lies far from those of its peers."""

    host: str
    device: int
    metric: str
    value: float
    median: float  # of its peers
    score: float  # its distance over the least that counts: from 1 up above them, from -1 below


def strongest_recovery(recoveries: Iterable[Recovery | None]) -> Recovery | None:
    known = [each for each in recoveries if each]
    return max(known, key=RECOVERIES.index) if known else None


def is_same_slot(bus_id: str | None, other: str | None) -> bool:
    """The kernel writes `0000:9b:00` where a tool writes `00000000:9B:00.0`."""
    return bool(bus_id and other and _slot(bus_id) == _slot(other))


def _slot(bus_id: str) -> list[str]:
    return [part.lstrip("0") for part in bus_id.lower().partition(".")[0].split(":")]

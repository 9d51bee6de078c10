"""The hardware faults and out-of-memory kills that a host has reported, and when."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from runwatch.model.devices import Device, is_same_slot
from runwatch.model.readings import DeviceReading
from runwatch.model.system import CgroupKill, KernelLine
from runwatch.model.text import sanitize
from runwatch.runs.device_placement import find_same_device

Sign = Literal["health", "ecc", "vanished"]
XidKind = Literal["gpu", "switch", "off_bus"]

_RESOLVED_AFTER_S = 60.0
_MAX_KERNEL_EVENTS = 256
_MAX_LOST_DEVICES = 64
_XID = re.compile(r"NVRM: Xid \((?:PCI:)?([0-9A-Fa-f:.]{1,20})[^)]{0,20}\): (\d{1,4})\b")
_FATAL_SXID = re.compile(r"SXid \((?:PCI:)?([0-9A-Fa-f:.]{1,20})\): (\d{1,6}), Fatal")
_OFF_BUS = re.compile(
    r"NVRM: (?:(?:The NVIDIA )?GPU (?:at )?([0-9A-Fa-f:]{7,16}\.\d).*)?fallen off the bus"
)
_OFF_BUS_XID = 79
_OOM_KILL = re.compile(r"Killed process (\d{1,9})\b")


@dataclass(slots=True)
class DeviceIssue:
    """One kind of fault on one device, from its first reading to its latest."""

    device: Device  # as it was at its worst
    sign: Sign
    seen_at: float
    since: float
    readings: int = 0
    rose_at: float | None = None  # when its count of ECC errors was seen to rise
    over: bool = False


@dataclass(slots=True)
class LostDevice:
    """An address at which the driver cannot reach a device."""

    message: str
    since: float
    seen_at: float
    over: bool = False


@dataclass(frozen=True, slots=True)
class ToolFailure:
    """The vendor's tool listed the devices before, and now fails as on a sick one."""

    message: str
    since: float


@dataclass(frozen=True, slots=True)
class Xid:
    """A fault in the kernel's log. `off_bus` is Xid 79's event, told without its number."""

    kind: XidKind
    code: int
    bus_id: str
    line: KernelLine  # the latest of its kind


class HostIssues:
    """A host's device faults, Xid errors and OOM kills, kept after they leave the readings."""

    def __init__(self) -> None:
        self.devices: dict[tuple[int, Sign], DeviceIssue] = {}
        self.xids: dict[tuple[XidKind, str, int], Xid] = {}
        self.lost: dict[str, LostDevice] = {}  # by bus address
        self.tool_failure: ToolFailure | None = None
        self.kills: dict[int, KernelLine] = {}  # by process id
        self.cgroup_kills: dict[tuple[float, CgroupKill], None] = {}  # with when each was read
        self.known_devices: Sequence[Device] = ()  # the latest reading that lacked no device

    @property
    def has_device_issues(self) -> bool:
        return bool(self.devices or self.xids or self.lost or self.tool_failure)

    def device_at(self, bus_id: str) -> Device | None:
        return next((d for d in self.known_devices if is_same_slot(d.bus_id, bus_id)), None)

    def update_devices(self, reading: DeviceReading, error: str) -> None:
        """`error` is the reading's, sanitized."""
        for bus_id in map(sanitize, reading.lost_bus_ids[:_MAX_LOST_DEVICES]):
            lost = self.lost.get(bus_id)
            since = lost.since if lost and not lost.over else reading.at
            self.lost[bus_id] = LostDevice(error, since, reading.at)
        if reading.devices:
            self.tool_failure = None
            self._update_listed(reading.devices, reading.at)
        elif reading.suspects_device and self.known_devices and not reading.lost_bus_ids:
            self.tool_failure = self.tool_failure or ToolFailure(error, reading.at)

    def update_cgroup_kills(self, kills: Sequence[CgroupKill], at: float) -> None:
        for kill in kills:
            self.cgroup_kills[at, kill] = None
            if len(self.cgroup_kills) > _MAX_KERNEL_EVENTS:
                del self.cgroup_kills[next(iter(self.cgroup_kills))]

    def _update_listed(self, devices: Sequence[Device], at: float) -> None:
        for device in devices:
            if _is_unhealthy(device):
                self._record(device, "health", at)
            if device.uncorrected_ecc_errors:
                before = find_same_device(device, self.known_devices)
                known = before.uncorrected_ecc_errors if before else None
                issue = self._record(device, "ecc", at)
                if known is not None and known < device.uncorrected_ecc_errors:
                    issue.rose_at = at
        if len(devices) >= len(self.known_devices):
            self.known_devices = devices
        else:
            for device in self.known_devices:
                if find_same_device(device, devices) is None:
                    self._record(device, "vanished", at)
        for issue in self.devices.values():
            issue.over = at - issue.seen_at >= _RESOLVED_AFTER_S
        for lost in self.lost.values():
            lost.over = at - lost.seen_at >= _RESOLVED_AFTER_S

    def update_kernel(self, line: KernelLine) -> None:
        if xid := _parse_xid(line):
            key = (xid.kind, xid.bus_id, xid.code)
            if len(self.xids) < _MAX_KERNEL_EVENTS or key in self.xids:
                self.xids[key] = xid
        elif kill := _OOM_KILL.search(line.text):
            self.kills[int(kill[1])] = line
            if len(self.kills) > _MAX_KERNEL_EVENTS:
                del self.kills[next(iter(self.kills))]

    def _record(self, device: Device, sign: Sign, at: float) -> DeviceIssue:
        issue = self.devices.get((device.index, sign))
        if issue is None or issue.over:
            issue = self.devices[device.index, sign] = DeviceIssue(device, sign, at, at)
        if device.health == "critical" or issue.device.health != "critical":
            issue.device = device
        issue.seen_at = at
        issue.readings += 1
        return issue


def _parse_xid(line: KernelLine) -> Xid | None:
    if found := _XID.search(line.text):
        return None if "Nonfatal" in line.text else Xid("gpu", int(found[2]), found[1], line)
    if found := _FATAL_SXID.search(line.text):
        return Xid("switch", int(found[2]), found[1], line)
    if found := _OFF_BUS.search(line.text):
        return Xid("off_bus", _OFF_BUS_XID, found[1] or "", line)
    return None


def _is_unhealthy(device: Device) -> bool:
    if device.health == "warning" and not device.recovery:
        # Throttling and ECC errors are reported on their own.
        return not (device.throttling or device.uncorrected_ecc_errors)
    return device.health in ("warning", "critical")

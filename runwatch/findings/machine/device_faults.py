"""What a device's health, its ECC count and the driver's Xids mean, as findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from runwatch.findings.machine.debouncer import MAX_EVIDENCE
from runwatch.findings.machine.periodic import rank_numbers, single_host
from runwatch.model.devices import Device
from runwatch.model.findings import SEVERITIES, Evidence, Finding, Severity
from runwatch.model.units import counted, named_ranks
from runwatch.runs.device_issues import DeviceIssue, Xid
from runwatch.runs.hosts import HostRecord
from runwatch.runs.job import JobMember

_REPAIR_ADVICE = (
    "Leave this host out, resume from a checkpoint, and have the device reset or replaced."
)
_WATCH_ADVICE = "Training may go on. Save checkpoints often, and tell whoever looks after the host."
_DEBUG_ADVICE = "This is usually the program's doing; CUDA_LAUNCH_BLOCKING=1 shows which kernel."
_ADVICE: dict[Severity, str] = {
    "critical": _REPAIR_ADVICE,
    "warning": _WATCH_ADVICE,
    "info": _DEBUG_ADVICE,
}
_XIDS: tuple[tuple[Sequence[int], Severity, str], ...] = (
    ((48, 64, 94, 95, 140), "critical", "had an uncorrectable memory error"),
    ((79,), "critical", "fell off the bus"),
    ((74, *range(144, 151)), "critical", "had an NVLink error"),
    ((62, 109, 119, 120), "critical", "had a firmware halt or timeout"),
    ((13, 31, 43), "info", "stopped a faulty kernel"),
)
_CONFIRMING_READINGS = 3  # readings, for what one failed query can also cause


@dataclass(frozen=True, slots=True)
class DeviceFault:
    host: str
    device: Device | None  # None for an Xid whose address no listed device has
    severity: Severity
    what: str
    evidence: str
    since: float
    seen_at: float
    active: bool = True
    transient: bool = False  # an event, which work may go on after; not a state

    def affects(self, member: JobMember) -> bool:
        own, device = member.device, self.device
        if device is None:  # a container sees the Xids of all the host's devices
            return own is None or own.bus_id is None
        if own is None:
            return False
        if own.uuid and device.uuid:
            return own.uuid == device.uuid
        elsewhere = own.bus_id and device.bus_id and _slot(own.bus_id) != _slot(device.bus_id)
        return own.index == device.index and not elsewhere


def device_faults(host: HostRecord) -> Iterator[DeviceFault]:
    yield from filter(None, (_from_tool(host, each) for each in host.issues.devices.values()))
    yield from filter(None, (_from_kernel(host, xid) for xid in host.issues.xids.values()))


def fault_findings(faults: Iterable[tuple[DeviceFault, Sequence[JobMember]]]) -> Iterator[Finding]:
    """One finding for all signs of one device, and for the same worst sign on many devices."""
    devices = defaultdict(list)
    for fault, members in sorted(faults, key=lambda pair: _severity_order(pair[0])):
        devices[fault.host, fault.device and fault.device.index].append((fault, members))
    alike = defaultdict(list)
    for signs in devices.values():
        alike[signs[0][0].what, signs[0][0].severity, signs[0][0].active].append(signs)
    for (what, severity, active), group in alike.items():
        affected = [pair for signs in group for pair in signs]
        first, host = affected[0][0], single_host(fault.host for fault, _ in affected)
        ranks = rank_numbers(
            member for fault, members in affected if fault.device for member in members
        )
        subject = f"Device {first.device.index}" if first.device else "A device"
        if len(group) > 1:
            subject = f"Each of {len(group):,} devices"
        where = host or counted(len({fault.host for fault, _ in affected}), "host")
        held_by = f" ({named_ranks(ranks)})" if ranks else ""
        yield Finding(
            kind="hardware",
            severity=severity,
            summary=f"{subject} on {where}{held_by} {what}",
            advice=_ADVICE[severity],
            evidence=tuple(Evidence(fault.evidence) for fault, _ in affected[:MAX_EVIDENCE]),
            ranks=ranks,
            host=host,
            device=first.device.index if first.device and len(group) == 1 else None,
            active=active,
        )


def _severity_order(fault: DeviceFault) -> tuple[bool, int, float]:
    return not fault.active, -SEVERITIES.index(fault.severity), fault.since


def _from_tool(host: HostRecord, issue: DeviceIssue) -> DeviceFault | None:
    device, confirmed = issue.device, issue.readings >= _CONFIRMING_READINGS
    if issue.sign == "vanished":
        if not confirmed:
            return None
        is_critical, what = True, "vanished from the list of devices"
        detail = f"missing from {issue.readings} readings"
    elif issue.sign == "ecc":
        detail = counted(device.uncorrected_ecc_errors or 0, "uncorrected ECC error")
        is_critical = issue.rose_at is not None
        what = f"has had {detail}" + (
            ", the last while watched" if is_critical else " since its driver loaded"
        )
    else:
        unanswered = (device.health_reason or "").upper().startswith("UNKNOWN")
        if unanswered and not confirmed:
            return None
        is_critical = device.health == "critical"
        detail = device.health_reason or f"health {device.health}"
        what = f"{'reported' if issue.over else 'reports'} a fault: {detail}"
    address = f" ({device.bus_id})" if device.bus_id else ""
    return DeviceFault(
        host.name,
        device,
        "critical" if is_critical and not issue.over else "warning",
        what,
        f"{host.name} device {device.index}{address}: {detail}",
        issue.since,
        issue.seen_at,
        active=not issue.over,
    )


def _from_kernel(host: HostRecord, xid: Xid) -> DeviceFault | None:
    meaning = next((each for each in _XIDS if xid.code in each[0]), None)
    if meaning is None:
        return None
    _, severity, what = meaning
    slot, at = _slot(xid.bus_id), xid.line.at
    device = next(
        (d for d in host.issues.known_devices if d.bus_id and _slot(d.bus_id) == slot), None
    )
    what, quote = f"{what} (Xid {xid.code})", f"{host.name} kernel: {xid.line.text}"
    return DeviceFault(host.name, device, severity, what, quote, at, at, transient=True)


def _slot(bus_id: str) -> tuple[str, ...]:
    """The kernel writes `0000:9b:00` where the tool writes `00000000:9B:00.0`."""
    return tuple(part.lstrip("0") for part in bus_id.lower().partition(".")[0].split(":"))

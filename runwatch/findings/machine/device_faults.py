"""What a device's health, its ECC count and the driver's Xids mean, as findings."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from runwatch.findings.machine.debouncer import MAX_EVIDENCE
from runwatch.findings.machine.periodic import rank_numbers, single_host
from runwatch.findings.machine.xids import xid_meaning
from runwatch.model.devices import Device, Recovery, is_same_slot, strongest_recovery
from runwatch.model.findings import SEVERITIES, Evidence, Finding, Severity
from runwatch.model.units import counted, named_ranks
from runwatch.runs.device_issues import DeviceIssue, LostDevice, Xid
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
_RECOVERY_ADVICE: dict[Recovery, str] = {
    "none": "The vendor grades this fault as needing no action. Training may go on.",
    "watch": _WATCH_ADVICE,
    "restart_job": (
        "The vendor prescribes restarting the job: resume from a checkpoint. "
        "If the fault stays or comes back, leave this host out."
    ),
    "reset": (
        "The device needs a reset, which ends all work on it. "
        "Until then, leave this host out when you resume from a checkpoint."
    ),
    "reboot": "Leave this host out, resume from a checkpoint, and have the host rebooted.",
    "isolate": (
        "The vendor prescribes taking this device out of use. "
        "Leave this host out, resume from a checkpoint, and have the device repaired or replaced."
    ),
}
_SWITCH_ADVICE = (
    "Leave this host out, resume from a checkpoint, and have its GPUs and NVSwitches reset. "
    "Fabric Manager's log says more."
)
_TOOL_ADVICE = (
    "One sick device can do this. Save a checkpoint if training goes on, "
    "and have the host's kernel log checked."
)
_TOOL_FAILURE_S = 60.0  # a busy driver can be slow for a while
_CONFIRMING_READINGS = 3  # readings, for what one failed query can also cause


@dataclass(frozen=True, slots=True)
class DeviceFault:
    host: str
    device: Device | None  # None if no listed device is known to be the one
    severity: Severity
    what: str
    evidence: str
    since: float
    seen_at: float
    active: bool = True
    transient: bool = False  # an event, which work may go on after; not a state
    recovery: Recovery | None = None
    subject: str | None = None  # how to name it without a device
    shared_advice: str | None = None  # set for a part that serves all of the host's devices

    def affects(self, member: JobMember) -> bool:
        own, device = member.device, self.device
        if self.shared_advice:
            return True
        if device is None:  # a container sees the Xids of all the host's devices
            return own is None or own.bus_id is None
        if own is None:
            return False
        if own.uuid and device.uuid:
            return own.uuid == device.uuid
        elsewhere = own.bus_id and device.bus_id and not is_same_slot(own.bus_id, device.bus_id)
        return own.index == device.index and not elsewhere


def device_faults(host: HostRecord) -> Iterator[DeviceFault]:
    yield from (_from_lost(host, *each) for each in host.issues.lost.items())
    yield from filter(None, (_from_tool(host, each) for each in host.issues.devices.values()))
    yield from filter(None, (_from_kernel(host, xid) for xid in host.issues.xids.values()))
    yield from filter(None, [_from_tool_failure(host)])


def fault_findings(faults: Iterable[tuple[DeviceFault, Sequence[JobMember]]]) -> Iterator[Finding]:
    """One finding for all signs of one device, and for the same worst sign on many devices."""
    devices = defaultdict(list)
    for fault, members in sorted(faults, key=lambda pair: _severity_order(pair[0])):
        devices[fault.host, fault.device.index if fault.device else fault.subject].append(
            (fault, members)
        )
    alike = defaultdict(list)
    for signs in devices.values():
        alike[signs[0][0].what, signs[0][0].severity, signs[0][0].active].append(signs)
    for (what, severity, active), group in alike.items():
        affected = [pair for signs in group for pair in signs]
        first, host = affected[0][0], single_host(fault.host for fault, _ in affected)
        ranks = rank_numbers(
            member for fault, members in affected if fault.device for member in members
        )
        subject = f"Device {first.device.index}" if first.device else first.subject
        if len(group) > 1 and not first.shared_advice:
            subject = f"Each of {len(group):,} devices"
        where = host or counted(len({fault.host for fault, _ in affected}), "host")
        held_by = f" ({named_ranks(ranks)})" if ranks else ""
        yield Finding(
            kind="hardware",
            severity=severity,
            summary=f"{subject} on {where}{held_by} {what}",
            advice=_advice(first, [fault for fault, _ in affected]),
            evidence=tuple(Evidence(fault.evidence) for fault, _ in affected[:MAX_EVIDENCE]),
            ranks=ranks,
            host=host,
            device=first.device.index if first.device and len(group) == 1 else None,
            active=active,
        )


def _advice(worst: DeviceFault, faults: Sequence[DeviceFault]) -> str:
    if not worst.active:
        return _ADVICE[worst.severity]
    if worst.shared_advice:
        return worst.shared_advice
    recovery = strongest_recovery(fault.recovery for fault in faults if fault.active)
    has_ungraded = any(f.active and f.severity == "critical" and not f.recovery for f in faults)
    if recovery is None or (has_ungraded and recovery in ("none", "watch", "restart_job")):
        return _ADVICE[worst.severity]
    return _RECOVERY_ADVICE[recovery]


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
        is_critical = device.health == "critical" and device.recovery not in ("none", "watch")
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
        recovery=device.recovery if issue.sign == "health" else None,
    )


def _from_lost(host: HostRecord, bus_id: str, lost: LostDevice) -> DeviceFault:
    return DeviceFault(
        host.name,
        host.issues.device_at(bus_id),
        "warning" if lost.over else "critical",
        "was lost for a time" if lost.over else "is lost: the driver cannot reach it",
        f"{host.name}: {lost.message}",
        lost.since,
        lost.seen_at if lost.over else host.read_at or lost.seen_at,
        active=not lost.over,
        recovery="reboot",
        subject=f"The device at {bus_id}",
    )


def _from_tool_failure(host: HostRecord) -> DeviceFault | None:
    # A call that is stuck in the driver gives no further reading, so go by the host's others.
    failure, read_at = host.issues.tool_failure, host.read_at or 0
    if failure is None or read_at - failure.since < _TOOL_FAILURE_S:
        return None
    return DeviceFault(
        host.name,
        None,
        "warning",
        "can no longer be read",
        f"{host.name}: {failure.message}",
        failure.since,
        read_at,
        subject="The devices",
        shared_advice=_TOOL_ADVICE,
    )


def _from_kernel(host: HostRecord, xid: Xid) -> DeviceFault | None:
    meaning = xid_meaning(xid)
    if meaning is None:
        return None
    is_switch = xid.kind == "switch"
    return DeviceFault(
        host.name,
        None if is_switch else host.issues.device_at(xid.bus_id),
        meaning.severity,
        meaning.what,
        f"{host.name} kernel: {xid.line.text}",
        xid.line.at,
        xid.line.at,
        transient=True,
        recovery=meaning.recovery,
        subject="An NVSwitch" if is_switch else "A device",
        shared_advice=_SWITCH_ADVICE if is_switch else None,
    )

"""A device that is faulty, by its vendor's tool or by the kernel's log."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from runwatch.findings.detector import Detector
from runwatch.findings.machine.device_faults import DeviceFault, device_faults, fault_findings
from runwatch.model.findings import Finding
from runwatch.runs.hosts import HostRecord
from runwatch.runs.job import JobMember
from runwatch.runs.run import RunData

_LATE_FAULT_S = 60.0  # a fault can show this long after the run that it ended
_SURVIVED_S = 60.0
_RECENT_S = 600.0  # how old an Xid may be on arrival at a host with no run
_XID_ACTIVE_S = 3600.0

_FaultOnRanks = tuple[DeviceFault, Sequence[JobMember]]


@dataclass
class HardwareFault(Detector):
    kind = "hardware"
    reads_steps = False

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        return fault_findings(
            (_downgrade_if_survived(fault, run), members)
            for fault, members in _faults_affecting(run)
        )


def unused_device_findings(
    hosts: Collection[HostRecord], runs: Sequence[RunData], now: float
) -> Iterator[Finding]:
    """The faults of devices that no run was using."""
    faults = [(host, fault) for host in _hosts_with_issues(hosts) for fault in device_faults(host)]
    if not faults:
        return
    told = {fault for run in runs for fault, _ in _faults_affecting(run)}
    launches: dict[str, float] = {}
    for run in runs:
        for name in {member.host for member in run.members} if run.job else ():
            launches[name] = min(launches.get(name, now), run.job.launched_at if run.job else now)
    unreported = []
    for host, fault in faults:
        if fault in told or fault.severity == "info":
            continue
        if not fault.transient:
            unreported.append(fault)
            continue
        on_arrival = (host.first_read_at or now) - _RECENT_S
        if fault.seen_at >= launches.get(host.name, on_arrival):
            unreported.append(replace(fault, active=now - fault.seen_at < _XID_ACTIVE_S))
    yield from fault_findings((fault, ()) for fault in unreported)


def _hosts_with_issues(hosts: Collection[HostRecord]) -> list[HostRecord]:
    return [host for host in hosts if host.issues.has_device_issues]


def _faults_affecting(run: RunData) -> Iterator[_FaultOnRanks]:
    affected_hosts = {host.name for host in _hosts_with_issues(run.hosts.values())}
    if not affected_hosts or run.job is None:
        return
    residents = defaultdict(list)
    for member in run.members:
        if member.host in affected_hosts:
            residents[member.host].append(member)
    until = (run.ended_at or float("inf")) + _LATE_FAULT_S
    for name, members in residents.items():
        for fault in device_faults(run.hosts[name]):
            during = fault.seen_at >= run.job.launched_at and fault.since <= until
            if during and (affected := list(filter(fault.affects, members))):
                yield fault, affected


def _downgrade_if_survived(fault: DeviceFault, run: RunData) -> DeviceFault:
    if fault.transient and (run.stepped_at or 0) > fault.seen_at + _SURVIVED_S:
        return replace(
            fault, active=False, severity="info" if fault.severity == "info" else "warning"
        )
    return fault

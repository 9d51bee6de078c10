"""Devices that have long been held and not used."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from runwatch.model.devices import Device
from runwatch.model.findings import Evidence, Finding
from runwatch.model.text import sanitize
from runwatch.model.units import duration, gib, rank_ranges
from runwatch.runs.hosts import HostRecord
from runwatch.runs.run import RunData

IDLE_HOLDER = "idle_holder"

_MIN_IDLE_S = 1800.0
_MIN_HELD_BYTES = 2**30  # a bare context keeps nobody out


def idle_holder_findings(hosts: Iterable[HostRecord], runs: Sequence[RunData]) -> Iterator[Finding]:
    """One for each holder on each of `hosts`, whose readings must be current."""
    idle = [(host, device) for host in hosts for device in _long_idle(host)]
    stepped_at = _last_steps(runs) if idle else {}
    by_holder = defaultdict(list)
    for host, device in idle:
        # Some tools show 0% for a device that works in short bursts.
        if stepped_at.get((host.name, device.index), 0) <= host.idle.since[device.index]:
            by_holder[host.name, _holder(host, device)].append(device)
    records = {host.name: host for host, _ in idle}
    for (name, holder), devices in by_holder.items():
        yield _finding(records[name], holder, devices)


def _long_idle(host: HostRecord) -> Iterator[Device]:
    for device in host.devices if host.idle.since else ():
        is_long = host.idle.seconds(device.index) >= _MIN_IDLE_S
        if is_long and _held_bytes(device) >= _MIN_HELD_BYTES:
            yield device


def _last_steps(runs: Sequence[RunData]) -> dict[tuple[str | None, int], float]:
    """When a live run on each device last made a step."""
    times: dict[tuple[str | None, int], float] = {}
    for run in runs:
        stepped_at = run.stepped_at if run.alive else None
        for rank in run.ranks:
            if rank.device and stepped_at:
                address = rank.host, rank.device.index
                times[address] = max(stepped_at, times.get(address, 0))
    return times


def _held_bytes(device: Device) -> int:
    listed = sum(process.mem_bytes or 0 for process in device.processes or ())
    return listed or device.mem_used_bytes or 0


def _holder(host: HostRecord, device: Device) -> str:
    if device.unplaced_processes:
        return "an unknown process"
    known = (host.holders.get(process.pid) for process in device.processes or ())
    names = {(each.user or each.program) if each else "a process out of sight" for each in known}
    return sanitize(" and ".join(sorted(names))) or "a process out of sight"


def _finding(host: HostRecord, holder: str, devices: Sequence[Device]) -> Finding:
    idle_s = min(host.idle.seconds(device.index) for device in devices)
    which = f"device{'s' if len(devices) > 1 else ''} {rank_ranges(d.index for d in devices)}"
    return Finding(
        kind=IDLE_HOLDER,
        severity="info",
        summary=(
            f"{gib(sum(map(_held_bytes, devices)))} GiB held at 0% for at least "
            f"{duration(idle_s)} by {holder}, on {which} of {host.name}"
        ),
        advice="Ask its owner whether it is still needed: it may be a notebook or a server.",
        evidence=tuple(
            Evidence(f"device {device.index}: pid {process.pid}, {gib(process.mem_bytes)} GiB")
            for device in devices
            for process in device.processes or ()
        ),
        host=host.name,
    )

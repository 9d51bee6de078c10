"""The hosts in a report: their load and disks, and what else holds their devices."""

from collections.abc import Iterator, Sequence

from runwatch.model.devices import Device
from runwatch.model.snapshot import Host, Snapshot
from runwatch.model.system import Disk, System
from runwatch.model.units import UNKNOWN, gib, mib, rank_ranges
from runwatch.outputs.reports.blocks import Block, Heading, Lines, Table, omitted_note, shortened
from runwatch.outputs.reports.tables import format_memory, format_staleness, format_whole

_MAX_HOLDER_ROWS = 16
_HOLDER_NUMERIC_COLUMNS = frozenset({"Dev", "Pid", "Memory (GiB)"})

_MAX_ROWS = 32
_NOTABLE_BYTES = 1 << 20
_KERNEL_LOG = {True: "readable", False: "not readable", None: UNKNOWN}
_NUMERIC = frozenset(
    {
        "CPU",
        "Memory (GiB)",
        "Disk r/w (MiB/s)",
        "Net in/out (MiB/s)",
        "RDMA in/out (MiB/s)",
        "Fetched (MiB)",
        "Clock (MHz)",
    }
)


def other_holders(snapshot: Snapshot) -> Iterator[Block]:
    """The largest first. One that /proc does not show may be a rank, by its id outside."""
    ranks = {(rank.host, rank.pid) for run in snapshot.runs for rank in run.ranks}
    held = [
        (host.name, device.index, process)
        for host in snapshot.hosts
        for device in host.devices
        for process in device.processes or ()
        if process.program and (host.name, process.pid) not in ranks
    ]
    held.sort(key=lambda each: each[2].mem_bytes or 0, reverse=True)
    rows = [
        {
            "Host": host,
            "Dev": str(index),
            "Pid": str(process.pid),
            "User": process.user or UNKNOWN,
            "Program": process.program or UNKNOWN,
            "Memory (GiB)": gib(process.mem_bytes),
        }
        for host, index, process in held[:_MAX_HOLDER_ROWS]
    ]
    if rows:
        yield Heading(2, "Other holders of device memory")
        yield Table(rows, _HOLDER_NUMERIC_COLUMNS)
    if len(held) > _MAX_HOLDER_ROWS:
        yield Lines([omitted_note(len(held) - _MAX_HOLDER_ROWS)])


def host_table(snapshot: Snapshot) -> Iterator[Block]:
    """Nothing, when the hosts' names are all that is known."""
    hosts: Sequence[Host] = snapshot.hosts
    if len(hosts) > _MAX_ROWS:
        hosts = sorted(hosts, key=lambda host: not any(map(_impaired, host.devices)))
    rows = [row for host in hosts if (row := _row(host, snapshot))]
    if rows:
        yield Table(rows[:_MAX_ROWS], _NUMERIC)
    if len(rows) > _MAX_ROWS:
        yield Lines([omitted_note(len(rows) - _MAX_ROWS)])


def _impaired(device: Device) -> bool:
    return bool(device.throttling or device.uncorrected_ecc_errors)


def _row(host: Host, snapshot: Snapshot) -> dict[str, str] | None:
    system = host.system or System()
    facts = {
        "CPU": format_whole(system.cpu_percent, "%"),
        "Memory (GiB)": format_memory(system.mem_used_bytes, system.mem_total_bytes),
        "Disk r/w (MiB/s)": _rates(system.disk_read_bytes_per_s, system.disk_write_bytes_per_s),
        "Net in/out (MiB/s)": _rates(system.net_in_bytes_per_s, system.net_out_bytes_per_s),
        "RDMA in/out (MiB/s)": _rates(system.rdma_in_bytes_per_s, system.rdma_out_bytes_per_s),
        "Disk free": _fullest_disk(system.disks),
        "Fetched (MiB)": _fetched(host.received_bytes or 0),
        "Clock (MHz)": _clocks(host.devices),
        "Throttled": _throttled(host.devices),
        "Uncorrected ECC": _ecc_errors(host.devices),
        "Kernel log": _KERNEL_LOG[host.kernel_log_readable],
    }
    if all(fact in ("", UNKNOWN) for fact in facts.values()):
        return None
    read_at = None if host.age_s is None else snapshot.taken_at - host.age_s
    return {"Host": host.name, **facts, "Read": format_staleness(read_at, snapshot)}


def _rates(*rates: float | None) -> str:
    cells = [UNKNOWN if rate is None else f"{rate / 2**20:.1f}" for rate in rates]
    return UNKNOWN if set(cells) == {UNKNOWN} else " / ".join(cells)


def _fetched(size: int) -> str:
    return mib(size) if size >= _NOTABLE_BYTES else ""


def _fullest_disk(disks: Sequence[Disk]) -> str:
    disk = min(disks, key=lambda disk: disk.free_bytes, default=None)
    return f"{gib(disk.free_bytes)} GiB on {shortened(disk.mount, 24)}" if disk else UNKNOWN


def _clocks(devices: Sequence[Device]) -> str:
    clocks = [device.clock_mhz for device in devices if device.clock_mhz is not None]
    return (
        "-".join(dict.fromkeys(map(format_whole, (min(clocks), max(clocks)))))
        if clocks
        else UNKNOWN
    )


def _throttled(devices: Sequence[Device]) -> str:
    held = {device.index: device.throttling for device in devices if device.throttling}
    reasons = ", ".join(dict.fromkeys(held.values()))
    return shortened(f"dev {rank_ranges(held)}: {reasons}", 60) if held else ""


def _ecc_errors(devices: Sequence[Device]) -> str:
    counts = {device.index: device.uncorrected_ecc_errors for device in devices}
    if faulty := {index: count for index, count in counts.items() if count}:
        return f"{sum(faulty.values()):,} on dev {rank_ranges(faulty)}"
    return "0" if set(counts.values()) == {0} else UNKNOWN

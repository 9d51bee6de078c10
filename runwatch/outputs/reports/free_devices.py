"""For each host: which devices are free, the line that selects them, and who holds the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from runwatch.model.devices import Device
from runwatch.model.snapshot import Host, Run, Snapshot
from runwatch.model.units import UNKNOWN, counted, rank_ranges
from runwatch.outputs.reports.blocks import Block, Heading, Lines, Table, omitted_note, shortened

_MAX_ROWS = 32
_MAX_REST_CHARS = 120

_RunsByDevice = Mapping[tuple[str | None, int], Sequence[Run]]  # by host and index


@dataclass(frozen=True, slots=True)
class HostAvailability:
    """One host's devices, for someone who wants to start a job."""

    host: str
    total: int
    free: tuple[int, ...]  # indices
    unknown: tuple[int, ...]  # those of which it cannot be told
    selection: str  # "CUDA_VISIBLE_DEVICES=2,3"; empty if none is free
    rest: tuple[str, ...]  # "0-1 alice (sft-7b)", "4 faulty"

    @property
    def count(self) -> str:
        """`2 of 8`."""
        free = UNKNOWN if len(self.unknown) == self.total else len(self.free)
        return f"{free} of {self.total}"


def availability(snapshot: Snapshot) -> list[HostAvailability]:
    """Of every host that has devices, in the snapshot's order."""
    runs = _runs_by_device(snapshot)
    return [_of_host(host, runs) for host in snapshot.hosts if host.devices]


def free_total(hosts: Sequence[HostAvailability]) -> str:
    """`5 of 16 devices free`."""
    total = sum(host.total for host in hosts)
    unknown = sum(len(host.unknown) for host in hosts)
    if unknown == total:
        return f"{counted(total, 'device')}, not known to be free"
    words = f"{sum(len(host.free) for host in hosts):,} of {counted(total, 'device')} free"
    return f"{words}, {unknown:,} unknown" if unknown else words


def free_device_blocks(snapshot: Snapshot) -> Iterator[Block]:
    """Where not all hosts fit, those with the most free devices are shown."""
    hosts = availability(snapshot)
    if not hosts:
        return
    yield Heading(3, free_total(hosts))
    if len(hosts) > _MAX_ROWS:
        hosts.sort(key=lambda host: -len(host.free))
    yield Table([_row(host) for host in hosts[:_MAX_ROWS]], frozenset({"Free"}))
    if len(hosts) > _MAX_ROWS:
        yield Lines([omitted_note(len(hosts) - _MAX_ROWS)])


def _row(host: HostAvailability) -> dict[str, str]:
    return {
        "Host": host.host,
        "Free": host.count,
        "To use them": host.selection,
        "The rest": shortened("; ".join(host.rest), _MAX_REST_CHARS),
    }


def _runs_by_device(snapshot: Snapshot) -> _RunsByDevice:
    runs: defaultdict[tuple[str | None, int], list[Run]] = defaultdict(list)
    for run in snapshot.runs:
        for rank in run.ranks:
            if rank.device and rank.alive:
                runs[rank.host, rank.device.index].append(run)
    return runs


def _of_host(host: Host, runs: _RunsByDevice) -> HostAvailability:
    taken: defaultdict[str, list[int]] = defaultdict(list)
    for device in host.devices:
        if not device.free:
            taken[_why_not_free(device, runs.get((host.name, device.index), ()))].append(
                device.index
            )
    return HostAvailability(
        host=host.name,
        total=len(host.devices),
        free=tuple(device.index for device in host.devices if device.free),
        unknown=tuple(device.index for device in host.devices if device.free is None),
        selection=_selection(host.devices),
        rest=tuple(f"{index_ranges(indices)} {why}" for why, indices in taken.items()),
    )


def index_ranges(indices: Sequence[int]) -> str:
    """`0-3,6`."""
    return rank_ranges(indices).replace(" ", "")


def _why_not_free(device: Device, runs: Sequence[Run]) -> str:
    if device.free is None:
        return "unknown"
    holders = [_owned(run.user, run.title) for run in runs]
    users = {run.user for run in runs}
    for process in device.processes or ():
        if process.program and not (runs and (process.user in users or None in users)):
            holders.append(_owned(process.user, process.program))
    if holders:
        return ", ".join(dict.fromkeys(holders))
    if device.health in ("warning", "critical"):
        return "faulty"
    return "held" if device.unplaced_processes else "held by a process out of sight"


def _owned(user: str | None, what: str) -> str:
    return f"{user} ({what})" if user else what


def _selection(devices: Sequence[Device]) -> str:
    """Each vendor counts its own devices, so only the first free one's are named."""
    first = next((device for device in devices if device.free), None)
    if first is None or not first.visibility_variables:
        return ""
    variable = first.visibility_variables[0][0]
    alike = [device for device in devices if device.vendor == first.vendor]
    indices = ",".join(str(device.index) for device in alike if device.free)
    # CUDA counts the fastest model first, and nvidia-smi by the bus.
    is_mixed = variable.startswith("CUDA") and len({device.name for device in alike}) > 1
    return f"{'CUDA_DEVICE_ORDER=PCI_BUS_ID ' if is_mixed else ''}{variable}={indices}"

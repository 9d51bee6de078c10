"""Whether a device is in use, by what its vendor's tool says."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from runwatch.model.devices import Device
from runwatch.model.readings import ProcessReading
from runwatch.model.snapshot import Rank
from runwatch.model.units import rank_ranges

_MIB = 2**20
# What the driver takes by itself. A 910B shows 3 to 4 GiB, an MI300X almost 300 MiB.
_IDLE_BYTES = {"ascend": 4608 * _MIB, "amd": 512 * _MIB}
_IDLE_SHARE = {"ascend": 0.06}  # a larger NPU takes more: a 950 about 5 GiB
_USUAL_IDLE_BYTES = 256 * _MIB  # less than a CUDA context
_BUSY_PERCENT = 10
_MAX_GAP_S = 120.0  # between two readings; in a longer one, anything may have happened


class IdleTimer:
    """Since when each of a host's devices has been seen at 0%, held by the same processes."""

    def __init__(self) -> None:
        self.since: dict[int, float] = {}  # by index
        self._pids: dict[int, set[int]] = {}
        self._read_at = 0.0

    def update(self, devices: Iterable[Device], at: float) -> None:
        before = self._pids if at - self._read_at <= _MAX_GAP_S else {}
        self._read_at = at
        self._pids = {
            device.index: device.listed_pids
            for device in devices
            if device.util_percent == 0 and is_held(device)
        }
        self.since = {
            index: self.since[index] if before.get(index) == pids else at
            for index, pids in self._pids.items()
        }

    def seconds(self, index: int) -> float:
        """Up to the last reading."""
        return self._read_at - self.since.get(index, self._read_at)


class HiddenWork:
    """Finds devices that work for processes which /proc does not show, on a host with no rank."""

    def __init__(self) -> None:
        self._hidden: set[int] | None = None  # None while a job in view may explain the work
        self._seen: set[int] = set()  # so that a process that has just ended is not called hidden

    def update(self, reading: ProcessReading, devices: Sequence[Device]) -> None:
        listed = {pid for device in devices for pid in device.listed_pids}
        in_view = {holder.pid for holder in reading.holders}
        # In a container, holders in view can be listed under other ids.
        is_explained = bool(reading.ranks or in_view - listed)
        self._seen = listed if is_explained else listed & (self._seen | in_view)
        self._hidden = None if is_explained else listed - self._seen

    def notes(self, devices: Sequence[Device]) -> tuple[str, ...]:
        indices = [device.index for device in devices if self._is_hidden(device)]
        if not indices:
            return ()
        which = f"device{'s' if len(indices) > 1 else ''} {rank_ranges(indices)}"
        return (
            f"a job that is out of sight works on {which}: another user's, or another container's; "
            "watch it as that user or from there, or name its log with --log",
        )

    def _is_hidden(self, device: Device) -> bool:
        has_list = device.processes is not None or bool(device.unplaced_processes)
        if self._hidden is None or not has_list:
            return False
        return _is_busy(device) and _is_filled(device) and device.listed_pids <= self._hidden


def is_free(device: Device) -> bool | None:
    """Whether it is healthy and nothing holds it; None if its reading does not tell."""
    if device.health in ("warning", "critical") or is_held(device):
        return False
    if any(_could_hold(device, each.mem_bytes) for each in device.unplaced_processes):
        return None
    # AMD's tools give no verdict on health, so there a device that answers in full must do.
    is_sound = device.health == "ok" or device.util_percent is not None
    return True if is_sound and device.mem_used_bytes is not None else None


def is_held(device: Device) -> bool:
    """A container's tool lists no process outside it, but their memory and their work show."""
    return bool(device.processes) or _is_filled(device) or _is_busy(device)


def _is_filled(device: Device) -> bool:
    idle_bytes = max(
        _IDLE_BYTES.get(device.vendor, _USUAL_IDLE_BYTES),
        _IDLE_SHARE.get(device.vendor, 0) * (device.mem_total_bytes or 0),
    )
    return (device.mem_used_bytes or 0) > idle_bytes


def _is_busy(device: Device) -> bool:
    return (device.util_percent or 0) >= _BUSY_PERCENT


def _could_hold(device: Device, process_bytes: int | None) -> bool:
    """A process of a few KB has only opened the driver."""
    return process_bytes is None or _MIB < process_bytes <= (device.mem_used_bytes or 0)


def devices_of_live_ranks(ranks: Iterable[Rank]) -> defaultdict[str | None, set[int]]:
    """Their indices, by host."""
    indices: defaultdict[str | None, set[int]] = defaultdict(set)
    for rank in ranks:
        if rank.device and rank.alive:
            indices[rank.host].add(rank.device.index)
    return indices

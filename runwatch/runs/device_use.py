"""Whether a device is in use, by what its vendor's tool says."""

from collections import defaultdict
from collections.abc import Iterable

from runwatch.model.devices import Device
from runwatch.model.snapshot import Rank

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
            device.index: {process.pid for process in device.processes or ()}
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


def is_free(device: Device) -> bool | None:
    """Whether it is healthy and nothing holds it; None if its reading does not tell."""
    if device.health in ("warning", "critical") or is_held(device):
        return False
    # AMD's tools give no verdict on health, so there a device that answers in full must do.
    is_sound = device.health == "ok" or device.util_percent is not None
    return True if is_sound and device.mem_used_bytes is not None else None


def is_held(device: Device) -> bool:
    """A container's tool lists no process outside it, but their memory and their work show."""
    idle_bytes = max(
        _IDLE_BYTES.get(device.vendor, _USUAL_IDLE_BYTES),
        _IDLE_SHARE.get(device.vendor, 0) * (device.mem_total_bytes or 0),
    )
    is_filled = (device.mem_used_bytes or 0) > idle_bytes
    return bool(device.processes) or is_filled or (device.util_percent or 0) >= _BUSY_PERCENT


def devices_of_live_ranks(ranks: Iterable[Rank]) -> defaultdict[str | None, set[int]]:
    """Their indices, by host."""
    indices: defaultdict[str | None, set[int]] = defaultdict(set)
    for rank in ranks:
        if rank.device and rank.alive:
            indices[rank.host].add(rank.device.index)
    return indices

"""Whether a device is in use, by what its vendor's tool says."""

from collections import defaultdict
from collections.abc import Iterable

from runwatch.model.devices import Device
from runwatch.model.snapshot import Rank

_MIB = 2**20
# What the driver takes by itself. A 910B shows 3 to 4 GiB, an MI300X almost 300 MiB.
_IDLE_BYTES = {"ascend": 4608 * _MIB, "amd": 512 * _MIB}
_USUAL_IDLE_BYTES = 256 * _MIB  # less than a CUDA context
_BUSY_PERCENT = 10


def is_free(device: Device) -> bool | None:
    """Whether it is healthy and nothing holds it; None if its reading does not tell."""
    if device.health in ("warning", "critical") or is_held(device):
        return False
    # AMD's tools give no verdict on health, so there a device that answers in full must do.
    is_sound = device.health == "ok" or device.util_percent is not None
    return True if is_sound and device.mem_used_bytes is not None else None


def is_held(device: Device) -> bool:
    """A container's tool lists no process outside it, but their memory and their work show."""
    idle_bytes = _IDLE_BYTES.get(device.vendor, _USUAL_IDLE_BYTES)
    is_filled = (device.mem_used_bytes or 0) > idle_bytes
    return bool(device.processes) or is_filled or (device.util_percent or 0) >= _BUSY_PERCENT


def devices_of_live_ranks(ranks: Iterable[Rank]) -> defaultdict[str | None, set[int]]:
    """Their indices, by host."""
    indices: defaultdict[str | None, set[int]] = defaultdict(set)
    for rank in ranks:
        if rank.device and rank.state in ("running", "stopped"):
            indices[rank.host].add(rank.device.index)
    return indices

"""Find the device that a rank runs on, from the first kind of evidence that names exactly one."""

from collections.abc import Sequence
from dataclasses import dataclass

from runwatch.model.devices import Device, DeviceProcess
from runwatch.model.readings import RankProcess
from runwatch.runs.visible_devices import visible_devices


@dataclass(frozen=True, slots=True)
class Placement:
    device: Device | None = None
    mem_used_bytes: int | None = None  # the process's where it is listed, else the device's
    is_seen: bool = False  # the tool has listed the process there; otherwise it is inferred


def place_rank(
    process: RankProcess,
    devices: Sequence[Device],
    same_pids: bool,
    seen_on: Device | None = None,
) -> Placement:
    """`seen_on` is where an earlier reading listed this process."""
    listings = [
        Placement(device, listed.mem_bytes, is_seen=True)
        for device in devices
        for listed in device.processes or ()
        if _is_same_process(process, listed, same_pids)
    ]
    return (
        _where_it_holds_most(listings)
        or _where_it_was_seen(seen_on, devices)
        or _where_it_was_sent(process, devices, listings)
        or Placement()
    )


def pids_are_comparable(processes: Sequence[RankProcess], devices: Sequence[Device]) -> bool:
    """Whether the tool numbers processes as the probe does.

    In a container that depends on the driver, and a host's id can equal a rank's by chance.
    If a rank's device lists only unknown pids, they are taken for that rank under another pid.
    """
    pids = {process.pid for process in processes}
    expected = (_assigned_device(each, devices) for each in processes if each.seen_from_container)
    return not any(
        device and device.processes and pids.isdisjoint(each.pid for each in device.processes)
        for device in expected
    )


def find_same_device(device: Device, devices: Sequence[Device]) -> Device | None:
    """The same device in another reading. Positions shift when one drops out; addresses stay."""
    name = device.uuid or device.bus_id
    named = [each for each in devices if name and name in (each.uuid, each.bus_id)]
    if len(named) == 1:
        return named[0]
    unnamed = (each for each in devices if not name or not (each.uuid or each.bus_id))
    return next((each for each in named or unnamed if each.index == device.index), None)


def _is_same_process(process: RankProcess, listed: DeviceProcess, same_pids: bool) -> bool:
    if process.seen_from_container and listed.container_pid and process.container_pid is None:
        return listed.container_pid == process.pid
    return same_pids and listed.pid == process.pid


def _where_it_holds_most(listings: Sequence[Placement]) -> Placement | None:
    """A rank may keep a small context on other devices too. A tie places nothing."""
    most = max((each.mem_used_bytes or 0 for each in listings), default=0)
    leaders = [each for each in listings if (each.mem_used_bytes or 0) == most]
    if not leaders or any(each.device is not leaders[0].device for each in leaders):
        return None
    first = leaders[0]
    return first if first.mem_used_bytes is not None else _whole_device(first.device, is_seen=True)


def _where_it_was_seen(seen_on: Device | None, devices: Sequence[Device]) -> Placement | None:
    """A dying rank leaves the tool's list before it leaves /proc."""
    return _whole_device(seen_on and find_same_device(seen_on, devices), is_seen=True)


def _where_it_was_sent(
    process: RankProcess, devices: Sequence[Device], tied: Sequence[Placement]
) -> Placement | None:
    device = _assigned_device(process, devices)
    is_ruled_out = bool(tied) and not any(each.device is device for each in tied)
    return None if is_ruled_out else _whole_device(device, is_seen=False)


def _whole_device(device: Device | None, is_seen: bool) -> Placement | None:
    return Placement(device, device.mem_used_bytes, is_seen) if device else None


def _assigned_device(process: RankProcess, devices: Sequence[Device]) -> Device | None:
    """The device that its launcher's variables give it."""
    visible, is_restricted = visible_devices(process, devices)
    if is_restricted and len(visible) == 1:
        return visible[0]
    position = process.local_rank
    # Ray picks devices out of sight, so the order tells only where the workers fill all of them.
    if position is None and process.rank is not None and process.ray_local_size == len(visible) > 0:
        position = process.rank % len(visible)
    return visible[position] if position is not None and 0 <= position < len(visible) else None

"""Which of a host's devices a process can use, in the order in which it numbers them."""

from collections.abc import Sequence

from runwatch.model.devices import Device
from runwatch.model.readings import RankProcess


def visible_devices(process: RankProcess, devices: Sequence[Device]) -> tuple[list[Device], bool]:
    """The devices, and whether a variable chose them. There are none if it cannot be told."""
    # A container counts only the devices that it was given, which its host cannot see.
    if not devices or process.container_pid is not None:
        return [], False
    selections = _selections(process, devices[0])
    visible = _in_runtime_order(devices)
    if process.slurm_gpus is not None:
        visible = _numbered_under_slurm(visible, process.slurm_gpus, selections)
    for entries in selections:
        visible = _select(visible, entries)
    return visible, bool(selections)


def _selections(process: RankProcess, device: Device) -> list[list[str]]:
    """The entries of each variable that counts."""
    chosen = process.visible_devices
    selections = []
    for group in device.visibility_variables:
        if variable := next((name for name in group if name in chosen), None):
            selections.append([entry.strip() for entry in chosen[variable].split(",")])
    return selections


def _in_runtime_order(devices: Sequence[Device]) -> list[Device]:
    numbers = {device.runtime_index for device in devices}
    if None in numbers or len(numbers) < len(devices):
        return list(devices)
    return sorted(devices, key=lambda device: device.runtime_index or 0)


def _numbered_under_slurm(
    devices: list[Device], granted: Sequence[int], selections: Sequence[Sequence[str]]
) -> list[Device]:
    """The devices that the process counts from 0: its own if Slurm confines it, else the host's.

    Nothing says which it is, so a reading counts only if the other is impossible or agrees.
    """
    if selections and not all(entry.isdecimal() for entry in selections[0]):
        return devices  # UUIDs mean the same everywhere
    numbers = [int(entry) for entry in selections[0]] if selections else []
    counts_from_zero = bool(numbers) and numbers == list(range(len(numbers)))
    if counts_from_zero and len(numbers) < len(granted or devices):
        return []  # each task may be confined to a part of its own
    if not granted or len(granted) == len(devices):  # all of the host, or a table read in the job
        return devices
    if max(granted) >= len(devices):
        return []
    own = [devices[number] for number in granted]
    may_be_confined = all(number < len(own) for number in numbers)
    may_be_unconfined = bool(numbers) and set(numbers) <= set(granted)
    if may_be_confined and may_be_unconfined:
        return own if all(granted[number] == number for number in numbers) else []
    if may_be_confined:
        return own
    return devices if may_be_unconfined else []


def _select(devices: Sequence[Device], entries: Sequence[str]) -> list[Device]:
    """The drivers read the list up to its first bad entry."""
    picked = []
    for entry in entries:
        if entry.isdecimal():
            matches = devices[int(entry) : int(entry) + 1]
        else:
            matches = [d for d in devices if entry and d.uuid and d.uuid.startswith(entry)]
        if len(matches) != 1:
            break
        picked.append(matches[0])
    return picked

"""Devices as lines of text."""

from textual.content import Content

from runwatch.model.devices import Device
from runwatch.model.snapshot import Snapshot
from runwatch.model.units import gib
from runwatch.tui.look import bar, dotted, muted, toned

_MOST_LISTED = 128


def all_devices(snapshot: Snapshot) -> list[Content]:
    """The devices of the hosts that answer: an old reading would pass for a current one."""
    hosts = [host for host in snapshot.hosts if host.state == "ok"]
    found = [(host.name, device) for host in hosts for device in host.devices]
    text = [dotted(name, describe(device)) for name, device in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        text.append(muted(f"and {len(found) - _MOST_LISTED:,} more"))
    return text


def describe(device: Device) -> Content:
    used, total = device.mem_used_bytes, device.mem_total_bytes
    memory = None
    if used is not None and total:
        memory = bar(used / total, 8) + f" {gib(used):>4}/{gib(total)} GiB"
    trouble = None
    if device.health == "warning" or device.health == "critical":
        trouble = toned(device.health, device.health_reason or device.health)
    return dotted(
        Content.assemble(f"#{device.index} ", muted(device.name or device.vendor)),
        memory,
        None if device.util_percent is None else f"{device.util_percent:3.0f}% use",
        None if device.temp_c is None else f"{device.temp_c:.0f}°C",
        None if device.power_w is None else f"{device.power_w:.0f} W",
        trouble,
    )


def figures(device: Device) -> str:
    """Memory, use, temperature and power in columns, so that devices can be listed."""

    def figure(value: float | None, width: int) -> str:
        return ("-" if value is None else f"{value:.0f}").rjust(width)

    memory = f"{gib(device.mem_used_bytes):>5}/{gib(device.mem_total_bytes)} GiB"
    use, degrees = figure(device.util_percent, 3), figure(device.temp_c, 3)
    return f"{memory} {use}% {degrees}°C {figure(device.power_w, 4)} W"

"""Devices as lines of text."""

from textual.content import Content

from runwatch.model.devices import Device
from runwatch.model.metrics import GAUGED, DeviceMetric
from runwatch.model.units import gib
from runwatch.tui.widgets.styles import bar, join_with_dots, muted, severity_text


def describe(device: Device) -> Content:
    used, total = device.mem_used_bytes, device.mem_total_bytes
    memory = None
    if used is not None and total:
        memory = bar(used / total, 8) + f" {gib(used):>4}/{gib(total)} GiB"
    trouble = None
    if device.health == "warning" or device.health == "critical":
        trouble = severity_text(device.health, device.health_reason or device.health)
    return join_with_dots(
        Content.assemble(f"#{device.index} ", muted(device.name or device.vendor)),
        memory,
        *(_reading(metric, device) for metric in GAUGED),
        trouble,
    )


def _reading(metric: DeviceMetric, device: Device) -> str | None:
    if (value := metric.read(device)) is None:
        return None
    text = metric.text(value)
    # Any other unit says what is measured.
    return f"{text:>4} {metric.label}" if metric.unit.axis_suffix == "%" else text


def device_columns(device: Device) -> str:
    """Memory and the gauged metrics in columns, so that devices can be listed."""
    memory = f"{gib(device.mem_used_bytes):>5}/{gib(device.mem_total_bytes)} GiB"
    readings = (metric.text(metric.read(device)).rjust(metric.width) for metric in GAUGED)
    return " ".join((memory, *readings))

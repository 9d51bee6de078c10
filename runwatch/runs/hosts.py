"""The latest word from each host."""

from dataclasses import dataclass, replace

from runwatch.model.devices import Device
from runwatch.model.readings import DeviceReading, HostState, HostStatus, ProcessReading
from runwatch.model.snapshot import Host
from runwatch.model.text import plain


@dataclass(slots=True)
class HostRecord:
    name: str
    state: HostState = "connecting"
    error: str | None = None
    hostname: str | None = None
    read_at: float | None = None
    devices: tuple[Device, ...] = ()
    devices_read_at: float | None = None
    device_error: str | None = None
    notes: tuple[str, ...] = ()

    def see(self, reading: HostStatus | DeviceReading | ProcessReading) -> None:
        if isinstance(reading, HostStatus):
            self.state, self.error = reading.state, _plain(reading.error)
            self.hostname = reading.hostname or self.hostname
            return
        self.read_at = max(reading.at, self.read_at or 0)
        if isinstance(reading, ProcessReading):
            self.notes = tuple(map(plain, reading.notes))
            return
        self.device_error = _plain(reading.error)
        if reading.devices or not reading.error:  # else the last ones stay, and show their age
            self.devices, self.devices_read_at = reading.devices, reading.at

    def snapshot(self, now: float) -> Host:
        age_s = None if self.read_at is None else max(0.0, now - self.read_at)
        return Host(
            self.name,
            self.state,
            self.error,
            self.device_error,
            age_s,
            self.devices,
            self.devices_read_at,
            self.notes,
        )


def printable(reading: DeviceReading) -> DeviceReading:
    """The reading, with no control code in what the tool wrote."""
    texts = (text for d in reading.devices for text in (d.name, d.health_reason) if text)
    if all(map(str.isprintable, texts)):
        return reading
    devices = (
        replace(d, name=_plain(d.name), health_reason=_plain(d.health_reason))
        for d in reading.devices
    )
    return replace(reading, devices=tuple(devices))


def _plain(text: str | None) -> str | None:
    return text and plain(text)

"""What a recording holds, and its names there. A name or a meaning, once released, stays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from runwatch.model import readings
from runwatch.model.readings import LogChunk, Reading
from runwatch.recording.frames import Frame
from runwatch.recording.values import from_json, to_json

MOMENT = "moment"  # a snapshot was taken; detectors judge by what lasts from one to the next
END = "end"


@dataclass(frozen=True, slots=True)
class Session:
    """The first entry: whatever decides the findings, apart from the readings."""

    at: float
    runwatch: str  # the release that wrote it
    sources: int  # each sends one CaughtUp
    simulated: bool
    interval_s: float
    hang_after_s: float | None = None
    patterns: tuple[str, ...] = ()
    thresholds: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    switched_off: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # met while setting up


Entry = Session | Reading

KINDS: Mapping[str, type[Entry]] = {
    "session": Session,
    "host": readings.HostStatus,
    "devices": readings.DeviceReading,
    "processes": readings.ProcessReading,
    "system": readings.SystemReading,
    "kernel": readings.KernelReading,
    "stacks": readings.StackReading,
    "checkup": readings.Checkup,
    "log": readings.LogChunk,
    "log_problem": readings.LogProblem,
    "job": readings.JobReading,
    "caught_up": readings.CaughtUp,
}
_NAMES = {kind: name for name, kind in KINDS.items()}


def to_frame(entry: Entry) -> Frame:
    """Defaults are written too, so that a release may change them."""
    fields = to_json(entry)
    at, data = fields.pop("at"), fields.pop("data", b"")
    return Frame(_NAMES[type(entry)], at, json.dumps(fields, separators=(",", ":")).encode(), data)


def from_frame(frame: Frame) -> Entry | None:
    """None for a kind of a later release, and for fields that are not what they should be."""
    if (kind := KINDS.get(frame.kind)) is None:
        return None
    apart: dict[str, object] = {"at": frame.at}
    if kind is LogChunk:
        apart |= {"data": frame.data, "on_disk": False}
    try:
        entry: Entry = from_json(json.loads(frame.fields) | apart, kind)
    except (ValueError, TypeError, RecursionError):
        return None
    return entry

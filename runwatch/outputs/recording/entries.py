"""What a recording holds, and its names there. A name or a meaning, once released, stays."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from runwatch.model import readings
from runwatch.model.devices import Device, VisibilityVariables
from runwatch.model.readings import DeviceReading, LogChunk, Reading
from runwatch.outputs.recording.frames import RecordingFrame
from runwatch.outputs.recording.values import from_json, to_json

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
    keeps_watching: bool = False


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
    "checkpoints": readings.CheckpointReading,
    "job": readings.JobReading,
    "evidence": readings.EvidenceReading,
    "evidence_search": readings.EvidenceSearch,
    "caught_up": readings.CaughtUp,
}
_NAMES = {kind: name for name, kind in KINDS.items()}
# What the first recordings mean by a device that names none. Never change or extend it.
_IMPLIED_VARIABLES: Mapping[str, VisibilityVariables] = {
    "ascend": (("ASCEND_RT_VISIBLE_DEVICES",), ("FLAGS_selected_npus",)),
    "nvidia": (("CUDA_VISIBLE_DEVICES",), ("FLAGS_selected_gpus",)),
    "amd": (
        ("ROCR_VISIBLE_DEVICES",),
        ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
        ("FLAGS_selected_gpus",),
    ),
}


def to_frame(entry: Entry) -> RecordingFrame:
    """Defaults are written too, so that a release may change them."""
    fields = to_json(entry)
    at, data = fields.pop("at"), fields.pop("data", b"")
    return RecordingFrame(
        _NAMES[type(entry)], at, json.dumps(fields, separators=(",", ":")).encode(), data
    )


def from_frame(frame: RecordingFrame) -> Entry | None:
    """None for a kind of a later release, and for fields that are not what they should be."""
    if (kind := KINDS.get(frame.kind)) is None:
        return None
    apart: dict[str, object] = {"at": frame.at}
    if kind is LogChunk:
        apart |= {"data": frame.data, "on_disk": False}
    elif kind is readings.EvidenceReading:
        apart["data"] = frame.data
    try:
        entry: Entry = from_json(json.loads(frame.fields) | apart, kind)
    except (ValueError, TypeError, RecursionError):
        return None
    if isinstance(entry, DeviceReading):
        return replace(entry, devices=tuple(map(_with_implied_variables, entry.devices)))
    return entry


def _with_implied_variables(device: Device) -> Device:
    if device.visibility_variables:
        return device
    return replace(device, visibility_variables=_IMPLIED_VARIABLES.get(device.vendor, ()))

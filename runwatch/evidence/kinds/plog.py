"""CANN's own log. A process writes several: its errors, its routine log, and its device's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from runwatch.evidence.cann.faults import first_fault, standing_errors
from runwatch.evidence.cann.identity import read_identity, read_memberships
from runwatch.evidence.cann.lines import read_lines, time_span
from runwatch.evidence.cann.waits import read_positions, read_waits
from runwatch.evidence.kind import EvidenceKind, Files
from runwatch.evidence.report import RankReport
from runwatch.model.readings import EvidenceReading, LogId

_FOLDERS = ("{ASCEND_PROCESS_LOG_PATH}", "{ASCEND_WORK_PATH}/log", "{home}/ascend/log")
_FILES = (
    "debug/plog/plog-{pid}_*.log",
    "run/plog/plog-{pid}_*.log",
    "debug/device-*/device-{pid}_*.log",
    "plog/plog-{pid}_*.log",  # before CANN 6.3
)


class Plog(EvidenceKind):
    name = "plog"
    place = Files(tuple(tuple(f"{folder}/{file}" for file in _FILES) for folder in _FOLDERS))
    vendor = "ascend"
    gathered_path = re.compile(r"(?:^|/)(?:plog|device)-(?P<pid>[0-9]{1,10})_\d+\.log$")
    is_log = True
    head_bytes = 1 << 19  # communicators are joined at the start

    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        lines = list(read_lines(LogId(reading.host, reading.path), reading.data))
        span = time_span(reading.data)
        ended_at = span[1] if span else None
        errors = standing_errors(lines, ended_at)
        memberships = read_memberships(lines)
        for position in read_positions(errors):
            joined = memberships.get(position.group, position)
            memberships[position.group] = replace(position, members=joined.members)
        waits = read_waits(errors)
        if waits:
            errors = [line for line in errors if line.line < (waits[0].evidence.line or 0)]
        offset_s = _clock_offset_s(reading, ended_at)
        fault = first_fault(errors, waited=bool(waits), clock_offset_s=offset_s)
        identity = read_identity(reading.path, lines, memberships.values(), span)
        faults = (fault,) if fault else ()
        return [RankReport(identity, tuple(memberships.values()), tuple(waits), faults)]


def _clock_offset_s(reading: EvidenceReading, ended_at: float | None) -> float:
    """Its stamps are on the node's clock, but its last was written when the file last changed."""
    is_copy = reading.pid is None  # a gathered file has the time of its copying
    if is_copy or ended_at is None or reading.modified_at is None:
        return 0
    return reading.modified_at - ended_at

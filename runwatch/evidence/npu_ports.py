"""Parse a transcript of `hccn_tool` queries: each command on a line, and then its output."""

import re
from dataclasses import dataclass, field
from datetime import datetime

_COMMAND = re.compile(r"hccn_tool -i (\d{1,3}) -\w+ -g")
_ADDRESS = re.compile(r"ipaddr: ?(\d{1,3}(?:\.\d{1,3}){3})")
_STATE = re.compile(r"link status: ?(UP|DOWN)")
_DATE = r"\w{3} (\w{3}) +(\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})"
_NOW = re.compile(rf"current time +: +{_DATE}")
_CHANGE = re.compile(rf"{_DATE} +LINK (UP|DOWN)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, slots=True)
class LinkChange:
    age_s: float  # when the tool was asked; the device's clock and zone need not be the host's
    is_up: bool
    line: str


@dataclass(slots=True)
class NpuPort:
    address: str | None = None
    is_up: bool | None = None
    changes: list[LinkChange] = field(default_factory=list)


def parse_ports(transcript: str) -> dict[int, NpuPort]:
    """By the device's physical id."""
    ports: dict[int, NpuPort] = {}
    port = now = None
    for whole_line in transcript.splitlines():
        line = " ".join(whole_line[:300].split())
        if found := _COMMAND.search(line):
            port, now = ports.setdefault(int(found[1]), NpuPort()), None
        elif port is None:
            continue
        elif found := _ADDRESS.match(line):
            port.address = found[1]
        elif found := _STATE.match(line):
            port.is_up = found[1] == "UP"
        elif found := _NOW.search(line):
            now = _date_of(found)
            port.changes.clear()
        elif now and (found := _CHANGE.search(line)) and (changed := _date_of(found)):
            age_s = (now - changed).total_seconds()
            port.changes.append(LinkChange(age_s, is_up=found[7] == "UP", line=found[0]))
    return ports


def _date_of(found: re.Match[str]) -> datetime | None:
    day, hour, minute, second, year = map(int, found.groups()[1:6])
    try:
        return datetime(year, _MONTHS.index(found[1]) + 1, day, hour, minute, second)
    except ValueError:
        return None

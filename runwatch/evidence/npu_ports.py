"""Parse a transcript of `hccn_tool` queries: each command on a line, and then its output."""

import re
from dataclasses import replace
from datetime import datetime

from runwatch.evidence.report import LinkDown, PortState

_COMMAND = re.compile(r"hccn_tool -i (\d{1,3}) -\w+ -g")
_STATE = re.compile(r"link status: ?(UP|DOWN)")
_DATE = r"\w{3} (\w{3}) (\d\d?) (\d\d):(\d\d):(\d\d) (\d{4})"
_NOW = re.compile(rf"current time ?: {_DATE}")
_DOWN = re.compile(rf"{_DATE} LINK DOWN")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MAX_DOWNS = 100


def parse_ports(transcript: str) -> dict[int, PortState]:
    """By the device's physical id. A device of which the tool told nothing is left out."""
    ports: dict[int, PortState] = {}
    device = now = None
    for whole_line in transcript.splitlines():
        line = " ".join(whole_line[:300].split())
        if found := _COMMAND.search(line):
            device, now = int(found[1]), None
        if device is None:
            continue
        port = ports.get(device, PortState())
        if found := _STATE.match(line):
            ports[device] = replace(port, is_down=found[1] == "DOWN")
        elif found := _NOW.search(line):
            ports[device], now = replace(port, downs=()), _date_of(found)
        elif now and (found := _DOWN.search(line)) and (then := _date_of(found)):
            down = LinkDown((now - then).total_seconds(), found[0])
            ports[device] = replace(port, downs=(*port.downs, down)[:_MAX_DOWNS])
    return ports


def _date_of(found: re.Match[str]) -> datetime | None:
    day, hour, minute, second, year = map(int, found.groups()[1:])
    try:
        return datetime(year, _MONTHS.index(found[1]) + 1, day, hour, minute, second)
    except ValueError:
        return None

"""Parse one answer of NCCL's RAS: text from NCCL 2.24, or JSON from 2.28.7."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from runwatch.model.problem import Problem

_RANK = r"(\d{1,9})"
_NODE = r"(\d{1,9}) on node ([0-9a-fA-F.:]{2,45})"
_HEADING = re.compile(r"(#\d+-\d+) \(([0-9a-f]{1,16})\) MISMATCH")
_LACKS_RANKS = re.compile(r"^#\d+-\d+ \(\w+\) INCOMPLETE", re.MULTILINE)
_COUNTS_DIFFER = re.compile(r"Communicator ranks have different (\w{1,20}) operation counts")
_LAUNCHED = re.compile(
    rf"(?:{_RANK} ranks have|Rank {_RANK} has) "
    r"(?:launched up to operation (\d{1,19})|not launched any operations)"
)
_MEMBER = re.compile(rf"Rank {_RANK} .*managed by process {_NODE}")
_PROCESS = re.compile(rf"Process {_NODE}")


@dataclass(frozen=True, slots=True, order=True)
class Process:
    node: str  # its address
    pid: int  # as the process sees it, so that of its container


@dataclass(frozen=True, slots=True)
class Member:
    rank: int  # in the communicator
    process: Process


@dataclass(slots=True)
class Level:
    """The ranks that have launched the same number of one collective."""

    size: int = 0
    members: list[Member] = field(default_factory=list)  # text names only a minority


@dataclass(slots=True)
class Status:
    # By communicator and collective ("AllReduce"), then by count; only where the counts differ.
    mismatches: dict[tuple[str, str], dict[int, Level]] = field(default_factory=dict)
    answering: set[Process] = field(default_factory=set)  # text does not list them
    silent: set[Process] = field(default_factory=set)
    dead: set[Process] = field(default_factory=set)


def parse_status(answer: str) -> Status:
    start = re.search(r"^(\{|NCCL version )", answer, re.MULTILINE)
    if not start:
        raise Problem("this is not an answer of NCCL's RAS")
    if start[1] != "{":
        return _parse_text(answer)
    try:
        return _parse_json(json.loads(answer[start.start() :]))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Problem("the answer of NCCL's RAS is damaged or cut short") from None


def _parse_text(answer: str) -> Status:
    status = Status()
    section = ""
    communicator = None
    levels: dict[int, Level] | None = None
    level = None
    for whole_line in answer.splitlines():
        line = whole_line.strip()[:300]
        if line and not whole_line.startswith(" "):
            heading = _HEADING.match(line)
            section, levels, level = line, None, None
            # Communicators that were split from one parent can share a hash.
            communicator = f"{heading[2]} {heading[1]}" if heading else None
        elif section in ("INCOMPLETE", "DEAD") and (found := _PROCESS.match(line)):
            processes = status.dead if section == "DEAD" else status.silent
            processes.add(Process(found[2], int(found[1])))
        elif communicator and (found := _COUNTS_DIFFER.match(line)):
            levels, level = status.mismatches.setdefault((communicator, found[1]), {}), None
        elif levels is not None:
            if found := _LAUNCHED.match(line):
                level = levels[int(found[3] or 0)] = Level(size=int(found[1] or 1))
            if level and (found := _MEMBER.match(line)):
                level.members.append(Member(int(found[1]), Process(found[3], int(found[2]))))
    if not _LACKS_RANKS.search(answer):  # They had left every communicator, and may have ended.
        status.silent, status.dead = set(), set()
    return status


def _parse_json(answer: Any) -> Status:
    status = Status()
    for number, communicator in enumerate(answer["communicators"]):
        name = f"{int(communicator['hash'], 16):x} #{number}"
        collectives: dict[str, dict[int, Level]] = {}
        for rank in communicator["ranks"]:
            process = _process_of(rank)
            for collective, count in rank["collective_counts"].items():
                level = collectives.setdefault(collective, {}).setdefault(_whole(count), Level())
                level.size += 1
                if process:
                    status.answering.add(process)
                    level.members.append(Member(_whole(rank["rank"]), process))
        for collective, levels in collectives.items():
            if len(levels) > 1 and re.fullmatch(r"\w{1,20}", collective):
                status.mismatches[name, collective] = levels
        for rank in communicator.get("missing_ranks", ()):
            # A process that answers but has left the communicator is missing from it too.
            process = _process_of(rank)
            if process and rank["status"]["considered_dead"]:
                status.dead.add(process)
            elif process and rank["status"]["unresponsive"]:
                status.silent.add(process)
    return status


def _process_of(rank: Any) -> Process | None:
    is_known = re.fullmatch(r"[0-9a-fA-F.:]{2,45}", rank["host"]) and rank["pid"] != -1
    return Process(rank["host"], _whole(rank["pid"])) if is_known else None


def _whole(value: object) -> int:
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise ValueError(value)
    return value

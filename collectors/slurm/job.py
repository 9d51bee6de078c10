"""A job as `scontrol` and `sacct` describe it."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from runwatch.model import hostlist
from runwatch.model.readings import JobState

Fields = Mapping[str, str]  # by scontrol's names

_STATES: dict[str, JobState] = {
    "PENDING": "pending",
    "CONFIGURING": "pending",
    "REQUEUED": "requeued",
    "EXPEDITING": "requeued",
    "REQUEUE_FED": "requeued",
    "REQUEUE_HOLD": "requeued",
    "SPECIAL_EXIT": "requeued",
    "RESV_DEL_HOLD": "pending",
    "SUSPENDED": "suspended",
    "STOPPED": "suspended",
    "COMPLETING": "ending",
    "STAGE_OUT": "ending",
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "REVOKED": "cancelled",
    "TIMEOUT": "time_limit",
    "DEADLINE": "deadline",
    "OUT_OF_MEMORY": "out_of_memory",
    "NODE_FAIL": "node_failure",
    "BOOT_FAIL": "node_failure",
    "PREEMPTED": "preempted",
}
_NOTHING = ("", "None", "(null)", "None assigned", "N/A")
_PAIR = re.compile(r"(?<!\S)(\S+?)=(\S*)")
_WHOLE_LINE = re.compile(r"\s*(WorkDir|StdOut|StdErr|StdIn|Command|SubmitLine|\w*Comment)=(.*)")
_PATTERN = re.compile(r"%(\d{0,2})([%AaJjNnrSstuxb])")
_NO_TASK = "4294967294"  # what %a gives outside an array


@dataclass(frozen=True, slots=True)
class SlurmJob:
    number: str  # its ranks' SLURM_JOB_ID, which for an array's task is not what people call it
    state: JobState
    reason: str | None = None
    restarts: int = 0
    nodes: tuple[str, ...] = ()
    batch_host: str | None = None
    outputs: tuple[str, ...] = ()
    time_limit: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    ends_at: float | None = field(default=None, compare=False)  # at its limit, on our clock


def parse_records(shown: str) -> list[Fields]:
    """From `scontrol show job`, where a value that may hold spaces ends its line."""
    records: list[dict[str, str]] = []
    for line in shown.split("\n"):
        if line.startswith("JobId="):
            line, _, name = line.partition(" JobName=")
            records.append({"JobName": name})
        if records:
            whole = _WHOLE_LINE.fullmatch(line)
            for key, value in [whole.groups()] if whole else _PAIR.findall(line):
                records[-1].setdefault(key, value)
    return [record for record in records if "JobState" in record]


def job_from_record(record: Fields) -> SlurmJob:
    fields = {key: value for key, value in record.items() if value not in _NOTHING}
    state = _STATES.get(fields.get("JobState", "").partition(" ")[0], "running")
    restarts = _number(fields.get("Restarts", "")) or 0
    nodes = _nodes(fields.get("NodeList", ""))
    batch_host = fields.get("BatchHost") or next(iter(nodes), None)
    patterns = (fields[key] for key in ("StdOut", "StdErr") if key in fields)
    paths = (
        os.path.join(fields.get("WorkDir", ""), _expand(pattern, fields, batch_host or ""))
        for pattern in patterns
    )
    exit_code, _, signal = fields.get("ExitCode", "").partition(":")
    return SlurmJob(
        number=fields.get("JobId", ""),
        state="requeued" if state == "pending" and restarts else state,
        reason=fields.get("Reason"),
        restarts=restarts,
        nodes=nodes,
        batch_host=batch_host,
        outputs=tuple(path for path in dict.fromkeys(paths) if path != os.devnull),
        time_limit=fields.get("TimeLimit"),
        exit_code=_number(exit_code),
        signal=_number(signal) or None,
        ends_at=_end_time(fields) if state == "running" else None,
    )


def _end_time(fields: Fields) -> float | None:
    """From two durations, since EndTime is in the cluster's zone and in any format."""
    limit_s, used_s = (_seconds(fields.get(key, "")) for key in ("TimeLimit", "RunTime"))
    return None if limit_s is None or used_s is None else time.time() + limit_s - used_s


def _seconds(text: str) -> int | None:
    found = re.fullmatch(r"(?:(\d{1,5})-)?(\d\d):(\d\d):(\d\d)", text)
    if not found:
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _expand(pattern: str, fields: Fields, batch_host: str) -> str:
    """sbatch's filename pattern, as it comes out for the batch script."""
    if "\\" in pattern:
        return pattern.replace("\\", "")
    number, task = fields.get("JobId", ""), fields.get("ArrayTaskId", _NO_TASK)
    numbers = {"A": fields.get("ArrayJobId", number), "a": task, "b": task[-1]}
    numbers |= {"J": number, "j": number, "n": "0", "t": "0"}
    if "Restarts" in fields:
        numbers["r"] = fields["Restarts"]
    words = {
        "%": "%",
        "N": batch_host.partition(".")[0],
        "S": fields.get("SLUID", "%S"),
        "s": "batch",
        "u": fields.get("UserId", "").partition("(")[0],
        "x": fields.get("JobName", ""),
    }

    def value(match: re.Match[str]) -> str:
        width, letter = min(int(match[1] or 0), 10), match[2]
        return numbers[letter].zfill(width) if letter in numbers else words.get(letter, match[0])

    return _PATTERN.sub(value, pattern)


def _nodes(listed: str) -> tuple[str, ...]:
    with suppress(hostlist.HostlistError):
        names = dict.fromkeys(hostlist.expand(listed))
        return tuple(name for name in names if re.fullmatch(r"\w[\w.-]*", name, re.ASCII))
    return ()


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,9}", text) else None

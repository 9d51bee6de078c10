"""What a log's path says about the launch that wrote it."""

import os
import re
from dataclasses import dataclass
from datetime import datetime

from runwatch.model.metric_files import tracker_folder

_DATE = re.compile(
    r"(?<!\d)(20\d\d)\D?([01]\d)\D?([0-3]\d)(?:\D{0,2}|_time_)"
    r"([0-2]\d)\D?([0-5]\d)(?:\D?([0-5]\d))?"
)
_JOB = re.compile(
    r"(?<=slurm[-_])\d+(?:_\d+)?"  # with the number of an array's task
    r"|(?:(?<=job)|(?<=job[-_]))\d{4,}|(?<=\.[oe])\d{4,}$"
    r"|(?<=[-_./])\d{4,}(?=(?:[-_.]\d{1,3})?\.(?:out|err)$)"
)
_VERSION_FOLDER = re.compile(r".*/version_\d+(?=/)")
_ROTATION = re.compile(
    r"(?<=\.log|\.out|\.err|\.txt)(?:\.\d+|\.old|[.-]20\d\d-?\d\d-?\d\d)?(?:\.gz)?$"
)
_STREAM = re.compile(r"(?i)(?<![a-z])(?:std)?(?:out(?:put)?|err(?:ors?)?)(?![a-z])(?=[^/]*$)")
_EXTENSION = re.compile(r"(?:[._-](?:log|txt|\*))+$")
_RANK_OR_NODE = re.compile(
    r"(?i)[._-]?(?<!lora)(?<!lora[._-])(?<!num[._-])(?:"
    r"(?:(?:local|global|node)[_-]?)?(?:node|rank|worker|host|pod|machine)(?:log|[_-]?id)?"
    r"(?:[._=-]?\d+|[._-][a-z]{1,3}\d+)(?:-\d+)?"
    r"|(?<![a-z])(?:master(?:[_-]?\d+)?|worker)(?![a-z])"
    r"|(?<=train)_parallel\d+(?=/)"  # MindSpore's folder for each rank
    r"|attempt_\d+/\d+)"
)
_RANK = re.compile(r"(?i)[._-]?(?:rank|parallel)[._=-]?(\d{1,6})")
# These may number a launch's nodes, or else the members of a sweep.
_MAYBE_NODE = re.compile(
    r"(?i)(?<![a-z\d])[gn]pu[a-z._-]{0,3}\d+(?:-\d+)?|(?<=/)\d{1,3}$|(?<![\d.])(?:\d+\.){3}\d+"
)
_CONSOLE = re.compile(r"(?i)(?:\*|nohup|console|launch(?:er)?|torchrun|driver|slurm[-_\d]*|)")


@dataclass(frozen=True, slots=True)
class LogPath:
    folder: str
    stream: str  # the path, less what marks stdout, stderr and rotation
    stem: str  # that, less its date and any number of a rank or a node
    numbers: tuple[str, ...]  # those numbers
    names_a_rank: bool  # or a node, beyond doubt
    rank: int | None  # if it says just that
    is_console: bool  # its name says only that it holds a job's output
    tracker_folder: str | None
    launch_folder: str | None  # one that is made anew for each launch
    job: str | None  # a scheduler's id
    date: float | None

    @classmethod
    def of(cls, path: str) -> "LogPath":
        rooted = os.path.join("/", path)
        stream = _EXTENSION.sub("", _STREAM.sub("*", _ROTATION.sub("", rooted)))
        undated = _DATE.sub("@", stream)
        ranks = _RANK_OR_NODE.findall(undated)
        unranked = _RANK_OR_NODE.sub("", undated)
        stem = _MAYBE_NODE.sub("", _EXTENSION.sub("", unranked))
        rank = _RANK.fullmatch(ranks[0]) if len(ranks) == 1 else None
        jobs = _JOB.findall(_DATE.sub("@", rooted))
        dates = list(_DATE.finditer(rooted))
        return cls(
            folder=os.path.dirname(rooted),
            stream=stream,
            stem=stem,
            numbers=(*ranks, *_MAYBE_NODE.findall(unranked)),
            names_a_rank=bool(ranks),
            rank=int(rank[1]) if rank else None,
            is_console=_CONSOLE.fullmatch(os.path.basename(unranked)) is not None,
            tracker_folder=tracker_folder(path),
            launch_folder=_launch_folder(rooted, dates),
            job=jobs[-1] if jobs else None,
            date=_timestamp(dates[-1]) if dates else None,
        )


def _launch_folder(path: str, dates: list[re.Match[str]]) -> str | None:
    """A dated folder, or Lightning's. A dated name such as `20260301_1200.log` counts as one."""
    if version := _VERSION_FOLDER.match(path):
        return version.group()
    if not dates:
        return None
    end = path.find("/", dates[-1].end())
    return path[: dates[-1].end()] if end < 0 else path[:end]


def _timestamp(date: re.Match[str]) -> float | None:
    year, month, day, hour, minute, second = (int(part or 0) for part in date.groups())
    try:
        return datetime(year, month, day, hour, minute, second).timestamp()
    except ValueError:
        return None

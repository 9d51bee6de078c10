"""Describe the node's ranks and their logs, in the form that leaves the node."""

import os
import pwd
from collections import Counter
from contextlib import suppress
from itertools import zip_longest
from typing import Dict, List, NamedTuple, Set

from .activity import ActivityMeter, prints_in_blocks
from .frames import Message
from .launchers import VISIBLE_DEVICES
from .masking import masked
from .metricfiles import MAX_FILES, MetricFinder, Writer
from .outputs import FileKey, OpenFile, Tracer, opened_logs
from .procfs import Descriptor, Process, container_pid
from .ranks import Processes, Rank, RankFinder, is_launcher


class Jobs(NamedTuple):
    ranks: List[Message]
    sources: Dict[str, str]  # where to open each log, by its path
    notes: List[str]


class JobFinder:
    def __init__(self, logs_are_named: bool, finds_metrics: bool = True) -> None:
        self._metrics = MetricFinder() if finds_metrics else None
        self._logs_are_named = logs_are_named
        self._ranks = RankFinder()
        self._tracer = Tracer()
        self._activity = ActivityMeter()
        # Both last while a file is open, so neither a rename nor a rank's death changes its role.
        self._paths: Dict[FileKey, str] = {}
        self._is_own: Dict[FileKey, bool] = {}
        self._open: Dict[FileKey, OpenFile] = {}

    def find(self, processes: Processes) -> Jobs:
        self._tracer.refresh(processes)
        self._activity.refresh(processes)
        self._open = {}
        launches: Dict[int, List[Rank]] = {}
        for rank in self._ranks.find(processes):
            launches.setdefault(rank.launcher.pid, []).append(rank)
        described, notes = [], _foreign_jobs(processes)
        writers = self._metrics.find(list(launches.values()), processes) if self._metrics else []
        for ranks, writer in zip_longest(launches.values(), writers):
            launch = self._launch(ranks, processes)
            described += launch
            has_log = any(rank["own_logs"] or rank["shared_logs"] for rank in launch)
            if not has_log and not self._logs_are_named:
                notes.append(_no_log(ranks[0]))
            if writer:
                launch[0]["shared_logs"] += sorted(writer.files)
                notes += _unread_metrics(ranks[0], writer)
        self._paths = {key: self._paths[key] for key in self._open}
        self._is_own = {key: own for key, own in self._is_own.items() if key in self._open}
        sources = {self._paths[key]: file.source for key, file in self._open.items()}
        for writer in writers:
            sources.update(writer.files)
        return Jobs(described, sources, notes)

    def _launch(self, ranks: List[Rank], processes: Processes) -> List[Message]:
        launcher = ranks[0].launcher
        printed: Set[FileKey] = set()
        opened: Set[FileKey] = set()
        if launcher.pid in processes and (launcher.pid > 1 or launcher.image.is_python):
            printed = self._keys(self._tracer.printed_to(launcher.pid))
            opened = self._keys(opened_logs(launcher.pid))
        outputs = [self._keys(self._tracer.printed_to(rank.process.pid)) for rank in ranks]
        written = [
            keys | self._keys(opened_logs(rank.process.pid)) for rank, keys in zip(ranks, outputs)
        ]
        # A launcher also holds open the files to which it redirects each rank.
        for key, writers in Counter(key for keys in written for key in keys).items():
            self._is_own[key] = self._is_own.get(key, True) and writers == 1 and key not in printed
        common = printed | {key for key in opened if key not in self._is_own}
        described = []
        for rank, keys, output in zip(ranks, written, outputs):
            own = {key for key in keys if self._is_own[key]}
            described.append(
                dict(
                    _describe(rank),
                    activity=self._activity.read(rank.process),
                    own_logs=self._named(own),
                    shared_logs=self._named((keys | common) - own),
                    direct_logs=self._named(own - output),
                )
            )
        return described

    def _keys(self, files: List[OpenFile]) -> Set[FileKey]:
        for file in files:
            if file.key not in self._paths:
                # Two containers can each have their own file at one path.
                taken = any(self._paths[key] == file.path for key in self._open)
                self._paths[file.key] = file.source if taken else file.path
            self._open.setdefault(file.key, file)
        return {file.key for file in files}

    def _named(self, keys: Set[FileKey]) -> List[str]:
        return sorted(self._paths[key] for key in keys)


def _describe(rank: Rank) -> Message:
    process, environ = rank.process, rank.process.image.environ
    return dict(
        rank.place._asdict(),
        pid=process.pid,
        launcher_pid=rank.launcher.pid,
        launcher_started=rank.launcher.started,
        launcher_age_s=rank.launcher.age_s,
        command=masked(process.image.argv, process.image.is_python),
        started=process.started,
        age_s=process.age_s,
        buffered=prints_in_blocks(process),
        stopped=process.state == "T",
        container_pid=container_pid(process.pid),
        visible_devices={name: environ[name] for name in VISIBLE_DEVICES if name in environ},
    )


def _no_log(rank: Rank) -> str:
    link = Descriptor(rank.process.pid, 1).link
    places = {
        "/dev/null": "/dev/null",
        "pipe:": "a pipe",
        "socket:": "a socket",
        "/dev/": "a terminal",
    }
    place = next((name for start, name in places.items() if link.startswith(start)), "no file")
    return (
        "the job of process {} prints to {} and no log of it was found; "
        "start it with `2>&1 | tee train.log`, or name its log with --log"
    ).format(rank.launcher.pid, place)


def _unread_metrics(rank: Rank, writer: Writer) -> List[str]:
    notes = []
    if writer.overflowed:
        notes.append(
            "the job of process {} has more than {} metric files, and the rest are not read; "
            "name those that matter with --log".format(rank.launcher.pid, MAX_FILES)
        )
    if writer.doubtful and not writer.files:
        notes.append(
            "more than one job may have written {}, so it is not read; "
            "name it with --log, or give each job its own --output_dir".format(min(writer.doubtful))
        )
    return notes


def _foreign_jobs(processes: Processes) -> List[str]:
    owners = {
        _owner(each) for each in processes.values() if each.image.refused and is_launcher(each)
    }
    return [
        "another user's job ({}) runs here, and its ranks are hidden from you; "
        "log in as that user, or name its log with --log".format(owner)
        for owner in sorted(owners)
    ]


def _owner(process: Process) -> str:
    with suppress(OSError, KeyError):
        return pwd.getpwuid(os.stat("/proc/{}".format(process.pid)).st_uid).pw_name
    return "name unknown"

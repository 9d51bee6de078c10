"""Find the complete checkpoints in a job's output folder, by names and file times alone."""

import os
import re
import stat
import time
from contextlib import suppress
from itertools import islice
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Set, Tuple

from runwatch.model.checkpoint_names import folder_of_log, step_in_name
from runwatch.model.metric_files import kind_for_path

from .disks import output_folders
from .frames import Message
from .metric_search import folders_of
from .mount_timeout import with_mount_timeout
from .procfs import Process

LOOK_INTERVAL_S = 30.0
_MAX_LOOK_S = 0.5
_MAX_ENTRIES = 5000  # of one folder
_MAX_CANDIDATES = 64  # of one folder, the highest steps
_MAX_REPORTED = 16
_MAX_FOLDERS = 8  # of one launch
_MAX_LOG_FOLDERS = 16

_SUBFOLDER = re.compile(r"(?i)checkpoints?|ckpts?|out|outputs?")
# Each is written last into its checkpoint: by the Trainer, accelerate and torch.distributed.
_LAST_FILES = ("trainer_state.json", "random_states_0.pkl", ".metadata")
# Each is rewritten beside the checkpoints after a save: by Megatron and verl, DeepSpeed, mmengine.
_POINTER_FILES = ("latest_checkpointed_iteration.txt", "latest", "last_checkpoint")
_WEIGHTS_FILE = re.compile(r".*\.(ckpt|pt|pth)")


class Found(NamedTuple):
    step: int
    path: str
    saved_at: float
    confirmed: bool  # False for a single file, which shows no sign of being whole


def checkpoints_in(folders: Sequence[str], root: str = "") -> List[Found]:
    """The latest few, by step. `root` goes in front of the paths of a job in a container."""
    deadline = time.monotonic() + _MAX_LOOK_S
    found: Set[Found] = set()
    for folder in folders:
        names = _names_in(root + folder, deadline)
        found.update(_complete(folder, names, root, deadline))
        for name in filter(_SUBFOLDER.fullmatch, names):
            inner = os.path.join(folder, name)
            found.update(_complete(inner, _names_in(root + inner, deadline), root, deadline))
    return sorted(sorted(found, key=lambda each: each.saved_at)[-_MAX_REPORTED:])


def _names_in(folder: str, deadline: float) -> List[str]:
    def list_names() -> List[str]:
        with os.scandir(folder) as entries:
            return [entry.name for entry in islice(entries, _MAX_ENTRIES)]

    if time.monotonic() < deadline:
        with suppress(OSError, ValueError):
            return with_mount_timeout(folder, list_names)
    return []


def _complete(folder: str, names: List[str], root: str, deadline: float) -> Iterator[Found]:
    steps = {name: step_in_name(name) for name in names}
    numbered = sorted(((step, name) for name, step in steps.items() if step), reverse=True)
    pointers = [os.path.join(root + folder, name) for name in _POINTER_FILES if name in steps]
    pointed_at = max(filter(None, map(_written_at, pointers)), default=None) if numbered else None
    for step, name in numbered[:_MAX_CANDIDATES]:
        if time.monotonic() >= deadline:
            return
        path = os.path.normpath(os.path.join(folder, name))
        with suppress(OSError):
            found = _checkpoint(step, path, root, pointed_at)
            if found:
                yield found


def _checkpoint(step: int, path: str, root: str, pointed_at: Optional[float]) -> Optional[Found]:
    status = os.stat(root + path)
    is_pointed_to = pointed_at is not None and pointed_at >= status.st_mtime
    if not stat.S_ISDIR(status.st_mode):
        is_weights = status.st_size and _WEIGHTS_FILE.fullmatch(path)
        return Found(step, path, status.st_mtime, is_pointed_to) if is_weights else None
    if pointed_at is not None:
        return Found(step, path, status.st_mtime, True) if is_pointed_to else None
    for name in _LAST_FILES:
        written_at = _written_at(os.path.join(root + path, name))
        if written_at is not None:
            return Found(step, path, written_at, True)
    return None


def _written_at(path: str) -> Optional[float]:
    """None unless it is a file that holds something."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size:
            return status.st_mtime
    return None


class _Place(NamedTuple):
    """Where to look, and for whom: a launcher, or else the logs in the one folder."""

    launcher_pid: Optional[int]
    root: str
    folders: Tuple[str, ...]


class CheckpointFinder:
    """Looks rarely, one place a survey once each has been seen, and once more when a job ends."""

    def __init__(self) -> None:
        self._looked_at: Dict[_Place, float] = {}

    def find(
        self, ranks: List[Message], processes: Dict[int, Process], logs: Sequence[str]
    ) -> List[Message]:
        now = time.monotonic()
        places = [*_launch_places(ranks, processes), *_log_places(ranks, logs)]
        ended = [place for place in self._looked_at if place not in places]
        new = [place for place in places if place not in self._looked_at]
        due = [p for p in places if now - self._looked_at.get(p, now) >= LOOK_INTERVAL_S]
        reports = []
        for place in [*ended, *new, *due[:1]]:
            if time.monotonic() - now >= _MAX_LOOK_S:
                break
            self._looked_at[place] = now
            if place in ended:
                del self._looked_at[place]
            found = checkpoints_in(place.folders, place.root)
            if found:
                reports.append(_report(place, found))
        return reports


def _launch_places(ranks: List[Message], processes: Dict[int, Process]) -> Iterator[_Place]:
    """Only a job's first rank, so that its other nodes leave the file server alone."""
    first = {rank["launcher_pid"]: rank for rank in reversed(ranks) if not rank["rank"]}
    for launcher_pid, rank in first.items():
        process = processes[rank["pid"]]
        job = folders_of(process)
        launch = (each for each in ranks if each["launcher_pid"] == launcher_pid)
        written = (path for each in launch for path in each["shared_logs"] + each["own_logs"])
        beside_metrics = [folder_of_log(path) for path in written if kind_for_path(path)]
        named = output_folders(tuple(process.image.argv), job.working) if job.working else []
        folders = tuple(dict.fromkeys(named + beside_metrics))[:_MAX_FOLDERS]
        if folders:
            yield _Place(launcher_pid, job.root, folders)


def _log_places(ranks: List[Message], logs: Sequence[str]) -> List[_Place]:
    """For logs that no rank writes: named ones, and those of jobs that have ended."""
    written = {path for rank in ranks for path in rank["shared_logs"] + rank["own_logs"]}
    folders = dict.fromkeys(folder_of_log(p) for p in logs if p not in written and "/" in p)
    return [_Place(None, "", (folder,)) for folder in list(folders)[:_MAX_LOG_FOLDERS]]


def _report(place: _Place, found: List[Found]) -> Message:
    now = time.time()
    return {
        "launcher_pid": place.launcher_pid,
        "folder": place.folders[0],
        "found": [
            {"step": f.step, "path": f.path, "age_s": now - f.saved_at, "confirmed": f.confirmed}
            for f in found
        ],
    }

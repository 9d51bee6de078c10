"""Measure the file systems that the ranks write to. A wedged mount holds back no other."""

import os
import re
import threading
import time
from contextlib import suppress
from functools import lru_cache
from typing import Dict, List, NamedTuple, Optional, Set, Tuple

from .frames import Message
from .metric_search import OUTPUT_OPTION, named_folders
from .procfs import Process, read_link

MAX_CALLS = 32
_STATVFS_TIMEOUT_S = 0.1
_STALE_S = 30.0
_WRITTEN_OPTION = re.compile(OUTPUT_OPTION.pattern + r"|[-+]*(ckpt|checkpoints?)[._-]?(dir|folder)")


class Folder(NamedTuple):
    root: str  # in front of the path, for a job in a container
    path: str


class _Space(NamedTuple):
    at: float
    device: int
    mount: str
    free_bytes: int
    total_bytes: int


def written_folders(ranks: List[Tuple[Process, List[str]]]) -> Dict[Folder, Set[int]]:
    """The ranks that use each folder, given each rank's logs. Touches nothing outside /proc."""
    ours = read_link("/proc/self/ns/mnt")
    roots = {ours: ""}
    folders: Dict[Folder, Set[int]] = {}
    for process, logs in ranks:
        home = "/proc/{}/".format(process.pid)
        root = roots.setdefault(read_link(home + "ns/mnt") or ours, home + "root")
        working = read_link(home + "cwd")
        if working:
            outputs = output_folders(tuple(process.image.argv), working)
            for path in [working, *outputs, *map(os.path.dirname, filter(os.path.isabs, logs))]:
                folders.setdefault(Folder(root, path), set()).add(process.pid)
    return folders


@lru_cache(maxsize=256)
def output_folders(argv: Tuple[str, ...], working: str) -> List[str]:
    return named_folders(argv, working, _WRITTEN_OPTION)


class DiskMeter:
    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._spaces: Dict[Folder, Optional[_Space]] = {}
        self._asked_at: Dict[Folder, float] = {}
        self._calls: Dict[Folder, threading.Thread] = {}

    def read(self, folders: Dict[Folder, Set[int]]) -> List[Message]:
        self._start_measurements(folders)
        disks: Dict[Tuple[int, int], Message] = {}
        for folder, pids in folders.items():
            space = self._spaces.get(folder)
            if space and time.monotonic() - space.at < self._interval_s + _STALE_S:
                # A project's quota shows as another size on the same device.
                disk = disks.setdefault(
                    (space.device, space.total_bytes),
                    {
                        "mount": space.mount,
                        "free_bytes": space.free_bytes,
                        "total_bytes": space.total_bytes,
                        "pids": [],
                    },
                )
                disk["pids"] = sorted(pids.union(disk["pids"]))
        return list(disks.values())

    def _start_measurements(self, folders: Dict[Folder, Set[int]]) -> None:
        now = time.monotonic()
        self._calls = {folder: call for folder, call in self._calls.items() if call.is_alive()}
        self._asked_at = {f: at for f, at in self._asked_at.items() if now - at < self._interval_s}
        for folder in set(self._spaces).difference(folders):
            del self._spaces[folder]
        due = [each for each in folders if each not in self._calls and each not in self._asked_at]
        due = due[: MAX_CALLS - len(self._calls)]
        for folder in due:
            self._asked_at[folder] = now
            call = threading.Thread(target=self._measure, args=(folder,), daemon=True)
            self._calls[folder] = call
            call.start()
        for folder in due:
            self._calls[folder].join(max(0, now + _STATVFS_TIMEOUT_S - time.monotonic()))

    def _measure(self, folder: Folder) -> None:
        self._spaces[folder] = _space(folder)


def _space(folder: Folder) -> Optional[_Space]:
    root = folder.root
    with suppress(OSError):
        path = folder.path if root else os.path.realpath(folder.path)
        # The folder for checkpoints may not have been made yet.
        while path != os.path.dirname(path) and not os.path.exists(root + path):
            path = os.path.dirname(path)
        sizes, device = os.statvfs(root + path), os.stat(root + path).st_dev
        while path != "/" and os.stat(root + os.path.dirname(path)).st_dev == device:
            path = "/" + os.path.dirname(path).lstrip("/")
        if sizes.f_blocks and not sizes.f_flag & os.ST_RDONLY:
            free, total = sizes.f_bavail * sizes.f_frsize, sizes.f_blocks * sizes.f_frsize
            return _Space(time.monotonic(), device, path, free, total)
    return None

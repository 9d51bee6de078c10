"""The memory limits of the ranks' cgroups, and their counts of kills for lack of memory."""

import os
import time
from typing import Dict, Iterable, List, NamedTuple, Optional, Tuple

from .frames import Message
from .procfs import read_text

_LINGER_S = 30.0  # a kill may be read only after the survey has dropped its victim


class _Files(NamedTuple):
    limit: str
    usage: str
    events: str
    caches: Tuple[str, str]  # in memory.stat


_V1 = _Files(
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    "memory.oom_control",
    ("total_active_file", "total_inactive_file"),
)
_V2 = _Files("memory.max", "memory.current", "memory.events", ("active_file", "inactive_file"))


class Cgroup(NamedTuple):
    folder: str
    mount: str  # nothing above it can be seen
    files: _Files

    def lineage(self) -> List["Cgroup"]:
        """The outermost first, and itself last."""
        if self.folder == self.mount:
            return [self]
        return [*self._replace(folder=os.path.dirname(self.folder)).lineage(), self]

    def limit(self) -> Optional[int]:
        return self._number(self.files.limit)

    def used(self) -> Optional[int]:
        usage, stat = self._number(self.files.usage), self._counters("memory.stat")
        if usage is None or not stat:
            return None
        return max(0, usage - sum(stat.get(name, 0) for name in self.files.caches))

    def kills(self) -> Optional[int]:
        return self._counters(self.files.events).get("oom_kill")

    def _number(self, name: str) -> Optional[int]:
        text = read_text(os.path.join(self.folder, name)).strip()
        return int(text) if text.isdecimal() else None

    def _counters(self, name: str) -> Dict[str, int]:
        lines = read_text(os.path.join(self.folder, name)).splitlines()
        pairs = (line.partition(" ") for line in lines)
        return {key: int(value) for key, _, value in pairs if value.isdecimal()}


class _Limit(NamedTuple):
    owner: Cgroup
    size: int


class CgroupMeter:
    def __init__(self, proc: str = "/proc") -> None:
        self._proc = proc
        self._mountinfo = read_text(proc + "/self/mountinfo")
        self._cgroups: Dict[int, Optional[Cgroup]] = {}  # by pid, as is the next
        self._seen_at: Dict[int, float] = {}
        self._limits: Dict[Cgroup, _Limit] = {}
        self._kills: Dict[Cgroup, Optional[int]] = {}

    def read(self, pids: Iterable[int], host_bytes: Optional[int]) -> Message:
        """These ranks' limits within `host_bytes`, and the kills since the last call."""
        members = self._members(pids)
        limits: Dict[Cgroup, _Limit] = {}
        counts: Dict[Cgroup, Optional[int]] = {}
        limited: Dict[_Limit, List[int]] = {}
        kills = []
        for cgroup, ranks in members.items():
            limit = _tightest_limit(cgroup, host_bytes)
            counts[cgroup] = cgroup.kills()
            counter = cgroup
            if counts[cgroup] is None and cgroup in self._limits:
                # It vanished with the job. In version 2 the limit's owner has counted too.
                limit = self._limits[cgroup]
                counter = limit.owner
            if limit:
                limits[cgroup] = limit
                limited.setdefault(limit, []).extend(ranks)
                counts[limit.owner] = counts.get(limit.owner) or limit.owner.kills()
            before, now = self._kills.get(counter), counts[counter]
            was_there = self._kills.get(cgroup) is not None
            if was_there and before is not None and now is not None and now > before:
                size = limit.size if limit else None
                kills.append({"count": now - before, "pids": ranks, "limit_bytes": size})
        self._limits, self._kills = limits, counts
        return {"memory_limits": _usages(limited), "oom_kills": kills}

    def _members(self, pids: Iterable[int]) -> Dict[Cgroup, List[int]]:
        now = time.monotonic()
        for pid in pids:
            self._seen_at[pid] = now
            if pid not in self._cgroups:
                listed = read_text("{}/{}/cgroup".format(self._proc, pid))
                self._cgroups[pid] = memory_cgroup(listed, self._mountinfo)
        members: Dict[Cgroup, List[int]] = {}
        for pid, cgroup in list(self._cgroups.items()):
            if now - self._seen_at[pid] > _LINGER_S:
                del self._cgroups[pid], self._seen_at[pid]
            elif cgroup:
                members.setdefault(cgroup, []).append(pid)
        return members


def memory_cgroup(listed: str, mountinfo: str) -> Optional[Cgroup]:
    """From a process's /proc/PID/cgroup. None if its folder is not mounted here."""
    paths = {}
    for line in listed.splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        for controller in controllers.split(","):
            paths[controller] = path
    is_v1 = "memory" in paths
    path = paths.get("memory" if is_v1 else "", "")
    if not path.startswith("/") or ".." in path.split("/"):
        return None
    for root, mount in _mounts(mountinfo, is_v1):
        if (path + "/").startswith(root.rstrip("/") + "/"):
            folder = os.path.normpath(os.path.join(mount, os.path.relpath(path, root)))
            return Cgroup(folder, mount, _V1 if is_v1 else _V2)
    return None


def _mounts(mountinfo: str, is_v1: bool) -> List[Tuple[str, str]]:
    """The cgroup at the top of each mount, and where it is mounted. The latest comes first."""
    found = []
    for line in reversed(mountinfo.splitlines()):
        place, _, kind = (part.split() for part in line.partition(" - "))
        if len(place) < 5 or len(kind) < 3:
            continue
        has_v1_memory = kind[0] == "cgroup" and "memory" in kind[2].split(",")
        if has_v1_memory if is_v1 else kind[0] == "cgroup2":
            found.append((place[3], os.path.normpath(place[4])))
    return found


def _tightest_limit(cgroup: Cgroup, host_bytes: Optional[int]) -> Optional[_Limit]:
    """Of equal ones the outermost, since it holds the most."""
    limits = []
    for each in cgroup.lineage():
        size = each.limit()
        # A container's /proc/meminfo may show its limit as the total.
        if size and host_bytes and size <= host_bytes:
            limits.append(_Limit(each, size))
    return min(limits, key=lambda limit: limit.size) if limits else None


def _usages(limited: Dict[_Limit, List[int]]) -> List[Message]:
    usages = []
    for limit, pids in limited.items():
        used = limit.owner.used()
        if used is not None:
            usages.append({"used_bytes": used, "limit_bytes": limit.size, "pids": pids})
    return usages

"""Tell which mount a path leads to, by steps that cannot themselves wait on a dead one."""

import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from typing import Callable, Dict, NamedTuple, Optional, Tuple

_FRESH_S = 10
_MAX_LINKS = 16
_THROUGH_PROCESS = re.compile(r"(/proc/\d+)/(root|cwd|fd/\d+)(/.*)?$")
_LOCAL = re.compile(r"ext\d|xfs|btrfs|zfs|f2fs|overlay|(dev)?tmpfs|rootfs|proc|sysfs|devpts")


class Mount(NamedTuple):
    device: str
    point: str
    is_local: bool


LinkReader = Callable[[Mount, str], str]  # raises OSError for what is no link
_UNKNOWN = Mount("", "/", True)


def mount_of(path: str, read_link: LinkReader) -> Mount:
    period = int(time.monotonic() / _FRESH_S)
    through = _THROUGH_PROCESS.match(path)
    if not through:
        return _resolve(os.path.abspath(path), read_link, period, _MAX_LINKS)[1]
    process, entry, rest = through.groups("")
    with suppress(OSError):
        start = os.readlink("{}/{}".format(process, entry))
        if start.startswith("/"):
            return _holder(start.rstrip("/") + rest, _table(process, period))
    return _UNKNOWN


@lru_cache(maxsize=8192)
def _resolve(path: str, read_link: LinkReader, period: int, links: int) -> Tuple[str, Mount]:
    folder, name = os.path.split(path)
    if name:
        folder = _resolve(folder, read_link, period, links)[0]
        path = os.path.join(folder, name)
    mount = _holder(path, _table("/proc/self", period))
    if links and path != mount.point:
        with suppress(OSError):
            target = os.path.normpath(os.path.join(folder, read_link(mount, path)))
            return _resolve(target, read_link, period, links - 1)
    return path, mount


def _holder(path: str, table: Dict[str, Mount]) -> Mount:
    while path not in table and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return table.get(path, _UNKNOWN)


@lru_cache(maxsize=64)
def _table(process: str, period: int) -> Dict[str, Mount]:
    with suppress(OSError), open(process + "/mountinfo", "rb") as file:
        return {mount.point: mount for mount in map(_parse, file) if mount}
    return {}


def _parse(line: bytes) -> Optional[Mount]:
    place, _, origin = (part.split() for part in line.partition(b" - "))
    if len(place) < 5 or not origin:
        return None
    point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code.group(1), 8)]), place[4])
    is_local = bool(_LOCAL.fullmatch(os.fsdecode(origin[0])))
    return Mount(place[2].decode(), os.fsdecode(point), is_local)

"""The names that rotation gives a log, and the way into one that it has compressed."""

import gzip
import os
import re
import zlib
from contextlib import suppress
from typing import BinaryIO, List, Optional

_ROTATED = re.compile(r"(.+?)([.-]\d[\d_-]*(\.gz)?|\.gz)")
_MAX_UNPACKED = 64 << 20  # gzip has no index, so to reach a byte costs all that precede it


def original_of(path: str) -> Optional[str]:
    """`train.log` for `train.log.1`, `train.log-20260101` or `train.log.2.gz`."""
    found = _ROTATED.fullmatch(path)
    return found.group(1) if found else None


def rotated_names(path: str, inode: int) -> List[str]:
    """Where the file that was at `path` may be now, the likeliest first."""
    moved: List[str] = []
    dated: List[str] = []
    with suppress(OSError), os.scandir(os.path.dirname(path) or ".") as entries:
        for entry in entries:
            if entry.inode() == inode:
                moved.append(entry.path)
            elif entry.name.startswith(os.path.basename(path) + "-") and original_of(entry.name):
                dated.append(entry.path)
    return [*moved, path + ".1", path + ".1.gz", path + ".gz", *sorted(dated)[-1:]]


def rotated_files(path: str) -> List[str]:
    """The files that rotation has left of this log, the newest first."""
    folder, name = os.path.split(path)
    found = []
    with suppress(OSError), os.scandir(folder or ".") as entries:
        for entry in entries:
            if entry.name.startswith(name) and original_of(entry.name) == name:
                with suppress(OSError):
                    found.append((entry.stat().st_mtime, entry.path))
    return [each for _, each in sorted(found, reverse=True)]


def gunzip_head(file: BinaryIO, size: int) -> bytes:
    """The first `size` bytes of a gzip file's content; nothing if that is too large or fails."""
    with suppress(OSError, EOFError, zlib.error):
        if size <= _MAX_UNPACKED:
            return gzip.GzipFile(fileobj=file).read(size)
    return b""

"""Read one file of side evidence within its bounds, on a host or on this machine."""

import errno
import os
from typing import NamedTuple, Optional

from .tail import describe_read_error, open_regular

MAX_FILE_BYTES = 16 << 20  # whatever a kind allows; a recording holds no more


class EvidenceFile(NamedTuple):
    data: bytes
    modified_at: float
    gap_at: Optional[int]  # where in `data` the middle of the file is left out


def describe_evidence_error(error: OSError) -> str:
    return str(error.strerror) if error.errno == errno.EFBIG else describe_read_error(error)


def read_evidence(
    path: str, max_bytes: int, head_bytes: Optional[int], owner: Optional[int] = None
) -> EvidenceFile:
    """The whole file, or else whole lines from both its ends. Raises OSError."""
    max_bytes = min(max_bytes, MAX_FILE_BYTES)
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        if owner not in (None, status.st_uid):  # swapped for a link since it was checked
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        if status.st_size <= max_bytes:
            return EvidenceFile(file.read(max_bytes), status.st_mtime, None)
        if head_bytes is None:
            limit = "{:g} MiB".format(max_bytes / (1 << 20))
            raise OSError(errno.EFBIG, "it is larger than {}, and is not read".format(limit))
        head = file.read(head_bytes)
        head = head[: head.rfind(b"\n") + 1]
        file.seek(status.st_size - (max_bytes - head_bytes))
        tail = file.read(max_bytes - head_bytes).partition(b"\n")[2]
        return EvidenceFile(head + tail, status.st_mtime, len(head))

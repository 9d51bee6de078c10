"""Find and read the side evidence that someone has gathered on this machine."""

import math
import os
import time
from collections.abc import Iterator, Sequence

from runwatch.collectors.probe.evidence_files import describe_evidence_error, read_evidence
from runwatch.collectors.probe.folders import FolderWalk, Limits
from runwatch.evidence.kind import EvidenceKind, all_kinds
from runwatch.model.readings import EvidenceReading

MAX_BYTES = 1 << 30  # from one folder at one look
_LIMITS = Limits(
    entries=50000, entries_per_folder=50000, seconds=math.inf, follows_links=True, depth=9
)


def kind_of(path: str) -> EvidenceKind | None:
    marked = (k for k in all_kinds().values() if k.gathered_path and k.gathered_path.search(path))
    return next(marked, None)


class GatheredEvidence:
    """Reads each file once, and again when it has changed."""

    def __init__(self) -> None:
        self.folders: set[str] = set()  # the named ones that hold any
        self._read: dict[str, tuple[int, float]] = {}  # each file's size and time

    def look(self, named: Sequence[str]) -> Iterator[EvidenceReading]:
        files = [path for path in named if os.path.isfile(path) and kind_of(path)]
        if files:
            yield from self._read_new(_common_folder(files), files)
        for folder in filter(os.path.isdir, named):
            yield from self._read_new(folder, list(FolderWalk(_LIMITS).files_under(folder)))

    def _read_new(self, folder: str, paths: Sequence[str]) -> Iterator[EvidenceReading]:
        bytes_left = MAX_BYTES
        for path in paths:
            if not (kind := kind_of(path)):
                continue
            self.folders.add(folder)
            if not self._has_changed(path):
                continue
            reading = _reading(kind, path, folder)
            bytes_left -= len(reading.data)
            yield reading
            if bytes_left < 0:
                error = "it holds over 1 GiB of evidence, of which only a part is read"
                yield EvidenceReading(None, time.time(), kind.name, folder, b"", error=error)
                return

    def _has_changed(self, path: str) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return False
        real_path, state = os.path.realpath(path), (status.st_size, status.st_mtime)
        before, self._read[real_path] = self._read.get(real_path), state
        return state != before


def _common_folder(files: Sequence[str]) -> str:
    try:
        return os.path.commonpath([os.path.dirname(path) for path in files]) or os.curdir
    except ValueError:  # some are relative and some absolute
        return os.curdir


def _reading(kind: EvidenceKind, path: str, folder: str) -> EvidenceReading:
    now = time.time()
    try:
        file = read_evidence(path, kind.max_bytes, kind.head_bytes)
    except OSError as error:
        why = describe_evidence_error(error)
        return EvidenceReading(None, now, kind.name, path, b"", error=why, folder=folder)
    return EvidenceReading(None, now, kind.name, path, **file._asdict(), folder=folder)

"""Fetch the ranks' side evidence, when asked, from the places that the client's kinds name."""

import os
import stat
import threading
import time
from contextlib import suppress
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Tuple

from .device_tools import ChildProcesses
from .evidence_answers import ToolAsker, ask_socket
from .evidence_files import describe_evidence_error, read_evidence
from .evidence_places import KnownRank, PatternSearch, RankMemory, patterns_for
from .frames import Message, Send

ANSWER_TIMEOUT_S = 20.0
MAX_BYTES_PER_KIND = 64 << 20  # at one request
_PART_BYTES = 1 << 20
_NEWEST_FILES = 3  # of one pattern, besides the oldest, in which a process says who it is
_CLOCK_SLACK_S = 2.0  # a file's time may be a file server's
_LAST_WRITE_S = 60.0  # after a rank was last seen; what is written later is another job's
_NOBODY = 65534  # owns what root writes to a share
_TOO_MUCH = "the host has over 64 MiB of such files, and the rest are not read"

# Gets a kind and the ranks asked about. Gives the pids of those whose places were all looked at.
Fetch = Callable[[Message, Sequence[KnownRank]], List[int]]


class EvidenceFetcher:
    """Each kind is fetched on a thread of its own, which is left behind if it is stuck."""

    def __init__(self, send: Send, kinds: Dict[str, Message], calls: ChildProcesses) -> None:
        self.memory = RankMemory()
        self._send = send
        self._kinds = kinds
        self._tools = ToolAsker(calls)
        self._busy = {name: threading.Lock() for name in kinds}
        self._sent: Dict[Tuple[int, int, str], Tuple[int, float]] = {}  # each file's size and time

    def fetch(self, request: Message) -> None:
        ranks = [self.memory.ranks[pid] for pid in request["pids"] if pid in self.memory.ranks]
        self._forget_files()
        deadline = time.monotonic() + ANSWER_TIMEOUT_S
        searched: Dict[str, List[int]] = {}
        devices = dict(zip(request["pids"], request.get("devices", ())))
        forms: Dict[str, Fetch] = {
            "files": self._fetch_files,
            "socket": self._ask_socket,
            "tool": lambda kind, asked: self._ask_tool(kind, asked, devices),
        }

        def fetch_kind(name: str) -> None:
            kind = self._kinds[name]
            if self._busy[name].acquire(timeout=ANSWER_TIMEOUT_S):
                try:
                    searched[name] = forms[kind["form"]](kind, ranks)
                finally:
                    self._busy[name].release()

        threads = [
            threading.Thread(target=fetch_kind, args=(name,), daemon=True)
            for name in request["kinds"]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        self._send({"kind": "evidence_search", "searched": dict(searched)}, b"")

    def send(
        self, kind: Message, pid: int, path: str, data: bytes = b"", **details: object
    ) -> None:
        """One file or answer. `details` may give its `age_s`, `gap_at` or `error`."""
        message = dict(details, kind="evidence", name=kind["name"], pid=pid, path=path)
        for start in range(0, len(data) or 1, _PART_BYTES):
            end = start + _PART_BYTES
            self._send(dict(message, more=end < len(data)), data[start:end])

    def _forget_files(self) -> None:
        """Those of ranks that are no longer remembered."""
        known = {(rank.pid, rank.started) for rank in self.memory.ranks.values()}
        for key in list(self._sent):  # a copy, as a late thread may still add to it
            if key[:2] not in known:
                self._sent.pop(key, None)

    def _ask_socket(self, kind: Message, ranks: Sequence[KnownRank]) -> List[int]:
        processes = self.memory.processes
        living = [processes[r.pid] for r in ranks if self.memory.is_alive(r) and r.pid in processes]
        answer = ask_socket(
            living, kind["requests"], kind["port"], kind["variable"], kind["max_bytes"]
        )
        if answer:
            self.send(kind, living[0].pid, answer.source, answer.data, error=answer.error)
        return []  # No answer says nothing of a rank.

    def _ask_tool(
        self, kind: Message, ranks: Sequence[KnownRank], devices: Dict[int, Optional[int]]
    ) -> List[int]:
        for device, pid in {devices.get(rank.pid): rank.pid for rank in ranks}.items():
            if device is not None:
                answer = self._tools.ask(kind["commands"], device)
                if answer:
                    self.send(kind, pid, answer.source, answer.data, error=answer.error)
                if not answer or answer.error:
                    break
        return []

    def _fetch_files(self, kind: Message, ranks: Sequence[KnownRank]) -> List[int]:
        search, searched, bytes_left = PatternSearch(), [], MAX_BYTES_PER_KIND
        for rank in ranks:
            root, patterns = self.memory.root_of(rank), patterns_for(rank, kind["choices"])
            if root is None or not patterns:
                continue
            with suppress(OSError):  # Nothing is then known of this rank, not even an absence.
                for pattern in patterns:
                    for path, status in _ends(list(_own(rank, root, search.paths(root, pattern)))):
                        if bytes_left > 0:
                            bytes_left -= self._send_file(kind, rank, root, path, status)
                        else:
                            self.send(kind, rank.pid, path, age_s=0, error=_TOO_MUCH)
                searched.append(rank.pid)
        return searched

    def _send_file(
        self, kind: Message, rank: KnownRank, root: str, path: str, status: os.stat_result
    ) -> int:
        """Returns how many bytes. A file that was sent as it is now is not sent again."""
        key, state = (rank.pid, rank.started, path), (status.st_size, status.st_mtime)
        if self._sent.get(key) == state:
            return 0
        age_s = time.time() - status.st_mtime
        try:
            file = read_evidence(root + path, kind["max_bytes"], kind["head_bytes"], status.st_uid)
        except OSError as error:
            self.send(kind, rank.pid, path, age_s=age_s, error=describe_evidence_error(error))
            return 0
        self.send(kind, rank.pid, path, file.data, age_s=age_s, gap_at=file.gap_at)
        self._sent[key] = state
        return len(file.data)


_Found = Tuple[str, os.stat_result]


def _own(rank: KnownRank, root: str, paths: Sequence[str]) -> Iterator[_Found]:
    """The files written in this rank's time. Raises OSError for one that may not be its own."""
    for path in paths:
        status = _status(root + path)
        if status is None or status.st_mtime < rank.started_at - _CLOCK_SLACK_S:
            continue
        if not stat.S_ISREG(status.st_mode) or not _may_have_written(rank, root + path, status):
            raise PermissionError
        if min(status.st_mtime, time.time()) <= rank.seen_at + _LAST_WRITE_S:
            yield path, status


def _status(path: str) -> Optional[os.stat_result]:
    """A link is not followed: in a container it would lead to the host's file of that name."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.lstat(path)
    return None


def _may_have_written(rank: KnownRank, path: str, status: os.stat_result) -> bool:
    """Some shares give all files one owner, so our own rank is doubted only in the like of /tmp."""
    if status.st_uid in (rank.uid, _NOBODY):
        return True
    return rank.uid == os.getuid() and not os.stat(os.path.dirname(path)).st_mode & stat.S_ISVTX


def _ends(files: List[_Found]) -> List[_Found]:
    files.sort(key=lambda file: file[1].st_mtime)
    return files[:1] + files[1:][-_NEWEST_FILES:]

"""Decide which host reads each log, so that a file that many hosts see is read once."""

import threading
from dataclasses import dataclass, field

from runwatch.model.readings import LogId


@dataclass(eq=False, slots=True)
class Log:
    id: LogId
    reader: str | None = None  # the host that sends it now
    mark: list[int] | None = None  # where the probe resumes; only its reader's thread writes it
    writers: set[str] = field(default_factory=set)  # hosts with a rank that calls it its own


class Ledger:
    """Shared by all hosts. It outlives their connections."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_identity: dict[str, Log] = {}
        self._by_path: dict[str, dict[str, Log]] = {}  # by host first
        self._identities: dict[tuple[str, str], str | None] = {}  # by host and path
        self._read_by: dict[str, list[Log]] = {}

    def enter(self, host: str, path: str, identity: str | None) -> Log:
        """The log that a host has at `path`. The first host to show a file gives it its name."""
        with self._lock:
            paths = self._by_path.setdefault(host, {})
            log, before = paths.get(path), self._identities.get((host, path))
            if log and identity == before:
                return log
            # Another file may get the old one's inode, and must not be taken for it.
            if before and self._by_identity.get(before) is log:
                self._by_identity.pop(before, None)
            # A path stays the same log through rotation, but a link may now lead elsewhere.
            if log is None or (identity and log.id.path != path):
                log = paths[path] = self.find(identity) or Log(LogId(host, path))
            self._identities[host, path] = identity
            if identity:
                self._by_identity.setdefault(identity, log)
            return log

    def find(self, identity: str | None) -> Log | None:
        return self._by_identity.get(identity or "")

    def paths_on(self, host: str) -> list[str]:
        with self._lock:
            return list(self._by_path.get(host, ()))

    def claim(self, log: Log, host: str) -> bool:
        """Make `host` the reader of a log that has none."""
        with self._lock:
            if log.reader is not None:
                return False
            log.reader = host
            self._read_by.setdefault(host, []).append(log)
            return True

    def release(self, host: str) -> None:
        """Let any host that sees them take over the logs that `host` was reading."""
        with self._lock:
            for log in self._read_by.pop(host, ()):
                log.reader = None

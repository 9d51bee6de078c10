"""Remember the logs of each host's latest jobs, to read them when the jobs are gone."""

import json
import math
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from runwatch.collectors.probe.frames import Message
from runwatch.collectors.probe.log_inventory import MAX_LOGS

_VERSION = 1
_KEEP_ENDED_S = 24 * 3600  # beside a later job
_MAX_ENDED_LOGS = MAX_LOGS // 2  # the rest of the probe's room is for jobs that run


class RememberedLogStore:
    """A file for each host, replaced whole. It is a convenience, so no failure is an error."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, host: str) -> dict[str, float | None]:
        """Each path, and when its job was found to have ended, if it was."""
        with suppress(OSError, ValueError, RecursionError):
            match json.loads(self._file(host).read_bytes()):
                case {"version": version, "logs": list(paths), **rest} if version == _VERSION:
                    valid = [path for path in paths if _is_path(path)][:MAX_LOGS]
                    return {path: _time_in(rest.get("ended"), path) for path in valid}
        return {}

    def save(self, host: str, logs: Mapping[str, float | None]) -> None:
        ended = {path: at for path, at in logs.items() if at is not None}
        text = json.dumps({"version": _VERSION, "logs": sorted(logs), "ended": ended}, indent=2)
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, draft = tempfile.mkstemp(dir=self._folder, suffix=".draft")
            try:
                with open(descriptor, "w", encoding="ascii") as file:
                    file.write(text + "\n")
                os.replace(draft, self._file(host))
            except OSError:
                os.unlink(draft)

    def _file(self, host: str) -> Path:
        return self._folder / f"{quote(os.fsencode(host), safe='@')}.json"


def _is_path(path: object) -> bool:
    with suppress(UnicodeError):
        return isinstance(path, str) and os.path.isabs(path) and b"\0" not in os.fsencode(path)
    return False


def _time_in(times: object, path: str) -> float | None:
    at = times.get(path) if isinstance(times, dict) else None
    return at if isinstance(at, float) and math.isfinite(at) else None


class RememberedLogs:
    """Keeps one host's entry in the store current.

    An ended job stays for a day from when its end was noticed, and then until a later job is known.
    """

    def __init__(self, host: str, store: RememberedLogStore | None) -> None:
        self._host = host
        self._store = store
        self._saved = store.load(host) if store else {}
        self._launches: dict[tuple[int, int], set[str]] = {}
        self._surveyed = False

    def paths_to_read(self, now: float, latest_only: bool = False) -> list[str]:
        """What to read when the host is first seen, beside the logs of its running jobs."""
        since = math.inf if latest_only else now - _KEEP_ENDED_S
        return [] if self._surveyed else sorted(_still_wanted(self._saved, since))

    def update(self, survey: Message, now: float) -> None:
        self._surveyed = True
        lasting = {file["path"] for file in survey["logs"] if file["lasting"]}
        running: dict[tuple[int, int], set[str]] = {}
        for rank in (rank for rank in survey["ranks"] if not rank.get("presumed")):
            launch = (rank["launcher_pid"], rank["launcher_started"])
            paths = running.setdefault(launch, self._launches.get(launch, set()))
            paths.update(lasting.intersection(rank["own_logs"] + rank["shared_logs"]))
        self._launches = running
        logs: dict[str, float | None] = {}
        for path in self._saved.keys() - survey["gone"]:
            logs[path] = self._saved[path] or float(now)
        for paths in running.values():
            logs.update(dict.fromkeys(paths))
        logs = _still_wanted(logs, now - _KEEP_ENDED_S)
        if self._store and logs != self._saved:
            self._saved = logs
            self._store.save(self._host, logs)


def _still_wanted(logs: Mapping[str, float | None], since: float) -> dict[str, float | None]:
    """The logs of the latest jobs, and of those that ended after `since` while there is room."""
    ended_at = {path: at or math.inf for path, at in logs.items()}
    last_end = max(ended_at.values(), default=0)
    latest = [path for path, at in ended_at.items() if at == last_end]
    recent = [path for path, at in ended_at.items() if since < at < last_end]
    recent.sort(key=lambda path: (-ended_at[path], path))
    return {path: logs[path] for path in (*latest, *recent[:_MAX_ENDED_LOGS])}

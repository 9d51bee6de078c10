"""Ask one host for its ranks' side evidence, and turn what it sends into readings."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import cache

from runwatch.collectors.probe.evidence_files import MAX_FILE_BYTES
from runwatch.collectors.probe.evidence_places import FIELD
from runwatch.collectors.probe.frames import BadFrame, Message
from runwatch.collectors.remote.connection import ProbeConnection, ProbeFrame
from runwatch.collectors.remote.validation import validated
from runwatch.evidence.kind import Files, Socket, all_kinds
from runwatch.model.readings import EvidenceReading, EvidenceRequest, EvidenceSearch, Reading


@cache
def evidence_settings() -> Message:
    """What the probe must know of each kind, and which of a rank's variables to keep for them."""
    kinds, variables = {}, {"HOME"}
    for name, kind in all_kinds().items():
        place = kind.place
        bounds = {"max_bytes": kind.max_bytes, "head_bytes": kind.head_bytes}
        kinds[name] = {"name": name, "form": type(place).__name__.lower(), **bounds} | asdict(place)
        if isinstance(place, Files):
            fields = FIELD.findall(" ".join(each for choice in place.choices for each in choice))
            variables.update(filter(str.isupper, fields))
        elif isinstance(place, Socket) and place.variable:
            variables.add(place.variable)
    return {"evidence_kinds": kinds, "evidence_variables": sorted(variables)}


class EvidenceRequests:
    """Emits one `EvidenceSearch` for each request that it takes, even if the connection is lost."""

    def __init__(self, host: str, emit: Callable[[Reading], None]) -> None:
        self._host = host
        self._emit = emit
        self._lock = threading.Lock()
        self._connection: ProbeConnection | None = None
        self._unanswered = 0
        self._parts: dict[str, bytes] = {}  # by kind, of which one file comes at a time

    def connect(self, connection: ProbeConnection) -> None:
        self._connection = connection

    def disconnect(self) -> None:
        with self._lock:
            lost, self._unanswered, self._connection, self._parts = self._unanswered, 0, None, {}
        for _ in range(lost):
            self._emit(EvidenceSearch(self._host, time.time(), {}))

    def request(self, request: EvidenceRequest) -> bool:
        with self._lock:
            if not (connection := self._connection):
                return False
            self._unanswered += 1
        connection.send({"kind": "evidence", **asdict(request)})
        return True

    def handle_part(self, frame: ProbeFrame) -> None:
        message = frame.message
        data = self._parts.pop(message["name"], b"") + frame.data
        if len(data) > MAX_FILE_BYTES or message["name"] not in all_kinds():
            raise BadFrame("it sends evidence that was not asked for")
        if message["more"]:
            self._parts[message["name"]] = data
            return
        age_s = message.get("age_s")
        reading = EvidenceReading(
            self._host,
            frame.at,
            message["name"],
            message["path"],
            data,
            message["pid"],
            modified_at=None if age_s is None else frame.at - age_s,
            gap_at=message.get("gap_at"),
            error=message.get("error"),
        )
        self._emit(validated(reading))

    def handle_search(self, frame: ProbeFrame) -> None:
        searched = {kind: tuple(pids) for kind, pids in frame.message["searched"].items()}
        search = validated(EvidenceSearch(self._host, frame.at, searched))
        with self._lock:
            self._unanswered = max(self._unanswered - 1, 0)
        self._emit(search)

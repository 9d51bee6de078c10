"""Ask one host for a part of a log or for its ranks' stacks. Each request gets one answer."""

import math
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runwatch.collectors.probe.frames import Message
from runwatch.collectors.probe.stacks import DUMP_TIMEOUT_S, MAX_CONCURRENT_DUMPS, SAMPLING_GRACE_S
from runwatch.collectors.remote.connection import ProbeConnection, ProbeFrame
from runwatch.collectors.remote.validation import validated
from runwatch.model.problem import Problem
from runwatch.model.readings import Reading, StackReading
from runwatch.model.stacks import Frame, SampledStack, Samples, Stack
from runwatch.model.text import sanitize

_RANGE_TIMEOUT_S = 15.0
_RANGE_LOST = "the connection to the host is lost"
_RANGE_LATE = "the host did not send them in time"

_SLACK_S = 5.0
_STACKS_LOST = "the connection to the host is lost; ask again when it is back"
_STACKS_LATE = "the host sent no stack in time; check its load and its mounts, and ask again"


class RangeRequests:
    """Fetches byte ranges of one host's logs for the pager. `request` blocks until the answer."""

    def __init__(self) -> None:
        self._connection: ProbeConnection | None = None
        self._open: dict[
            int, queue.SimpleQueue[bytes | str]
        ] = {}  # for data, or the reason why not

    def connect(self, connection: ProbeConnection) -> None:
        self._connection = connection

    def disconnect(self) -> None:
        self._connection = None
        for answers in list(self._open.values()):
            answers.put(_RANGE_LOST)

    def handle(self, frame: ProbeFrame) -> None:
        if answers := self._open.get(frame.message["id"]):
            problem = frame.message["problem"]
            answers.put(sanitize(validated(problem, str)) if problem else frame.data)

    def request(self, log: int, offset: int, size: int, rotated: int) -> bytes:
        """`log` is the id of the request to follow it. Raises Problem."""
        connection = self._connection
        if connection is None:
            raise Problem(_RANGE_LOST)
        number = connection.new_id()
        answers = self._open[number] = queue.SimpleQueue()
        connection.send(
            {
                "kind": "range",
                "id": number,
                "log": log,
                "offset": offset,
                "size": size,
                "rotated": rotated,
            }
        )
        try:
            answer = (
                answers.get(timeout=_RANGE_TIMEOUT_S)
                if self._connection is connection
                else _RANGE_LOST
            )
        except queue.Empty:
            answer = _RANGE_LATE
        finally:
            self._open.pop(number, None)
        if isinstance(answer, str):
            raise Problem(answer)
        return answer


@dataclass(slots=True)
class _PendingStacks:
    pids: Sequence[int]
    stacks: dict[int, Stack] = field(default_factory=dict)
    error: str = _STACKS_LATE  # for the ranks that have no answer
    closed: threading.Event = field(default_factory=threading.Event)


class StackRequests:
    """Asks one host for its ranks' stacks, and emits one `StackReading` for each request."""

    def __init__(self, host: str, emit: Callable[[Reading], None]) -> None:
        self._host = host
        self._emit = emit
        self._lock = threading.Lock()
        self._connection: ProbeConnection | None = None
        self._open: dict[int, _PendingStacks] = {}

    def connect(self, connection: ProbeConnection) -> None:
        self._connection = connection

    def disconnect(self) -> None:
        with self._lock:
            self._connection = None
            for pending in self._open.values():
                pending.error = _STACKS_LOST
                pending.closed.set()
            self._open = {}

    def request(self, pids: Sequence[int], seconds: int) -> None:
        threading.Thread(
            target=self._request, args=(pids, seconds), name="stacks", daemon=True
        ).start()

    def handle(self, message: Message) -> None:
        if pending := self._open.get(message["id"]):
            frames = tuple(Frame(*frame) for frame in message["frames"])
            stack = validated(Stack(message["pid"], frames, message["error"], _samples(message)))
            pending.stacks[stack.pid] = stack
            if len(pending.stacks) == len(pending.pids):
                del self._open[message["id"]]
                pending.closed.set()

    def _request(self, pids: Sequence[int], seconds: int) -> None:
        pending, asked_at = _PendingStacks(pids), time.time()
        with self._lock:
            if connection := self._connection:
                number = connection.new_id()
                self._open[number] = pending
        if connection:
            connection.send({"kind": "stacks", "id": number, "pids": pids, "seconds": seconds})
            dumps_s = math.ceil(len(pids) / MAX_CONCURRENT_DUMPS) * DUMP_TIMEOUT_S
            sampling_s = seconds + SAMPLING_GRACE_S + DUMP_TIMEOUT_S
            pending.closed.wait((sampling_s if seconds else dumps_s) + _SLACK_S)
        else:
            pending.error = _STACKS_LOST
        stacks = (pending.stacks.get(pid) or Stack(pid, error=pending.error) for pid in pids)
        self._emit(StackReading(self._host, time.time(), tuple(stacks), seconds, asked_at))


def _samples(message: Message) -> Samples | None:
    if not (samples := message.get("samples")):
        return None
    return Samples(
        tuple(Frame(*frame) for frame in samples["frames"]),
        tuple(SampledStack(count, tuple(positions)) for count, positions in samples["stacks"]),
    )

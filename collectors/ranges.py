"""Ask one host for a part of a log that it follows, and wait for the answer."""

import queue

from runwatch.collectors.conformity import checked
from runwatch.collectors.link import Frame, Link
from runwatch.model.problem import Problem
from runwatch.model.text import plain

_PATIENCE_S = 15.0
_LOST = "the connection to the host is lost"
_LATE = "the host did not send them in time"


class RangeAsker:
    def __init__(self) -> None:
        self._link: Link | None = None
        self._open: dict[int, queue.SimpleQueue[bytes | str]] = {}  # for data, or an excuse

    def connect(self, link: Link) -> None:
        self._link = link

    def disconnect(self) -> None:
        self._link = None
        for answers in list(self._open.values()):
            answers.put(_LOST)

    def hear(self, frame: Frame) -> None:
        if answers := self._open.get(frame.message["id"]):
            problem = frame.message["problem"]
            answers.put(plain(checked(problem, str)) if problem else frame.data)

    def ask(self, log: int, offset: int, size: int) -> bytes:
        """`log` is the id of the request to follow it. Raises Problem."""
        link = self._link
        if link is None:
            raise Problem(_LOST)
        number = link.new_id()
        answers = self._open[number] = queue.SimpleQueue()
        link.send({"kind": "range", "id": number, "log": log, "offset": offset, "size": size})
        try:
            answer = answers.get(timeout=_PATIENCE_S) if self._link is link else _LOST
        except queue.Empty:
            answer = _LATE
        finally:
            self._open.pop(number, None)
        if isinstance(answer, str):
            raise Problem(answer)
        return answer

"""Put each rank's traceback back together from output that ranks share."""

import re
from dataclasses import dataclass

from runwatch.model.records import Error, Line, Signature, Speaker

OPENING = "Traceback (most recent call last)"
_PATIENCE_LINES = 20_000  # hundreds of ranks can interleave their tracebacks
_EXCEPTION = re.compile(
    r"(?:[A-Za-z_]\w{0,80}\.){0,12}"
    r"(?:\w{0,80}(?:Error|Exception|Interrupt|Exit|Iteration)\w{0,40}(?::|\s*$)"
    r"|(?<=\.)[A-Z][a-z]\w{0,80}(?:: |\s*$))"
)
_FRAME = re.compile(r'\s*File "([^"]+)", line \d+')
_LIBRARY = re.compile(r"-packages/|/lib/python\d|^<")


@dataclass(slots=True)
class _Open:
    began: int
    frame: Line | None = None


class Tracebacks:
    def __init__(self) -> None:
        self._open: dict[Speaker, _Open] = {}

    def __bool__(self) -> bool:
        """Whether a traceback waits for more lines."""
        return bool(self._open)

    def read(self, line: Line, signature: Signature | None) -> Error | None:
        if OPENING in line.text:
            self._open[line.speaker] = _Open(line.number)
            return None
        self._forget_unfinished(line.number)
        traceback = self._open.get(line.speaker)
        if traceback is None:
            return Error(line, signature) if signature else None
        if _EXCEPTION.match(line.text):
            del self._open[line.speaker]
            return Error(line, signature, traceback.frame)
        if frame := _FRAME.match(line.text):
            in_library = _LIBRARY.search(frame[1])
            if not (in_library and traceback.frame):
                traceback.frame = line
        return None

    def _forget_unfinished(self, line_number: int) -> None:
        for speaker, traceback in list(self._open.items())[:1]:
            if line_number - traceback.began > _PATIENCE_LINES:
                del self._open[speaker]

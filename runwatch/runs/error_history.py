"""The errors of one log, without repeats, and which of them training went on after."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from runwatch.model.records import Error, Line, Writer

_MAX_ERRORS = 50_000
_NUMBERS = re.compile(r"0x[\da-f]+|\d+")

_Key = tuple[Writer, str, tuple[tuple[str, str], ...], bool]


@dataclass(slots=True)
class LoggedError:
    """An error, which its writer may have repeated."""

    error: Error
    after_line: int  # lines beyond this one came later; 0 once the file has been replaced
    written_at: float = 0.0
    bar_moves: int = 0  # how often the log's progress bar had moved by then
    count: int = 1
    relaunched: bool = False
    first_line: int | None = None  # `after_line` of the first, if it was repeated


def without_numbers(error: Error) -> str:
    text = error.line.text[:200] + (error.reason[0].text[:200] if error.reason else "")
    if text.isascii() and "0x" not in text:  # the same, many times faster
        return text.encode().translate(None, b"0123456789").decode()
    return _NUMBERS.sub("", text)


class ErrorHistory:
    """One log's errors, each with a count of its repeats.

    An error is `open` until training goes on after it or the job is relaunched; then it moves to
    `survived`.
    """

    def __init__(self) -> None:
        self.open: dict[_Key, LoggedError] = {}  # in the log's order
        self.survived: dict[_Key, LoggedError] = {}
        self.writers: set[Writer] = set()
        self.changes = 0
        self._latest: dict[Writer, tuple[Line, _Key]] = {}

    def __iter__(self) -> Iterator[LoggedError]:
        yield from self.survived.values()
        yield from self.open.values()

    def copy(self) -> "ErrorHistory":
        twin = ErrorHistory()
        twin.open = {key: replace(logged) for key, logged in self.open.items()}
        twin.survived = {key: replace(logged) for key, logged in self.survived.items()}
        twin.writers, twin.changes = set(self.writers), self.changes
        return twin

    def add(self, logged: LoggedError) -> None:
        error, writer = logged.error, logged.error.line.writer
        self.changes += 1
        self.writers.add(writer)
        line, key = self._latest.get(writer, (None, None))
        if key in self.open and error.replaces is not None and error.replaces == line:
            self.open[key].count -= 1
            if not self.open[key].count:
                del self.open[key]
        key = (writer, without_numbers(error), tuple(error.facts.items()), error.handled)
        if earlier := self.open.pop(key, None):
            logged.count += earlier.count
            first = earlier.first_line
            logged.first_line = earlier.after_line if first is None else first
        self.open[key] = logged
        self._latest[writer] = (error.line, key)
        _trim(self.open)

    def mark_survived(self, went_on: Callable[[LoggedError], bool]) -> None:
        """Close the oldest errors, as far as training went on after them."""
        closed = []
        for key, logged in self.open.items():
            if not went_on(logged):
                break
            closed.append(key)
        for key in closed:
            self._close(key)

    def relaunch(self, node: Writer | None = None) -> None:
        """Close all errors, or those that came from one launcher's node."""
        for key, logged in list(self.open.items()):
            if node is None or (key[0].host, key[0].task) == (node.host, node.task):
                logged.relaunched = True
                self._close(key)

    def begin_new_file(self) -> None:
        for logged in self.open.values():
            logged.after_line, logged.first_line = 0, None

    def _close(self, key: _Key) -> None:
        self.changes += 1
        logged = self.open.pop(key)
        if earlier := self.survived.pop(key, None):
            logged.count += earlier.count
        self.survived[key] = logged
        _trim(self.survived)


def _trim(errors: dict[_Key, LoggedError]) -> None:
    """Make room for many at once: the oldest go, and causes last."""
    if len(errors) > _MAX_ERRORS:
        for key in sorted(errors, key=lambda k: errors[k].error.is_cause)[: _MAX_ERRORS // 4]:
            del errors[key]

"""Find the reason for an error on the later lines of its message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from runwatch.logs.signatures import ErrorRule
from runwatch.logs.toml_table import TomlTable
from runwatch.model.records import Error, Line, Signature, Writer

_MESSAGE_MAX_LINES = 500  # of the log, in which other writers' lines come between
_SEARCHED_CHARACTERS = 1000
_HAS_WORDS = re.compile(r"[^\W\d_]{2}")
_NEXT_TRACEBACK = re.compile(
    r"(?<!C\+\+ )Traceback \(most recent call last\)|^During handling|^The above exc"
)


@dataclass(frozen=True, slots=True, eq=False)
class ReasonRule:
    """Where one kind of message gives its reason. `reasons.toml` explains the fields."""

    error: re.Pattern[str] | None
    below: re.Pattern[str] | None
    match: re.Pattern[str] | None
    unless: re.Pattern[str] | None
    within: int
    lines: int
    examples: tuple[str, ...]

    def applies_to(self, error: Error) -> bool:
        if self.error is None:
            return error.raised or _is_wrapper(error.signature)
        return self.error.search(error.line.text) is not None

    def accepts(self, text: str) -> bool:
        if self.unless and self.unless.search(text):
            return False
        return self.match is None or self.match.search(text) is not None


@cache
def reason_rules() -> tuple[ReasonRule, ...]:
    file = TomlTable.read(Path(__file__).with_name("reasons.toml"))
    return tuple(map(_reason_rule, file.sections("reason")))


def _reason_rule(table: TomlTable) -> ReasonRule:
    def pattern(key: str) -> re.Pattern[str] | None:
        source = table.get(key, str)
        return table.pattern(key, source) if source else None

    table.allow("error", "below", "match", "unless", "within", "lines", "example")
    return ReasonRule(
        *(pattern("error"), pattern("below"), pattern("match"), pattern("unless")),
        within=table.need("within", int),
        lines=table.get("lines", int) or 1,
        examples=table.texts("example"),
    )


class _Message(NamedTuple):
    """An error whose writer may still be printing it."""

    error: Error
    rules: tuple[ReasonRule, ...]  # the best first
    previous: str  # its last line that had words
    length: int = 0  # in lines that had words
    found_by: ReasonRule | None = None
    explained: bool = False  # by a known reason


class ReasonFinder:
    """Follows each writer's last error, and reports it again when a line gives its reason."""

    def __init__(self) -> None:
        self._messages: dict[Writer, _Message] = {}  # the oldest first

    def __bool__(self) -> bool:
        """Whether a message may go on."""
        return bool(self._messages)

    def __copy__(self) -> "ReasonFinder":
        clone = ReasonFinder()
        clone._messages = dict(self._messages)
        return clone

    def forget_old(self, line_number: int) -> None:
        while self._messages:
            writer, message = next(iter(self._messages.items()))
            if 0 <= line_number - message.error.line.number <= _MESSAGE_MAX_LINES:
                return
            del self._messages[writer]

    def read(self, line: Line, rules: Sequence[ErrorRule], error: Error | None) -> Error | None:
        """What to report for the line, which by itself gave `error`."""
        self.forget_old(line.number)
        text = line.text[:_SEARCHED_CHARACTERS]
        message = self._messages.get(line.writer)
        if message and error and error.line is message.error.line:  # told again, with more facts
            self._messages[line.writer] = message._replace(error=error)
            return error
        if message and not _ends_message(text, error):
            if not _HAS_WORDS.search(text):
                return error
            if explained := self._continue(message, line, text, rules, error):
                return explained
            if error is None:
                return None
        self._messages.pop(line.writer, None)
        if error and error.line is line and not _is_carrier(error.signature):
            applicable = tuple(rule for rule in reason_rules() if rule.applies_to(error))
            if applicable:
                self._messages[line.writer] = _Message(error, applicable, text)
        return error

    def _continue(
        self,
        message: _Message,
        line: Line,
        text: str,
        rules: Sequence[ErrorRule],
        own: Error | None,
    ) -> Error | None:
        """The message's error, if this line adds to it."""
        before = message.error
        known = next((rule for rule in rules if rule.matches(text)), None)
        if known and known.signature.role == "footer":
            facts = {**known.facts(text), **before.facts}
            message = message._replace(error=replace(before, facts=facts))
        elif not (message.explained or (known and known.signature.role == "benign")):
            message = _with_reason(message, line, text, own)
        length = message.length + 1
        if any(length < rule.within for rule in message.rules):
            self._messages[line.writer] = message._replace(previous=text, length=length)
        else:
            del self._messages[line.writer]
        return None if message.error is before else replace(message.error, replaces=before.line)


def _ends_message(text: str, error: Error | None) -> bool:
    if error is None:
        return _NEXT_TRACEBACK.search(text) is not None
    signature = error.signature
    return error.raised or signature is None or signature.final or signature.role == "launch"


def _with_reason(message: _Message, line: Line, text: str, own: Error | None) -> _Message:
    """A known reason beats an unknown one; else the better rule's does, and then the first."""
    error, found_by = message.error, message.found_by
    if found_by and len(error.reason) < found_by.lines and own is None:
        return message._replace(error=replace(error, reason=(*error.reason, line)))
    rule = next((rule for rule in message.rules if _gives_reason(rule, message, text)), None)
    if rule is None:
        return message
    if own and not _is_wrapper(own.signature):
        if error.signature and not _is_wrapper(error.signature):
            return message  # two known errors, between which their kinds decide
        facts = {**own.facts, **error.facts}
        error = replace(error, signature=own.signature, facts=facts, reason=(line,))
        return message._replace(error=error, explained=True)
    if found_by and message.rules.index(found_by) <= message.rules.index(rule):
        return message
    return message._replace(error=replace(error, reason=(line,)), found_by=rule)


def _gives_reason(rule: ReasonRule, message: _Message, text: str) -> bool:
    introduced = rule.below is None or rule.below.search(message.previous) is not None
    return introduced and message.length < rule.within and rule.accepts(text)


def _is_wrapper(signature: Signature | None) -> bool:
    return signature is not None and signature.role == "wrapper"


def _is_carrier(signature: Signature | None) -> bool:
    return signature is not None and signature.carrier

"""Ranks that share a pipe tear each other's lines. A whole copy of an error speaks for the torn."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runwatch.model.records import Error
from runwatch.runs.error_history import LoggedError

_NAME = re.compile(r"\s*(?:\w{1,80}\.){0,12}?\w{0,80}?(?:Error|Exception)")
# Python writes an exception's name, its colon and its message apart.
_TEAR = re.compile(r':\s+:|Traceback \(most recent call last\)|  File "')


def mend_torn_copies(logged_errors: Sequence[LoggedError]) -> list[LoggedError]:
    """The errors of one log, in which torn exceptions have the words of a whole one."""
    copies: defaultdict[str, list[Error]] = defaultdict(list)
    for logged in logged_errors:
        if name := _name(logged.error):
            copies[name].append(logged.error)
    whole = {name: _whole_copy(name, errors) for name, errors in copies.items() if len(errors) > 1}
    mended = []
    for logged in logged_errors:
        name = _name(logged.error)
        copy = whole.get(name)
        if copy and _is_torn_copy(name, logged.error, copy):
            logged = replace(logged, error=_in_words_of(logged.error, copy))
        mended.append(logged)
    return mended


def _name(error: Error) -> str:
    found = _NAME.match(error.line.text) if error.raised else None
    return found[0] if found else ""


def _whole_copy(name: str, errors: Sequence[Error]) -> Error | None:
    return next((error for error in errors if not _shows_tear(name, error)), None)


def _shows_tear(name: str, error: Error) -> bool:
    rest = error.line.text[len(name) :]
    is_bare = not rest.strip(": ") and not error.reason
    return is_bare or name.strip() in rest or _TEAR.search(rest) is not None


def _is_torn_copy(name: str, error: Error, whole: Error) -> bool:
    """It must come from the same place, and say nothing that the whole one does not."""
    if error is whole or error.caught != whole.caught or not _shows_tear(name, error):
        return False
    if error.frame and whole.frame and error.frame.text != whole.frame.text:
        return False
    message = whole.line.text[len(name) :].strip(": ")
    rest = _TEAR.split(error.line.text.replace(name.strip(), "").replace(message, "").lstrip(": "))
    return not rest[0].strip(": ")


def _in_words_of(error: Error, whole: Error) -> Error:
    """Its raw line stays as the log has it."""
    line = replace(error.line, text=whole.line.text)
    return replace(error, line=line, signature=whole.signature, reason=whole.reason)

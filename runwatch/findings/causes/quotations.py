"""Choose the words of an error that a finding quotes."""

import re

from runwatch.model.records import Error, Line
from runwatch.model.text import excerpt, sanitize

_SUMMARY_CHARACTERS = 200
_LEAD_IN_CHARACTERS = 140  # of a first line that a reason follows
_EVIDENCE_CHARACTERS = 600
_PREAMBLE = re.compile(
    r"^(?:\[[EWF]\d{0,4} [^\]]*\] |[EWF]\d{4} [\d:.]+ \d+ \S+\] |\[PG [^\]]*\] +|.*? NCCL WARN "
    r"|RuntimeError: \S+:\d+ (?=\w+ function error))+"
)
_CANN_STAMPS = re.compile(
    r"\[PID: ?\d+\] ?|\d{4}-\d\d-\d\d-[\d:]{8}\.\d{3}\.\d{3} +(?:\(E\w\d{4}\): +)?"
    r"|\[FUNC:\w+\]\[FILE:[\w.]+\]\[LINE:\d+\]"
)
_SPACES = re.compile(r"\s{2,}")


def quote_error(error: Error) -> str:
    """Its first line and its reason, or the reason alone where the first line only wraps it."""
    needles = _needles(error)
    first = _plain(error.line)
    if not error.reason:
        return excerpt(first, needles, _SUMMARY_CHARACTERS)
    reason = excerpt(": ".join(map(_plain, error.reason)), needles, _SUMMARY_CHARACTERS)
    if signature := error.signature:
        known_by_reason = not any(needle in first for needle in needles)
        if signature.role == "wrapper" or known_by_reason:
            return reason
    lead_in = excerpt(first, needles, _LEAD_IN_CHARACTERS)
    return (
        f"{lead_in} {reason}" if lead_in.endswith((":", ".", "!", "…")) else f"{lead_in}: {reason}"
    )


def quote_line(line: Line, error: Error) -> str:
    """One of the error's lines as the log has it, prefix included."""
    return excerpt(sanitize(line.raw).strip(), _needles(error), _EVIDENCE_CHARACTERS)


def _plain(line: Line) -> str:
    text = _CANN_STAMPS.sub(" ", _PREAMBLE.sub("", line.text))
    return _SPACES.sub(" ", sanitize(text)).strip()


def _needles(error: Error) -> tuple[str, ...]:
    return error.signature.needles if error.signature else ()

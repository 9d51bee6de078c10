"""Which exception of a chain counts."""

from dataclasses import replace
from enum import Enum, auto

from runwatch.logs.call_stack import CallStack
from runwatch.model.records import Error


class Link(Enum):
    """How an exception is tied to the one printed before it."""

    CARRIED = auto()  # the first only brought it from another process
    CAUSE = auto()  # "The above exception was the direct cause"
    CONTEXT = auto()  # "During handling of the above exception"


def counting_error(first: Error, later: Error, link: Link, stack: CallStack) -> Error:
    """Whichever counts, the later one tells whether the chain was caught."""
    known, signature = first.signature, later.signature
    later = replace(later, facts={**first.facts, **later.facts})
    if known and known.carrier and known.role == "cause":
        if signature is None or signature.role != "cause":
            return replace(later, signature=replace(known, carrier=False))
        if signature.kind == "exception":
            return replace(later, signature=replace(signature, kind=known.kind))
    if known and (known.carrier or (known.role == "wrapper" and signature)):
        return later
    if link is Link.CONTEXT and (
        stack.cleaning_up or later.line.text.startswith("UnboundLocalError")
    ):
        # Closing a file can name the fault that a library's failed write left vague.
        later_counts = stack.fails_in_same_library and _says_more(first, later)
    else:
        later_counts = _says_more(first, later) or (link is Link.CONTEXT and _is_new(first, later))
    return later if later_counts else replace(first, handled=later.handled)


def _says_more(first: Error, later: Error) -> bool:
    known, signature = first.signature, later.signature
    if signature is None or signature.role != "cause":
        return False
    return known is None or (known.role == "weak" and known.kind == signature.kind)


def _is_new(first: Error, later: Error) -> bool:
    """Whether the handler failed in its own right. What follows a known fault is its aftermath."""
    known, signature = first.signature, later.signature
    if signature and signature.interrupts:
        return not (known and known.interrupts)
    return known is None and (signature is None or signature.role in ("cause", "weak"))

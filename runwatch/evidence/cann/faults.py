"""A process's own first error, named by the signatures that name errors in training logs."""

from collections.abc import Sequence

from runwatch.evidence.cann.lines import PlogLine
from runwatch.evidence.report import Fault
from runwatch.logs.catalog import built_in_catalog
from runwatch.model.records import Signature

# Twice HCCL's usual timeout: a process that logs later than this after an error has outlived it.
_OUTLIVED_S = 3700
_RECOVERED = ("HcclCommResume:success", "error log can be ignored")
_OF_THE_MACHINE = ("hardware", "network")
_OF_MEMORY = ("oom", "host_oom")  # allocators free their cache and try again
_FATAL_MODULES = ("HCCL", "RUNTIME")


def standing_errors(lines: Sequence[PlogLine], ended_at: float | None) -> list[PlogLine]:
    """Without those from which the process recovered."""
    errors: list[PlogLine] = []
    for line in lines:
        if not any(words in line.text for words in _RECOVERED):
            if line.is_error:
                errors.append(line)
        elif "Process group work" in line.text:  # it takes back only the watchdog's complaint
            errors = [each for each in errors if "dispatch timeout" not in each.text]
        else:
            errors.clear()
    return [line for line in errors if (ended_at or line.at) - line.at < _OUTLIVED_S]


def first_fault(errors: Sequence[PlogLine], *, waited: bool, clock_offset_s: float) -> Fault | None:
    """`errors` are those before its first wait, since later ones follow from giving up."""
    known = []
    for line in errors:
        signature = _signature(line)
        if signature is None:
            continue
        if signature.role == "cause" or signature.kind in _OF_THE_MACHINE:
            known.append(_known_fault(line, signature, clock_offset_s))
        elif signature.role == "weak":  # a timeout
            waited = True
    if fatal := next((fault for fault in known if not fault.survivable), None):
        return fatal
    if waited or not errors:
        return None
    if known:
        return known[0]
    first = errors[0]
    title = f"logged an error in CANN's {first.module}"
    advice = "Read its plog from this line on."
    at = first.at + clock_offset_s
    return Fault("exception", title, first.evidence, advice, at, survivable=True)


def _known_fault(line: PlogLine, signature: Signature, clock_offset_s: float) -> Fault:
    fatal = signature.kind in _OF_THE_MACHINE or (
        line.module in _FATAL_MODULES and signature.kind not in _OF_MEMORY
    )
    at = line.at + clock_offset_s
    advice = _plain_advice(signature)
    return Fault(signature.kind, signature.title, line.evidence, advice, at, survivable=not fatal)


def _signature(line: PlogLine) -> Signature | None:
    catalog = built_in_catalog()
    needles = frozenset(needle for needle, _, _ in catalog.find_needles(line.text.encode()))
    rules = catalog.candidates(needles).errors if needles else ()
    return next((rule.signature for rule in rules if rule.matches(line.text)), None)


def _plain_advice(signature: Signature) -> str:
    """The sentences that hold whatever the run is like."""
    if isinstance(signature.advice, str):
        return signature.advice
    return " ".join(sentence.text for sentence in signature.advice if not sentence.facts)

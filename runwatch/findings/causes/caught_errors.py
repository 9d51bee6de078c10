"""Which of a run's last errors were caught, so that it did not die of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from runwatch.findings.causes.error_ranks import LocatedError
from runwatch.model.records import Writer
from runwatch.runs.error_history import without_numbers
from runwatch.runs.log import Log

_MANY_TIMES = 3


def find_caught(errors: Sequence[LocatedError]) -> set[LocatedError]:
    """Those that say so, those often survived, and those logged before something else ended it."""
    caught = {located for located in errors if located.error.caught}
    caught.update(often_survived(errors))
    by_log: defaultdict[Log, list[LocatedError]] = defaultdict(list)
    stopped = {(located.node, located.error.number("stopped")) for located in errors}
    for located in errors:
        pid = located.error.number("pid")
        was_stopped = located.signature.exit and pid and (located.node, pid) in stopped
        if located not in caught and not was_stopped:
            by_log[located.log].append(located)
    failed_logs = {log for log, own in by_log.items() if any(map(_is_fatal_fault, own))}
    for log, own in by_log.items():
        if len(failed_logs) > (log in failed_logs):
            caught.update(filter(was_logged, own))
        else:
            caught.update(_logged_before_the_end(own), _logged_on_the_way_out(own))
    return caught


def often_survived(errors: Sequence[LocatedError]) -> Iterator[LocatedError]:
    """Those that training has gone on after many times, when they were printed the same way."""
    counts: Counter[tuple[str, bool]] = Counter()
    for log in {located.log for located in errors}:
        for logged in log.errors.survived.values():
            if not logged.relaunched:
                counts[without_numbers(logged.error), logged.error.handled] += logged.count
    for located in errors:
        is_fatal = located.uncaught or located.signature.final
        times = counts[without_numbers(located.error), located.error.handled]
        times += located.log.repeats_survived(located.logged)
        if times >= _MANY_TIMES and not is_fatal:
            yield located


def was_logged(located: LocatedError) -> bool:
    """A handler printed it, and may then have gone on or exited."""
    return located.error.handled and not located.uncaught and not located.signature.final


def _is_unhandled(located: LocatedError) -> bool:
    return located.error.raised and not was_logged(located)


def _is_fatal_fault(located: LocatedError) -> bool:
    signature = located.signature
    return signature.role == "cause" and (signature.exit or _is_unhandled(located))


def _logged_before_the_end(errors: Sequence[LocatedError]) -> Iterator[LocatedError]:
    """Of one log's errors, the logged ones that a signal or an uncaught error followed.

    An exit code that comes first shows that the handler gave up instead.
    """
    has_exit_code = any(f.signature.exit and f.signature.role == "symptom" for f in errors)
    ending: LocatedError | None = None
    for located in reversed(errors):
        signature = located.signature
        if was_logged(located):
            if ending and _may_be_one_process(located, ending):
                yield located
        elif signature.role in ("symptom", "wrapper"):
            ending = None if signature.exit else ending
        elif signature.interrupts:
            ending = ending if has_exit_code else located
        elif signature.final or (_is_unhandled(located) and not signature.anonymous):
            ending = located


def _logged_on_the_way_out(errors: Sequence[LocatedError]) -> Iterator[LocatedError]:
    """Those that an exit handler logged after its process's uncaught error."""
    dying: set[Writer] = set()
    for located in errors:
        if located.signature.anonymous:  # the launcher's report may quote the fatal error
            dying.clear()
        elif _is_fatal_fault(located):
            dying.add(located.line.writer)
        elif was_logged(located) and located.line.writer in dying:
            yield located


def _may_be_one_process(logged: LocatedError, ending: LocatedError) -> bool:
    """A Ray actor logs the error that the driver then only reports. Ranks share their fate."""
    writer, other = logged.line.writer, ending.line.writer
    return ending.signature.final or (writer.pid, writer.worker) == (other.pid, other.worker)

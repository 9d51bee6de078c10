"""Which errors a run survived, and whether the others show that it died."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from runwatch.findings.causes.caught_errors import often_survived, was_logged
from runwatch.findings.causes.error_ranks import LocatedError, locate_errors
from runwatch.runs.error_history import LoggedError
from runwatch.runs.log import Log
from runwatch.runs.run import RunData

_ATTEMPT = re.compile(r"attempt_(\d+)/\d+/")
_LOG_RECORD = re.compile(r"\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARNING)\b|\d%\|")
_MIN_LEAD_S = 60.0
_BUFFERED_LINES = 400  # about what a victim's buffer can flush after the culprit's traceback
_TAIL_LINES = 60
_TAIL_LINES_WITHOUT_STEPS = 10  # in a log that has no steps to show that training went on


def close_survived_errors(run: RunData) -> None:
    """Close the errors that the run's other logs show it to have survived."""
    attempts = {log: int(found[1]) for log in run.logs if (found := _ATTEMPT.search(log.id.path))}
    latest = max(attempts.values(), default=0)
    watched = run.job or any(log.grew_at for log in run.logs)
    stepped_at = run.stepped_at if watched else None
    for log in run.logs:
        if not log.errors.open:
            continue
        if attempts.get(log, latest) < latest:
            log.errors.relaunch()
        elif stepped_at and not log.tracks and _is_timed(log):
            lead_s = max(_MIN_LEAD_S, 4 * (run.pace_s or 0) * run.record_spacing)
            log.errors.mark_survived(partial(_written_before, stepped_at - lead_s))


def split_survived(run: RunData) -> tuple[list[LocatedError], list[LocatedError]]:
    """The errors that the run survived, and those that it may have died of."""
    past: list[LocatedError] = []
    current: list[LocatedError] = []
    recoveries = len(run.timeline.restarts)
    for log in run.logs:
        survived = list(log.errors.survived.values())
        recoveries = max(recoveries, len(_failures(survived)))
    for log in run.logs:
        still_open = log.open_errors
        cut = 0 if log.tracks else _end_of_attempts(still_open, recoveries)
        earlier = list(locate_errors(run, log, [*log.errors.survived.values(), *still_open[:cut]]))
        later = list(locate_errors(run, log, still_open[cut:]))
        flushed = _falsely_survived(earlier, later)
        past += [located for located in earlier if located not in flushed]
        current += [*flushed, *later]
    return past, current


def without_harmless(errors: Sequence[LocatedError]) -> list[LocatedError]:
    """Drop those that count only at a log's end, where more than reports of exits follows."""
    exits = {located.line.raw.strip() for located in errors if located.signature.exit}

    def is_at_end(located: LocatedError) -> bool:
        lines = (line.strip() for line in reversed(located.log.last_lines()))
        return located.line.text.strip() in next((line for line in lines if line not in exits), "")

    return [each for each in errors if not each.signature.only_at_end or is_at_end(each)]


def shows_death(run: RunData, errors: Sequence[LocatedError]) -> bool:
    if any(located.signature.final or located.uncaught for located in errors):
        return True
    usual = set(filter(was_logged, often_survived(errors)))
    last = {
        (located.log, located.error.handled): located
        for located in errors
        if _can_end_run(located) and located not in usual
    }
    return any(_ends_its_log(run, located) for located in last.values())


def _written_before(moment: float, logged: LoggedError) -> bool:
    return logged.written_at < moment


def _is_timed(log: Log) -> bool:
    """A copied file's time says nothing of when its lines were written."""
    return log.id.host is not None or log.grew_at is not None


def _failures(logged_errors: Sequence[LoggedError]) -> list[int]:
    """Where a launcher saw a rank fail."""
    return [i for i, each in enumerate(logged_errors) if "ends_attempt" in each.error.facts]


def _end_of_attempts(logged_errors: Sequence[LoggedError], recoveries: int) -> int:
    """torchrun restarts without a word, so a node that prints no steps goes by the others'."""
    end = 0
    for index in _failures(logged_errors)[:recoveries]:
        following = logged_errors[index + 1 : index + 2]
        if any("gave_up" in each.error.facts for each in following):
            break
        end = index + 1
    return end


def _falsely_survived(
    earlier: Sequence[LocatedError], later: Sequence[LocatedError]
) -> list[LocatedError]:
    """Uncaught errors that only seem survived, because a dying rank flushed its steps."""
    ended = next((located for located in later if located.signature.exit), None)
    if ended is None:
        return []
    flushed = []
    for located in reversed(earlier):
        distance = ended.line.number - located.line.number
        if (
            located.signature.exit
            or located.logged.relaunched
            or not 0 < distance < _BUFFERED_LINES
        ):
            break
        if located.uncaught:
            flushed.append(located)
    return flushed[::-1]


def _can_end_run(located: LocatedError) -> bool:
    """When a Ray actor's error is fatal, the driver raises it again."""
    writer = located.line.writer
    return located.error.raised and not (located.error.caught or writer.pid or writer.worker)


def _ends_its_log(run: RunData, located: LocatedError) -> bool:
    log = located.log
    if log.steps_after(located.logged.after_line):
        return False
    if any(member.gone_at for member in run.members) and not run.completed:
        return True
    prints_no_steps = run.step is not None and not log.tracks and log.bar_step is None
    if prints_no_steps and run.completed:
        return False
    tail, start = log.last_lines(), located.line.text.strip()[:80]
    following = list(takewhile(lambda line: start not in line, reversed(tail)))
    max_lines = _TAIL_LINES_WITHOUT_STEPS if prints_no_steps else _TAIL_LINES
    if len(following) < min(max_lines, len(tail)):
        return True
    is_current_file = located.logged.after_line > 0 and not log.is_over
    return is_current_file and _is_message(following, located.error.handled)


def _is_message(lines: Sequence[str], handled: bool) -> bool:
    """Whether the many lines below an exception are mostly its own, and not a process going on."""
    if handled:
        others = sum(not line[0].isspace() for line in lines)
    else:
        others = sum(bool(_LOG_RECORD.search(line)) for line in lines)
    return 4 * others <= len(lines)

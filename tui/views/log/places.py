"""Which line is meant by a step, a time or a piece of evidence."""

import re
from contextlib import suppress
from datetime import datetime, timezone

from runwatch.model.feed import Feed
from runwatch.model.findings import Evidence
from runwatch.model.paging import KEPT_GENERATIONS, ClockTime, LineFilter, LogLine
from runwatch.model.readings import LogId

_NUMBER = re.compile(r"(?:(?P<line>l|line)|s|step)? *(?P<number>\d{1,15})")
_SUMMARY = re.compile(r"step (\d+): ")  # evidence for a step whose line was not kept
_TIMES = ("%H:%M", "%H:%M:%S")
_DATES = ("%Y-%m-%d", *(f"%Y-%m-%d{gap}{time}" for gap in " T" for time in _TIMES))


def parse_place(text: str, log: LogId) -> int | tuple[LineFilter, str] | None:
    """A line number, or a filter whose first line is the place, with words for that line."""
    text = text.strip().lower().replace(",", "").replace("\uff1a", ":")
    if found := _NUMBER.fullmatch(text):
        number = int(found["number"])
        if found["line"]:
            return max(number, 1)
        return LineFilter(log, from_step=number), f"line of step {number:,} or later"
    for form in (*_TIMES, *_DATES):
        with suppress(ValueError):
            at = datetime.strptime(text, form).replace(tzinfo=timezone.utc)
            seconds = 3600 * at.hour + 60 * at.minute + at.second
            time = ClockTime(seconds, at.timestamp() - seconds if form in _DATES else None)
            return LineFilter(log, from_time=time), f"line stamped {text} or later"
    return None


def generation_of(feed: Feed, run_id: str, evidence: Evidence) -> int | None:
    """Of the file that has the quoted line at its number. None if no such file can be read."""
    log, number = evidence.log, evidence.line
    assert log
    assert number
    newest = feed.log_extent(log).generation
    if not newest:
        return newest

    def text_of(generation: int, from_step: int | None = None) -> str | None:
        line_filter = LineFilter(log, generation=generation, from_step=from_step)
        rows = feed.read_log(run_id, line_filter, range(number, number + 1))
        return next((row.text for row in rows if isinstance(row, LogLine)), None)

    pieces = ["".join(piece.split()) for piece in evidence.text.split("…")]
    summary = _SUMMARY.match(evidence.text)
    for generation in range(newest, max(newest - KEPT_GENERATIONS, -1), -1):
        text = "".join((text_of(generation) or "").split())
        if any(pieces) and all(piece in text for piece in pieces):
            return generation
        if summary and text:
            step = int(summary[1])
            if text_of(generation, step) and not text_of(generation, step + 1):
                return generation
    return None

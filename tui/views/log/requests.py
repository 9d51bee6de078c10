"""All that the log viewer asks of the feed. It runs in threads, and answers with messages."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

from textual.message import Message

from runwatch.model.feed import Feed
from runwatch.model.findings import Evidence
from runwatch.model.paging import Gap, LineFilter, LogLine
from runwatch.model.readings import LogId
from runwatch.model.snapshot import Rank
from runwatch.tui.views.log.places import generation_of
from runwatch.tui.views.log.window import Window, fill_window

_PROGRESS_S = 0.2


class LogRequest:
    """Work that can be cancelled at once, even while it waits for a host."""

    def __init__(self, work: Iterator["LogResponse"], post: Callable[[Message], object]) -> None:
        self._cancelled = False
        threading.Thread(target=self._run, args=(work, post), name="log", daemon=True).start()

    def cancel(self) -> None:
        self._cancelled = True

    def _run(self, work: Iterator["LogResponse"], post: Callable[[Message], object]) -> None:
        due = monotonic() + _PROGRESS_S
        for answer in work:
            if self._cancelled:
                return
            if answer.is_final or monotonic() >= due:
                answer.request, due = self, monotonic() + _PROGRESS_S
                post(answer)


class LogResponse(Message):
    request: LogRequest

    @property
    def is_final(self) -> bool:
        return True


@dataclass
class Chosen(LogResponse):
    logs: tuple[LogId, ...]
    log: LogId | None
    is_ranks_own: bool


@dataclass
class Filled(LogResponse):
    window: Window
    reached: int | None  # by a scan that goes on

    @property
    def is_final(self) -> bool:
        return self.reached is None


@dataclass
class Searching(LogResponse):
    share: float

    @property
    def is_final(self) -> bool:
        return False


@dataclass
class Searched(LogResponse):
    found: int | None = None
    wrapped: bool = False
    missed: int = 0  # lines that were out of reach
    other_log: LogId | None = None  # that has the line


@dataclass
class Located(LogResponse):
    generation: int | None  # of the file that has the evidence
    newest: int


def locate(feed: Feed, run_id: str, log: LogId, evidence: Evidence) -> Iterator[Located]:
    yield Located(generation_of(feed, run_id, evidence), feed.log_extent(log).generation)


def choose_log(feed: Feed, run_id: str, rank: Rank | None) -> Iterator[Chosen]:
    logs = feed.text_logs(run_id)
    excerpt = feed.last_lines(run_id, rank) if rank else None
    yield Chosen(
        logs, excerpt.log if excerpt else next(iter(logs), None), bool(excerpt and excerpt.own)
    )


def fetch_rows(
    feed: Feed, run_id: str, line_filter: LineFilter, old: Window, around: int | None, count: int
) -> Iterator[Filled]:
    read = partial(feed.read_log, run_id, line_filter)
    extent = feed.log_extent(line_filter.log, line_filter.generation)
    for window, reached in fill_window(old, extent, around, count, read):
        yield Filled(window, reached)


def search(
    feed: Feed,
    run_id: str,
    line_filter: LineFilter,
    start: int | None,
    step: int,
    others: Sequence[LogId] = (),
) -> Iterator[Searching | Searched]:
    """From a line to one end of its log, through the others, and on from the other end."""
    here = replace(line_filter, pinned=None)
    end = feed.log_extent(here.log, here.generation).lines + 1
    split = (1 if step > 0 else end) if start is None else min(start + (step > 0), end)
    laps = [(here, range(split, end))]
    for log in others:
        whole = range(1, feed.log_extent(log).lines + 1)
        laps.append((replace(here, log=log, generation=None), whole))
    laps.append((here, range(1, split)))
    total = sum(len(lines) for _, lines in laps)
    done = missed = 0
    for position, (lap_filter, lines) in enumerate(laps[::step]):
        lap = lines[::step]
        for found in feed.read_log(run_id, lap_filter, lap):
            if isinstance(found, LogLine):
                other_log = None if lap_filter is here else lap_filter.log
                yield Searched(found.number, position == len(laps) - 1, missed, other_log)
                return
            if isinstance(found, Gap):
                missed += found.last - found.number + 1
            yield Searching((done + abs(found.number - lap[0])) / total)
        done += len(lap)
    yield Searched(missed=missed)

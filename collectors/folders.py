"""Find the logs in a local folder, within bounds."""

import os
from collections import deque
from contextlib import suppress
from itertools import islice

from runwatch.collectors.probe.lognames import named_like_log
from runwatch.collectors.probe.metricnames import named_like_metrics, newest_states
from runwatch.collectors.probe.search import is_skipped

MAX_DEPTH = 5
MAX_ENTRIES = 50_000
MAX_FILES = 4096


def logs_in(folder: str) -> list[str]:
    """Files named like logs or metric files, shallowest first. Raises OSError if unreadable."""
    os.scandir(folder).close()
    found: list[str] = []
    waiting = deque([(folder, 1)])
    budget = MAX_ENTRIES
    while waiting and budget:
        current, depth = waiting.popleft()
        entries = _entries(current, budget)
        budget -= len(entries)
        for entry in entries:
            with suppress(OSError):
                if entry.is_file() and (
                    named_like_log(entry.name) or named_like_metrics(entry.name)
                ):
                    found.append(entry.path)
                elif entry.is_dir() and depth < MAX_DEPTH and not is_skipped(entry.name):
                    waiting.append((entry.path, depth + 1))
    return newest_states(found)


def _entries(folder: str, limit: int) -> list[os.DirEntry[str]]:
    """A file comes before a link to it, and `train.log.2` before `train.log.1` and `train.log`."""
    with suppress(OSError), os.scandir(folder) as entries:
        return sorted(
            islice(entries, limit), key=lambda entry: (entry.is_symlink(), _age_order(entry.name))
        )
    return []


def _age_order(name: str) -> tuple[str, int]:
    stem, _, number = name.removesuffix(".gz").rpartition(".")
    return (stem, -int(number)) if "." in stem and number.isdecimal() else (name, 0)

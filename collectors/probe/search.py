"""Look for fresh metric files under a job's folders, at little cost to its file system."""

import os
import re
import time
from collections import deque
from contextlib import suppress
from itertools import islice
from typing import Iterator, List, NamedTuple, Pattern, Sequence, Set

from .metricnames import named_like_metrics
from .patience import patiently
from .procfs import Process, read_link

MAX_DEPTH = 5
MAX_ENTRIES = 20000
MAX_FOLDER_ENTRIES = 2000
MAX_SEARCH_S = 0.5
_SKIPPED = frozenset({"__pycache__", "node_modules", "site-packages", "venv", "wandb"})
OUTPUT_OPTION = re.compile(
    r"(?i)[-+]*([\w.-]*[._-])?(save|out|output|logdir|(out|outputs?|save|log|logs|logging|work|run|exp"
    r"|root|results?|tensorboard|tb|dump)[._-]?(dir|path|folder))"
)


class Found(NamedTuple):
    path: str  # as the job knows it
    source: str  # where the probe can open it
    modified_at: float
    folder_changed_at: float  # the file was made no later than this


class Folders(NamedTuple):
    root: str  # in front of the job's paths, for a job in a container
    working: str
    outputs: List[str]


def is_skipped(name: str) -> bool:
    return name.startswith(".") or name.endswith((".egg-info", ".dist-info")) or name in _SKIPPED


def folders_of(process: Process) -> Folders:
    link = "/proc/{}/cwd".format(process.pid)
    working, root = read_link(link), "/proc/{}/root".format(process.pid)
    with suppress(OSError):
        if os.path.samefile(root, "/") and os.path.samefile(link, working):
            root = ""
    named = named_folders(process.image.argv, working, OUTPUT_OPTION)
    outputs = named if root else list(map(os.path.realpath, named))
    return Folders(root, working, [each for each in outputs if working and each != working])


def named_folders(argv: Sequence[str], working: str, options: Pattern[str]) -> List[str]:
    words = [part for word in argv for part in word.split("=", 1)]
    return [
        os.path.normpath(os.path.join(working, value))
        for option, value in zip(words, words[1:])
        if options.fullmatch(option) and value and not value.startswith("-")
    ]


def fresh_files(folders: Folders, since: float) -> Iterator[Found]:
    """Files named like metric files and written since then. Links to folders are not followed."""
    deadline, budget = time.monotonic() + MAX_SEARCH_S, MAX_ENTRIES
    seen: Set[str] = {"", "/"}
    for top in [*folders.outputs, folders.working]:
        waiting = deque([(top, 1)])
        while waiting and budget > 0 and time.monotonic() < deadline:
            folder, depth = waiting.popleft()
            if folder in seen:
                continue
            seen.add(folder)
            with suppress(OSError):
                entries = _entries(folders.root + folder, min(budget, MAX_FOLDER_ENTRIES))
                budget -= len(entries)
                for entry in entries:
                    path = os.path.join(folder, entry.name)
                    if entry.is_dir(follow_symlinks=False):
                        if depth < MAX_DEPTH and not is_skipped(entry.name):
                            waiting.append((path, depth + 1))
                    elif named_like_metrics(path) and time.monotonic() < deadline:
                        yield from _if_fresh(path, entry.path, since)


def _entries(folder: str, most: int) -> "List[os.DirEntry[str]]":
    def scan() -> "List[os.DirEntry[str]]":
        with os.scandir(folder) as listing:
            return list(islice(listing, most))

    return patiently(folder, scan)


def _if_fresh(path: str, source: str, since: float) -> Iterator[Found]:
    with suppress(OSError):
        modified_at = os.lstat(source).st_mtime
        if modified_at >= since and not os.path.islink(source):
            yield Found(path, source, modified_at, os.stat(os.path.dirname(source)).st_mtime)

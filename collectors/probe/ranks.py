"""Decide which processes are ranks, and who launched them."""

import os
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from .launchers import Place, convention_of, number, place_of
from .procfs import Process

Processes = Dict[int, Process]

_LAUNCHER = re.compile(
    r"torchrun|deepspeed|accelerate|msrun|deepspeed\.launcher\.\w+"
    r"|(torch|paddle)\.distributed\.(run|launch)"
)
_HELPER = re.compile(
    r"runwatch.probe|resource_tracker|_inductor.compile_worker|wandb-(core|service)"
)


class Rank(NamedTuple):
    process: Process
    launcher: Process
    place: Place


class RankFinder:
    """Remembers each rank's launcher, which an orphan's parent no longer tells."""

    def __init__(self) -> None:
        self._launchers: Dict[Tuple[int, int], Process] = {}

    def find(self, processes: Processes) -> List[Rank]:
        ranks = _with_lightning_parents(_innermost(_candidates(processes), processes))
        known, self._launchers = self._launchers, {}
        for index, rank in enumerate(ranks):
            key = (rank.process.pid, rank.process.started)
            launcher = self._launchers[key] = known.get(key, rank.launcher)
            ranks[index] = rank._replace(launcher=launcher)
        return ranks


def is_launcher(process: Process) -> bool:
    return process.name == "pt_elastic" or bool(_LAUNCHER.fullmatch(_script(process)))


def _script(process: Process) -> str:
    words = [word for word in process.image.argv[1:] if not word.startswith("-")]
    return os.path.basename(words[0]) if words and process.image.is_python else ""


def _is_helper(process: Process) -> bool:
    return (
        process.name == "pt_data_worker"
        or process.image.environ.get("MS_ROLE", "MS_WORKER") != "MS_WORKER"
        or _script(process) == "runwatch"
        or bool(_HELPER.search(" ".join(process.image.argv[:6])))
    )


def ancestors(process: Process, processes: Processes) -> Iterator[Process]:
    seen = {process.pid}
    while process.parent in processes and process.parent not in seen:
        process = processes[process.parent]
        seen.add(process.pid)
        yield process


def _candidates(processes: Processes) -> List[Rank]:
    children: Dict[int, List[Process]] = {}
    for process in processes.values():
        if not _is_helper(process):
            children.setdefault(process.parent, []).append(process)
    found = []
    for process in processes.values():
        parent = processes.get(process.parent)
        if _is_helper(process) or (parent and (parent.image.pending or _is_helper(parent))):
            continue
        convention = convention_of(process.image.environ, parent.image.environ if parent else {})
        if not convention:
            continue
        worker = _first_python(process, children)
        if not (worker or convention.python_only or process.is_shell or process.parent <= 1):
            worker = process
        if worker and not is_launcher(worker):
            found.append(
                Rank(worker, parent or process, place_of(process.image.environ, convention))
            )
    return found


def _first_python(process: Process, children: Dict[int, List[Process]]) -> Optional[Process]:
    """The process itself, or the Python under a wrapper such as `bash`, `numactl` or `nsys`."""
    level = [process]
    for _ in range(5):
        for member in level:
            if member.image.is_python:
                return member
        level = [child for member in level for child in children.get(member.pid, [])]
    return None


def _innermost(candidates: List[Rank], processes: Processes) -> List[Rank]:
    """A candidate with ranks below it is their launcher, unless they only repeat its own place."""
    by_pid: Dict[int, Rank] = {}
    for rank in candidates:
        other = by_pid.get(rank.process.pid)
        # A wrapper that translates its launcher's variables makes the same process count twice.
        if not other or other.place.rendezvous is None or other.place[:3] != rank.place[:3]:
            by_pid[rank.process.pid] = rank
    dropped: Set[int] = set()
    for pid, rank in by_pid.items():
        for ancestor in ancestors(rank.process, processes):
            if ancestor.pid in by_pid:
                outer, inner = by_pid[ancestor.pid].place, rank.place
                repeats = (outer.rank, outer.world_size) == (inner.rank, inner.world_size)
                dropped.add(pid if repeats else ancestor.pid)
    return [rank for pid, rank in by_pid.items() if pid not in dropped]


def _with_lightning_parents(ranks: List[Rank]) -> List[Rank]:
    """Lightning's local rank 0 shows no variable: it is the process that started the others."""
    families: Dict[int, List[Rank]] = {}
    for rank in ranks:
        families.setdefault(rank.launcher.pid, []).append(rank)
    result = []
    for family in families.values():
        first = family[0]
        environ, parent = first.process.image.environ, first.launcher
        node = number(environ, "NODE_RANK")
        is_lightning = (
            parent.image.is_python
            and parent.image.argv[2:] == first.process.image.argv[2:]
            and all(rank.place.rank is None and rank.place.local_rank for rank in family)
        )
        if is_lightning and node is not None:
            family = _numbered(
                [Rank(parent, parent, first.place._replace(local_rank=0)), *family], node
            )
        result.extend(family)
    return result


def _numbered(family: List[Rank], node: int) -> List[Rank]:
    places = [rank.place for rank in family]
    count = 1 + max(place.local_rank or 0 for place in places)
    if node and (places[0].world_size or 0) % count:
        return family
    return [
        rank._replace(place=place._replace(rank=node * count + (place.local_rank or 0)))
        for rank, place in zip(family, places)
    ]

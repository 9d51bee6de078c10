"""Which launch the side evidence in a gathered folder is of."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from runwatch.model.readings import LogId
from runwatch.model.text import sanitize
from runwatch.runs.evidence import EvidenceStore, ParsedEvidence
from runwatch.runs.launches import Launch


class GatheredLaunches:
    """Gives each file to the launch whose logs lie nearest, or makes a launch of its folder.

    Texts with no step or error are what else was gathered, and are no launches of their own there.
    """

    def __init__(self, store: EvidenceStore) -> None:
        self._store = store
        self._made_from: object = None
        self._launches: list[Launch] = []

    def join(self, launches: list[Launch]) -> list[Launch]:
        """`launches` come newest first."""
        if not self._store.gathered:
            return launches
        state = self._store.revision, launches, list(map(_tells_of_training, launches))
        if state != self._made_from:
            self._made_from, self._launches = state, launches
            by_folder: defaultdict[str, list[ParsedEvidence]] = defaultdict(list)
            for file in self._store.gathered.values():
                by_folder[file.folder or file.id.path].append(file)
            for folder, files in by_folder.items():
                for job_folder, own in _by_job(folder, files).items():
                    self._launches = self._join_folder(self._launches, job_folder, own)
        return self._launches

    def _join_folder(
        self, launches: list[Launch], folder: str, files: Sequence[ParsedEvidence]
    ) -> list[Launch]:
        top = os.path.abspath(folder)
        inside = [each for each in launches if top in _folders_of(each)]
        trainings = list(filter(_tells_of_training, inside))
        if not trainings:
            keys = {each.key for each in inside}
            logs = [log for each in inside for log in each.logs]
            id = sanitize(os.path.normpath(folder))
            own = Launch(LogId(None, folder), id, logs, evidence=self._store.of_files(files))
            return [*(each for each in launches if each.key not in keys), own]
        newest_in = {above: each for each in reversed(trainings) for above in _folders_of(each)}
        files_of = defaultdict(list)
        for file in files:
            nearest = (newest_in[above] for above in _above(file.id.path) if above in newest_in)
            files_of[next(nearest, trainings[0]).key].append(file)
        return [
            replace(each, evidence=self._store.of_files(files_of[each.key]))
            if each.key in files_of
            else each
            for each in launches
        ]


def _by_job(folder: str, files: list[ParsedEvidence]) -> dict[str, list[ParsedEvidence]]:
    """Subfolders are nodes, unless each has a rank 0 of its own."""
    by_subfolder: defaultdict[str, list[ParsedEvidence]] = defaultdict(list)
    for file in files:
        subfolder, _, rest = os.path.relpath(file.id.path, folder).partition(os.sep)
        if not rest:
            return {folder: files}
        by_subfolder[os.path.join(folder, subfolder)].append(file)
    if len(by_subfolder) > 1 and all(map(_has_rank_zero, by_subfolder.values())):
        return by_subfolder
    return {folder: files}


def _has_rank_zero(files: Sequence[ParsedEvidence]) -> bool:
    return any(report.identity.rank == 0 for file in files for report in file.reports)


def _tells_of_training(launch: Launch) -> bool:
    return any(
        log.shows_training or log.errors.changes or log.unfinished_errors for log in launch.logs
    )


def _folders_of(launch: Launch) -> set[str]:
    local = (log.id.path for log in launch.logs if log.id.host is None and launch.job is None)
    return {folder for path in local for folder in _above(path)}


def _above(path: str) -> Iterator[str]:
    """The nearest folder first."""
    path = os.path.abspath(path)
    while path != (path := os.path.dirname(path)):
        yield path

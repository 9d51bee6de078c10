"""Choose the name by which each run's owner would know it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from runwatch.model.metric_files import RUN_FOLDER, tracker_folder
from runwatch.model.readings import RankProcess
from runwatch.model.snapshot import Run
from runwatch.model.text import sanitize
from runwatch.runs.run import RunData

_GENERIC_WORDS = """
app bash batch checkpoint checkpoints ckpt ckpts code console csv data debug default dev err error
events examples exp experiment experiments fd file files history home homes info interactive job
jobs latest launch lightning log logging logs main metrics mlruns mnt model models multirun nohup
opt out output outputs progress python result results root run runs save saved saves sbatch scalars
scratch script scripts sh slurm src state stderr stdin stdout swanlog tb tensorboard tmp tools train
trainer training users var vis wandb work workdir workerlog workspace wrap dir dirs zsh
"""
_GENERIC = frozenset(_GENERIC_WORDS.split())
_SERIAL = re.compile(
    rf"[\W\d_T]+|{RUN_FOLDER}|[0-9a-f]{{32}}|events\.out\.tfevents.*|none_\w{{8}}"
    r"|(?:version|checkpoint|attempt|rank|node|worker|workerlog)[._-]?\d+"
)
_DATE = re.compile(r"20\d\d[._-]?[01]\d[._-]?[0-3]\d[\d._:T-]*")
_EXTENSIONS = re.compile(
    r"(?:\.(?:log|out|err|txt|jsonl?|ndjson|[ct]sv|gz|py|sh|sbatch|slurm|wandb|swanlab))+$"
)
_RANK_SUFFIX = re.compile(r"(?<=.)[._-](?:rank|node|worker)[._-]?\d+$")
_HOME = re.compile(r"/(?:home\d{0,2}|homes|[Uu]sers)/[^/]+")
_PIECE = re.compile(r"[/._-]*[^/._-]+")  # so `gpu01.log` and `gpu02.log` do not share `gpu0`
_REPEAT_NUMBER = re.compile(r"#\d+$")
_MAX_QUALIFIERS = 2
_NEAREST_FOLDERS = 2  # those further up name a disk or a team


class _Worth(IntEnum):
    TELLING = 0  # `sft-7b`
    SERIAL = 1  # `version_3`, a date: it tells runs apart, but not what they are
    GENERIC = 2  # `logs`, `train.py`


class _Word(NamedTuple):
    text: str
    worth: _Worth
    place: int  # the words of a name are joined in this order


class RunNamer:
    """Gives each run a name that no other has, and that it keeps while it is in view.

    The name is the run's most telling word. Runs that share it add a word in which they differ, or
    else a number.
    """

    def __init__(self) -> None:
        self._names: dict[RunData, str] = {}
        self._words: dict[RunData, list[_Word]] = {}

    def names(self, runs: Sequence[RunData], all_in_view: bool) -> dict[RunData, str]:
        """`runs` come newest first. Until all are in view, the names are provisional."""
        names = {run: self._names[run] for run in runs if run in self._names}
        self._words = {run: self._words[run] if run in names else _words_of(run) for run in runs}
        if len(names) < len(runs):
            self._name_the_new(runs, names)
        self._names = dict(names) if all_in_view else {}
        return names

    def _name_the_new(self, runs: Sequence[RunData], names: dict[RunData, str]) -> None:
        namesakes = defaultdict(list)
        for run in reversed(runs):
            namesakes[self._words[run][0].text].append(run)
        taken = set(names.values())
        numbers: Counter[str] = Counter()
        for group in namesakes.values():
            proposed = _told_apart([self._words[run] for run in group])
            for run, wanted in zip(group, proposed, strict=True):
                if run in names:
                    continue
                name = wanted
                while name in taken:
                    numbers[wanted] += 1
                    name = f"{wanted}#{numbers[wanted] + 1}"
                names[run] = name
                taken.add(name)


def shared_name(launches: Sequence[Run], checkpoint_folder: str) -> str | None:
    """What their names begin with, or else the folder where they save, if that is telling."""
    start = _shared_start(_REPEAT_NUMBER.sub("", run.name) for run in launches)
    hosts_and_users = {name for run in launches for name in _hosts_and_user(run) if name}
    for word in (*_path_words(start), *_path_words(checkpoint_folder)[:_NEAREST_FOLDERS]):
        # Half of such a name says nothing of the training, and `--redact` would miss it.
        is_host_or_user = any(name.startswith(word.text) for name in hosts_and_users)
        if word.worth == _Worth.TELLING and not is_host_or_user:
            return word.text
    return None


def _hosts_and_user(run: Run) -> list[str | None]:
    return [*(log.host for log in run.logs), *(rank.host for rank in run.ranks), run.user]


def user_of(run: RunData) -> str | None:
    return _first_known(member.process.user for member in run.members)


def script_of(run: RunData) -> str | None:
    return _first_known(member.process.script for member in run.members)


def _first_known(texts: Iterable[str | None]) -> str | None:
    text = next(filter(None, texts), None)
    return text and _sanitized(text)


_sanitized = lru_cache(4096)(sanitize)


def _told_apart(namesakes: Sequence[Sequence[_Word]]) -> list[str]:
    """For runs with the same first word: that word, and those which the fewest others share."""
    sharers = Counter(text for words in namesakes for text in {word.text for word in words})
    chosen = [[words[0]] for words in namesakes]
    for _ in range(_MAX_QUALIFIERS):
        so_far = list(map(_joined, chosen))
        counts = Counter(so_far)
        for words, picked, name in zip(namesakes, chosen, so_far, strict=True):
            used = {word.text for word in picked}
            spare = [w for w in words if w.text not in used and sharers[w.text] < len(namesakes)]
            if counts[name] > 1 and spare:
                picked.append(min(spare, key=lambda word: sharers[word.text]))
    return list(map(_joined, chosen))


def _joined(words: Sequence[_Word]) -> str:
    return "/".join(word.text for word in sorted(words, key=lambda word: word.place))


def _words_of(run: RunData) -> list[_Word]:
    """At least one, the best first."""
    words = _live_words(run) if run.members else _saved_words(run)
    return sorted(words, key=lambda word: word.worth) or [_Word(run.id, _Worth.GENERIC, 0)]


def _saved_words(run: RunData) -> list[_Word]:
    if run.evidence.folder and run.shown_step is None:
        return list(_path_words(os.path.abspath(run.evidence.folder)))
    words = list(_path_words(_log_path(run))) if run.logs and not run.scheduled else []
    if words and (host := run.logs[0].id.host):
        words.append(_Word(sanitize(host), _Worth.GENERIC, -1))
    return words


def _live_words(run: RunData) -> list[_Word]:
    first = min(run.members, key=lambda member: member.process.rank or 0)
    process = first.process
    script = os.path.basename(process.script or "")
    stated = [_Word(sanitize(process.run_name), _Worth.TELLING, 0)] if process.run_name else []
    sources = (
        stated,
        _path_words(os.path.basename(process.job_name or "")),
        _path_words(_below_working_folder(process.output_folder or "", process)),
        _path_words(process.working_folder or "")[:_NEAREST_FOLDERS],
        _path_words(_below_working_folder(_log_path(run), process)) if run.logs else (),
        _path_words(script),
    )
    words = [
        word._replace(place=1000 * order + word.place)
        for order, source in enumerate(sources)
        for word in source
        if word.text != process.user
    ]
    if not any(word.worth == _Worth.TELLING for word in words):
        where = sanitize(f"{first.host}:{script}") if script else run.id
        words.insert(0, _Word(where, _Worth.TELLING, -1))
    return [*words, _Word(sanitize(first.host), _Worth.SERIAL, 1000 * len(sources))]


def _below_working_folder(path: str, process: RankProcess) -> str:
    return path.removeprefix(f"{process.working_folder}/")


def _log_path(run: RunData) -> str:
    """What the paths of its logs share. Its metric files count only if it has no other log."""
    texts = [log for log in run.logs if not log.is_metric_file]
    paths = [tracker_folder(log.id.path) or log.id.path for log in texts or run.logs]
    if len(set(paths)) == 1:
        return "stdin" if paths[0] == "-" else paths[0].replace("/dev/fd/", "pipe-")
    shared = _shared_start(paths)
    return shared if shared.strip("/.") else min(paths)


def _shared_start(texts: Iterable[str]) -> str:
    shared = ""
    for pieces in zip(*map(_PIECE.findall, texts), strict=False):
        if len(set(pieces)) > 1:
            break
        shared += pieces[0]
    return shared


@lru_cache(8192)
def _path_words(path: str) -> tuple[_Word, ...]:
    """Its parts, the last first, less a home folder and all above that."""
    parts = _HOME.split(sanitize(path))[-1].split("/")
    words = []
    for place, part in enumerate(parts):
        if part.strip(". ~"):
            stem = _RANK_SUFFIX.sub("", _EXTENSIONS.sub("", part)) or part
            worth = _worth(stem)
            words.append(_Word(part if worth == _Worth.GENERIC else stem, worth, place))
    return tuple(reversed(words))


def _worth(word: str) -> _Worth:
    if _SERIAL.fullmatch(word):
        return _Worth.SERIAL
    undated = _DATE.sub("", word)
    if not _GENERIC.issuperset(re.findall(r"[^\W_]+", undated.lower())):
        return _Worth.TELLING
    return _Worth.GENERIC if undated == word else _Worth.SERIAL

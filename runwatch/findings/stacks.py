"""Group the ranks' stacks, and say where each group is."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

from runwatch.model.stacks import Frame, StackGroup, Stacks
from runwatch.model.units import counted, named_ranks
from runwatch.runs.job import JobMember

_COLLECTIVE = re.compile(
    r"_?(all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|broadcast|(monitored_)?barrier"
    r"|i?recv|i?send|batch_isend_irecv|gather|scatter|reduce)(_\w+)?"
)
_COMMUNICATION = re.compile(r"distributed|/comm/|communication|/nn/parallel/")
_SYNCS = {
    "_engine_run_backward": "in the backward pass",
    "backward": "in the backward pass",
    "synchronize": "in synchronize",
}
_LOADER = re.compile(r"utils/data/|/io/(dataloader|reader)|/dataset/engine/")
_SLOW_OPERATION = re.compile(r"(?i)save|_checkpoint|eval|validat|upload|compil")
_LIBRARY = re.compile(r"-packages/|/lib/python\d|^<")
_SAVING = re.compile(r"(?i)(?:^|[._])save(?:_(?!for_backward)|$)")
_MAX_GROUPS_LISTED = 4

Doing = Literal["waiting", "synchronizing", "loading", "saving", "computing"]


def group_stacks(members: Sequence[JobMember]) -> Stacks | None:
    taken = [(member, member.stack) for member in members if member.stack]
    if not taken:
        return None
    alike: defaultdict[tuple[Frame, ...], list[int]] = defaultdict(list)
    failures = []
    for member, stack in taken:
        if stack.error or not stack.frames:
            failures.append((member.host, stack.error))
        elif member.process.rank is not None:
            alike[stack.frames].append(member.process.rank)
    groups = [StackGroup(tuple(sorted(r)), frames, *_place(frames)) for frames, r in alike.items()]
    groups.sort(key=lambda group: (group.waiting, len(group.ranks), group.ranks))
    taken_at = max(member.stack_at for member, _ in taken)
    return Stacks(taken_at, _summary(groups), tuple(groups), problem_lines(failures))


def problem_lines(failures: Iterable[tuple[str, str | None]]) -> tuple[str, ...]:
    """One line for each error, from pairs of a host and an error."""
    hosts: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for host, error in failures:
        hosts[error or "the stack was empty"][host] = None
    return tuple(f"{_hosts(list(names))}: {error}" for error, names in hosts.items())


def blocking_group(stacks: Stacks) -> StackGroup | None:
    """The ranks that all the others wait for, unless they are at work that takes its time."""
    busy = [group for group in stacks.groups if not group.waiting]
    waiting = sum(len(group.ranks) for group in stacks.groups if group.waiting)
    if len(busy) != 1 or len(busy[0].ranks) > waiting or stacks.problems:
        return None
    return None if in_slow_operation(busy[0].frames) else busy[0]


def in_slow_operation(frames: Sequence[Frame]) -> bool:
    return any(_SLOW_OPERATION.search(frame.function) for frame in frames)


def classify(frames: Sequence[Frame]) -> tuple[Doing, str | None]:
    """What a stack is doing, and the words for its place if that is a library's known one."""
    if any(_LOADER.search(frame.file) for frame in frames):
        return "loading", "in the data loader"
    for frame in frames[:4]:
        if _COLLECTIVE.fullmatch(frame.function) and _COMMUNICATION.search(frame.file):
            return "waiting", f"in {frame.function.lstrip('_')}"
    if frames[0].function in _SYNCS and _LIBRARY.search(frames[0].file):
        return "synchronizing", _SYNCS[frames[0].function]
    is_saving = any(_SAVING.search(frame.function) for frame in frames)
    return "saving" if is_saving else "computing", None


def own_frame(frames: Sequence[Frame]) -> Frame:
    """The innermost frame of the user's code, with its file's bare name."""
    own = next((frame for frame in frames if not _LIBRARY.search(frame.file)), frames[0])
    return Frame(own.function, own.file.rpartition("/")[2], own.line)


def _place(frames: Sequence[Frame]) -> tuple[str, bool]:
    """Where a stack is, in words, and whether that is a wait for other ranks."""
    doing, place = classify(frames)
    return place or f"in {own_frame(frames)}", doing in ("waiting", "synchronizing")


def _summary(groups: Sequence[StackGroup]) -> str:
    places: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
    for group in groups:
        places[group.place, group.waiting] += group.ranks
    largest_first = sorted(places.items(), key=lambda each: (-len(each[1]), not each[0][1]))
    phrases = [f"{_subject(ranks, waiting)} {place}" for (place, waiting), ranks in largest_first]
    if len(phrases) > _MAX_GROUPS_LISTED:
        phrases[_MAX_GROUPS_LISTED - 1 :] = [
            f"the others are in {len(phrases) - _MAX_GROUPS_LISTED + 1} places"
        ]
    return "; ".join(phrases) or "no stack could be taken"


def _subject(ranks: Sequence[int], waiting: bool) -> str:
    if len(ranks) == 1:
        return f"{named_ranks(ranks)} {'waits' if waiting else 'is'}"
    few = len(ranks) <= 4 and not waiting
    who = named_ranks(ranks) if few else counted(len(ranks), "rank")
    return f"{who} {'wait' if waiting else 'are'}"


def _hosts(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more hosts"

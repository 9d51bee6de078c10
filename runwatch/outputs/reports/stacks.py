"""The ranks' Python stacks, and their profile, in a report."""

from collections.abc import Iterator

from runwatch.model.stacks import Profile, ProfileGroup, StackGroup, Stacks
from runwatch.model.units import age, named_ranks
from runwatch.outputs.reports.blocks import (
    Block,
    FindingBlock,
    Heading,
    Lines,
    Table,
    limit_lines,
    omitted_note,
    shortened,
)

_MAX_GROUPS = 8
_MAX_FRAMES = 16
_MAX_PROBLEMS = 10
_MAX_FRAME_CHARS = 200


def group_title(group: StackGroup) -> str:
    ranks = named_ranks(group.ranks, longest=60)
    return f"{ranks}: {'waiting ' if group.waiting else ''}{group.place}"


def stack_blocks(stacks: Stacks, now: float) -> Iterator[Block]:
    yield Heading(3, f"Stacks (taken {age(now - stacks.taken_at)} ago; innermost call first)")
    yield Lines([stacks.summary, *limit_lines(_MAX_PROBLEMS, stacks.problems)])
    for group in stacks.groups[:_MAX_GROUPS]:
        frames = (shortened(str(frame), _MAX_FRAME_CHARS) for frame in group.frames)
        yield FindingBlock(None, group_title(group), evidence=limit_lines(_MAX_FRAMES, frames))
    if len(stacks.groups) > _MAX_GROUPS:
        yield Lines([omitted_note(len(stacks.groups) - _MAX_GROUPS)])


def share_row(group: ProfileGroup) -> dict[str, str]:
    shares = group.shares
    return {
        "ranks": named_ranks(group.ranks, longest=16).removeprefix("ranks ").removeprefix("rank "),
        "waiting": _percent(shares.waiting),
        "backward/sync": _percent(shares.synchronizing),
        "loading": _percent(shares.loading),
        "saving": _percent(shares.saving),
        "computing": _percent(shares.computing),
    }


def place_lines(group: ProfileGroup) -> list[str]:
    return [
        f"{_percent(each.share):>4} {shortened(each.place, _MAX_FRAME_CHARS)}"
        for each in group.places
    ]


def profile_blocks(profile: Profile, now: float) -> Iterator[Block]:
    taken = f"{profile.duration_s} s, taken {age(max(now - profile.taken_at, 0))} ago"
    yield Heading(3, f"Profile ({taken}; shares of the main thread's time)")
    yield Lines([profile.summary, *limit_lines(_MAX_PROBLEMS, profile.problems)])
    groups = profile.groups[:_MAX_GROUPS]
    if rows := list(map(share_row, groups)):
        yield Table(rows, numeric=frozenset(rows[0]) - {"ranks"})
    for group in groups:
        yield FindingBlock(None, named_ranks(group.ranks, longest=60), evidence=place_lines(group))
    if len(profile.groups) > _MAX_GROUPS:
        yield Lines([omitted_note(len(profile.groups) - _MAX_GROUPS)])


def _percent(share: float) -> str:
    return f"{share:.0%}"

"""Gather the targets from wherever they are named: arguments, groups and host files."""

import os
from collections.abc import Iterator, Mapping, Sequence

from runwatch.collectors.targets import Targets, parse_targets, split_hosts
from runwatch.locations import config_folder
from runwatch.model.problem import Problem
from runwatch.options import Options
from runwatch.setup.hostfile import read_hostfile

Groups = Mapping[str, Sequence[str]]


def named_targets(options: Options, groups: Groups) -> tuple[Targets, list[str]]:
    """The targets, and a message for each line of a host file that was skipped."""
    pods = options.via is not None
    files = [read_hostfile(path, pods=pods) for path in options.hostfiles]
    words = [each for word in options.targets for each in _ungrouped(word, groups, ())]
    listed = [host for file in files for host in file.hosts]
    problems = [problem for file in files for problem in file.problems]
    return parse_targets(words, listed, pods=pods), problems


def _ungrouped(word: str, groups: Groups, within: tuple[str, ...]) -> Iterator[str]:
    parts, logs = split_hosts(word)
    # Within a group, its own bare name is the host that it was named after.
    bare = groups.keys() - set(within)
    names_group = any(part.startswith("@") or part in bare for part in parts)
    if not names_group or word.startswith("ssh://") or os.path.lexists(word):
        yield word
        return
    for part in parts:
        is_group = part.startswith("@") or part in bare
        for member in _members(part.removeprefix("@"), groups, within) if is_group else [part]:
            yield f"{','.join(split_hosts(member)[0])}:{logs}" if logs else member


def _members(name: str, groups: Groups, within: tuple[str, ...]) -> list[str]:
    file = config_folder() / "config.toml"
    if name not in groups:
        remedy = f"choose from {', '.join(groups)}, or add it" if groups else "add it"
        raise Problem(f"there is no group {name!r}; {remedy} under [groups] in {file}")
    if name in within:
        raise Problem(f"{file}: groups.{name}: contains itself; take @{name} out of {within[-1]}")
    if not groups[name]:
        raise Problem(f'{file}: groups.{name}: is empty; write for example ["node[01-16]"]')
    return [each for word in groups[name] for each in _ungrouped(word, groups, (*within, name))]

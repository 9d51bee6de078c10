"""Which node a gathered file came from, by its path."""

import os
import re
from collections.abc import Mapping, Sequence

from runwatch.model.text import sanitize

_NODE = re.compile(r"(?i)(?:worker|node|host|server|master)[._-]?\d[\w.-]*|(?:\d+\.){3}\d+")
_NO_NODE = re.compile(r"(?i)(?:rank|device|attempt)?[._-]?\d+|debug|run|plog|logs?|tmp|dumps?")


def node_folders(kinds: Mapping[str, str]) -> dict[str, str | None]:
    """By path. Each kind is taken alone, since two kinds part at folders that are no nodes."""
    nodes: dict[str, str | None] = {}
    for kind in set(kinds.values()):
        nodes |= _of_one_kind([path for path in kinds if kinds[path] == kind])
    return nodes


def _of_one_kind(paths: Sequence[str]) -> dict[str, str | None]:
    """For each file, the folder that is named like a node, or else the first in which they part."""
    folders = {path: os.path.normpath(path).split(os.sep)[:-1] for path in paths}
    shared = len(os.path.commonprefix(list(folders.values())))  # noqa: RUF071 (of lists)
    nodes: dict[str, str | None] = {}
    for path, parts in folders.items():
        named = [part for part in parts[shared:] if _NODE.fullmatch(part)]
        parting = [part for part in parts[shared : shared + 1] if not _NO_NODE.fullmatch(part)]
        above = [part for part in reversed(parts[:shared]) if _NODE.fullmatch(part)]
        nodes[path] = next(map(sanitize, (*named, *above, *parting)), None)
    return nodes

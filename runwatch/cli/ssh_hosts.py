"""The hosts that the SSH configuration names. Files that cannot be read are passed over."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_SSH_LINE = re.compile(r"^[ \t]*(host|include)[ \t=]+([^#\n]*)", re.IGNORECASE | re.MULTILINE)
_HOST_NAME = re.compile(r"\w[\w.-]*")


def configured_hosts(config_file: str | None) -> list[str]:
    return list(_ssh_hosts(os.path.expanduser(config_file or "~/.ssh/config"), set()))


def _ssh_hosts(path: str, seen: set[str]) -> Iterator[str]:
    if os.path.realpath(path) in seen or not os.path.isfile(path):
        return
    seen.add(os.path.realpath(path))
    with suppress(OSError):
        for keyword, rest in _SSH_LINE.findall(Path(path).read_text(errors="replace")):
            words = rest.replace('"', "").split()
            if keyword.lower() == "host":
                yield from filter(_HOST_NAME.fullmatch, words)
                continue
            for word in words:
                pattern = os.path.join(os.path.expanduser("~/.ssh"), os.path.expanduser(word))
                for included in sorted(glob.glob(pattern)):
                    yield from _ssh_hosts(included, seen)

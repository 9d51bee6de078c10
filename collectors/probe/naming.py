"""The names and paths by which a run is known: the only free text of a rank to leave the node."""

import os
import re
from functools import lru_cache
from typing import Iterator, Optional, Pattern, Sequence, Tuple

from .device_holders import user_of
from .frames import Message
from .masking import is_plain_value, python_script
from .procfs import Process, read_link

_MAX_NAME_CHARS = 128
_MAX_PATH_CHARS = 1024
_SECTION = r"[-+]{0,2}(\w+\.){0,3}"  # `--`, or Hydra's `+trainer.`
# In each list the first that is given counts.
_NAME_OPTIONS = (
    re.compile(_SECTION + r"((wandb|swanlab|mlflow)[._-])?run[_-]?name"),
    re.compile(_SECTION + r"((wandb|swanlab)[._-])?exp(eriment)?[_-]?name"),
    re.compile(_SECTION + r"(wandb|swanlab|exp_manager|job)[._-]name|--name"),
)
_FOLDER_OPTIONS = (
    re.compile(_SECTION + r"(out(put)?|save|work|default[_-](root|local))[_-]?(dir|folder)|--save"),
    re.compile(_SECTION + r"((save|output)[_-]path|dump[_-]folder|(exp|run)[._-]dir)"),
    re.compile(_SECTION + r"(ckpt|checkpoints?)[._-]?(dir|folder)"),
)


def names_of(rank: Process, launcher: Process) -> Message:
    """Reads nothing outside /proc. A rank that renamed itself may have lost its variables."""
    environ = dict(launcher.image.environ, **rank.image.environ)
    run_name, folder, script = _stated(tuple(rank.image.argv))
    working = read_link("/proc/{}/cwd".format(rank.pid))
    if working.endswith(" (deleted)"):
        working = ""
    output = os.path.normpath(os.path.join(working, folder)) if folder else ""
    return {
        "user": user_of(rank),
        "run_name": (run_name or environ.get("WANDB_NAME", ""))[:_MAX_NAME_CHARS] or None,
        "job_name": environ.get("SLURM_JOB_NAME", "")[:_MAX_NAME_CHARS] or None,
        "output_folder": _whole_path(output),
        "working_folder": _whole_path(working),
        "script": script if rank.image.is_python else None,
    }


def _whole_path(path: str) -> Optional[str]:
    return path if os.path.isabs(path) and len(path) <= _MAX_PATH_CHARS else None


@lru_cache(maxsize=256)
def _stated(argv: Tuple[str, ...]) -> Tuple[Optional[str], Optional[str], Optional[str]]:
    """The run's name, its output folder and its script."""
    # An address may hold a password, and Hydra has yet to fill in a `${…}`.
    given = [pair for pair in _options(argv) if "://" not in pair[1] and "${" not in pair[1]]
    folders = [pair for pair in given if not is_plain_value(pair[1])]  # not `--save true`
    return _first(_NAME_OPTIONS, given), _first(_FOLDER_OPTIONS, folders), python_script(argv)


def _first(patterns: Sequence[Pattern[str]], given: Sequence[Tuple[str, str]]) -> Optional[str]:
    for pattern in patterns:
        for option, value in reversed(given):  # a repeated option overrides
            if value and pattern.fullmatch(option):
                return value
    return None


def _options(argv: Sequence[str]) -> Iterator[Tuple[str, str]]:
    """Each option with its value. Another option's value is never taken for an option."""
    waiting = ""
    for word in argv[1:]:
        if waiting and not word.startswith("-"):
            yield waiting, word
            waiting = ""
            continue
        option, equals, value = word.partition("=")
        waiting = option if option.startswith("-") and not equals else ""
        if equals:
            yield option, value

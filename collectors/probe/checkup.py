"""What `--doctor` wants to know of a node. No rank is attached to, and no program is run."""

import os
import stat
import sys
import time
from contextlib import suppress
from typing import Optional, Sequence

from .frames import Message
from .procfs import Process, read_link, read_text
from .stacks import find_py_spy

_CAP_SYS_PTRACE = 19


def checkup(ranks: Optional[Sequence[Process]] = None) -> Message:
    """Without `ranks`, it leaves out py-spy, for which it would search folders that can hang."""
    py_spy = None if ranks is None else _py_spy(ranks)
    return {
        "kind": "checkup",
        "python": sys.executable or "python",
        "version": "{}.{}.{}".format(*sys.version_info),
        "py_spy": py_spy,
        "time": time.time(),
    }


def _py_spy(ranks: Sequence[Process]) -> Message:
    # A rank that has ended is neither readable nor barred.
    barred = [rank for rank in ranks if not _may_inspect(rank) and _is_there(rank)]
    path = next(filter(None, map(find_py_spy, ranks)), None) or find_py_spy(None)
    scope = read_text("/proc/sys/kernel/yama/ptrace_scope").strip()
    return {
        "path": path,
        "ptrace_scope": int(scope) if scope.isdigit() else 0,
        "privileged": _can_trace_all() or bool(path and _gains_rights(path)),
        "barred_ranks": len(barred),
    }


def _may_inspect(rank: Process) -> bool:
    """The kernel guards this link with the rule for tracing, less Yama's part."""
    return bool(read_link("/proc/{}/exe".format(rank.pid)))


def _is_there(rank: Process) -> bool:
    state = read_text("/proc/{}/stat".format(rank.pid)).rpartition(") ")[2][:1]
    return state not in ("", "Z")


def _can_trace_all() -> bool:
    for line in read_text("/proc/self/status").splitlines():
        if line.startswith("CapEff:"):
            return bool(int(line.split()[1], 16) >> _CAP_SYS_PTRACE & 1)
    return False


def _gains_rights(path: str) -> bool:
    with suppress(OSError):
        return bool(
            os.stat(path).st_mode & stat.S_ISUID or os.getxattr(path, "security.capability")
        )
    return False

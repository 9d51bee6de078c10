"""Run one input under a cap on time and memory, with warnings as errors."""

import resource
import signal
import warnings
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from runwatch.model.problem import Problem
from runwatch.runs.log_file import LogFile

_MEMORY_BYTES = 1 << 30
_STATUS = Path("/proc/self/statm")


class TooSlow(BaseException):
    """No Exception, so that the program's own guards let it pass."""


def attempt(run, data, cpu_s):
    """Raises whatever is a fault. The time is the processor's, so load does not count."""
    # Its guard would hide a parser's faults.
    unguarded = patch.object(LogFile, "read", LogFile._read)
    with (
        unguarded,
        _memory_capped(),
        _time_capped(cpu_s),
        warnings.catch_warnings(),
        suppress(Problem),
    ):
        warnings.simplefilter("error")
        run(data)


@contextmanager
def _time_capped(cpu_s):
    def interrupt(*_):
        raise TooSlow(f"over {cpu_s} s")

    before = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@contextmanager
def _memory_capped():
    before = resource.getrlimit(resource.RLIMIT_AS)
    if _STATUS.exists() and before[0] == resource.RLIM_INFINITY:
        used = int(_STATUS.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + _MEMORY_BYTES, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)

"""Each host takes a few file descriptors, and macOS starts a program with only 256."""

import resource
from contextlib import suppress

_WANTED = 1024  # what Linux gives, and the most that select() can watch


def allow_many_descriptors() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else min(_WANTED, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))

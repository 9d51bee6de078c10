"""A recording's `--pattern` is a stranger's code: see that it ends before relying on it."""

import signal
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from runwatch.logs.catalog import Catalog
from runwatch.logs.format import Format
from runwatch.logs.stream import LogStream
from runwatch.model.readings import LogChunk

_GRACE_S = 1.0
_S_A_BYTE = 2e-5  # many times what a sound pattern needs, even on short lines
_S_A_CHUNK = 5e-3


def is_too_slow(format: Format, entries: Iterable[object]) -> bool:
    """Only a signal stops a regular expression, so only the main thread can find out."""
    if threading.current_thread() is not threading.main_thread():
        return False
    new_stream = partial(LogStream, Catalog([format], []))
    streams: defaultdict[object, LogStream] = defaultdict(new_stream)
    left_s = _GRACE_S
    for chunk in (entry for entry in entries if isinstance(entry, LogChunk)):
        stream = new_stream() if chunk.preview else streams[chunk.log, chunk.generation]
        left_s = min(left_s, _GRACE_S) + _S_A_CHUNK + _S_A_BYTE * len(chunk.data)
        started = time.process_time()
        try:
            with _at_most(left_s):
                deque(stream.feed(chunk.data), maxlen=0)
                stream.peek()
        except TimeoutError:
            return True
        if (left_s := left_s - (time.process_time() - started)) <= 0:
            return True
    return False


@contextmanager
def _at_most(processor_s: float) -> Iterator[None]:
    def interrupt(*_: object) -> None:
        raise TimeoutError

    before = signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, processor_s)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)

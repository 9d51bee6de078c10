"""The probe's CPU time over 30 s, and its peak memory, under the real app at a 2 s interval.

The SSH host has 2,000 idle processes, 8 ranks that share a log, and a stand-in for npu-smi whose
own time is left out. The peer runs there meanwhile: `tail -f` on the log, and `watch` on the `ps`
by which one would look for the ranks, with the time of its children.
"""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.goals import Row
from benchmarks.nodes import LOG, start_ranks, step_line
from benchmarks.watched import app_on, cpu_seconds, find_process, one_host, peak_megabytes
from tests.support.waiting import wait_for

_PROCESSES = 2000
_STEPS = 1234
_SETTLE_S = 6
_SECONDS = 30
_GOAL_PERCENT = 1
_GOAL_MB = 30


def measure(scratch: Path) -> Iterator[Row]:
    with one_host(scratch) as (cluster, host):
        host.run(f"for _ in $(seq {_PROCESSES}); do sleep 3600 </dev/null >/dev/null 2>&1 & done")
        start_ranks(host, 0, 1, _STEPS)
        host.start("TERM=xterm exec watch -n 2 'ps -eo pid,stat,args | grep train'")
        host.start(f"exec tail -f {LOG}")
        peers = [find_process(host, words) for words in ("^watch", "^tail")]
        with app_on(cluster, host.name, scratch) as screen:
            wait_for(lambda: f"{_STEPS:,}" in screen(), "the run")
            probe = find_process(host, "runwatch-probe")
            time.sleep(_SETTLE_S)

            def used() -> tuple[float, float, float]:
                theirs = sum(cpu_seconds(pid, with_children=True) for pid in peers)
                return time.monotonic(), cpu_seconds(probe), theirs

            before = used()
            for step in range(_STEPS + 1, _STEPS + _SECONDS + 1):
                with (host.home / LOG).open("a") as log:
                    log.write(step_line(step))
                time.sleep(1)
            seconds, ours_s, theirs_s = (new - old for new, old in zip(used(), before, strict=True))
            wait_for(lambda: f"{_STEPS + _SECONDS:,}" in screen(), "the last step")
            percent, megabytes = 100 * ours_s / seconds, peak_megabytes(probe)
        yield Row(
            f"The probe, on a node with {_PROCESSES:,} processes",
            f"{percent:.2f} % of a core, {megabytes:.0f} MB",
            f"`watch ps` and `tail -f`: {100 * theirs_s / seconds:.2f} %",
            f"at most {_GOAL_PERCENT} % and {_GOAL_MB} MB",
            percent <= _GOAL_PERCENT and megabytes <= _GOAL_MB,
        )

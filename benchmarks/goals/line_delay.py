"""From the write of a step line on an SSH host until it, or a later one, shows in the real app.

The app runs in tmux at a 2 s interval. A line is written at every reading of the pane, some 20 ms
apart, for 16 s, so that one always falls just after the probe has looked: the worst case.
"""

import re
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.goals import Row
from benchmarks.nodes import LOG, start_ranks, step_line
from benchmarks.watched import INTERVAL_S, app_on, one_host
from tests.support.waiting import wait_for

_STEPS = 1234
_SECONDS = 16
_PAUSE_S = 0.015
_SLACK_S = 0.2
_STEP = re.compile(r"step ([\d,]+) of 100,000")


def measure(scratch: Path) -> Iterator[Row]:
    with one_host(scratch) as (cluster, host):
        start_ranks(host, 0, 1, _STEPS)
        with app_on(cluster, host.name, scratch) as screen, (host.home / LOG).open("a") as log:
            wait_for(lambda: _step_on(screen()) == _STEPS, "the run")
            written: list[float] = []
            delays: list[float] = []
            end = time.monotonic() + _SECONDS
            while time.monotonic() < end or len(delays) < len(written):
                if time.monotonic() > end + _SECONDS:
                    raise TimeoutError("a line never reached the screen")
                if time.monotonic() < end:
                    written.append(time.monotonic())
                    print(step_line(_STEPS + len(written)), end="", file=log, flush=True)
                shown = max(0, _step_on(screen()) - _STEPS)
                delays += [time.monotonic() - at for at in written[len(delays) : shown]]
                time.sleep(_PAUSE_S)
    yield Row(
        "A line written on a node",
        f"on screen after {median(delays):.2f} s (median), {max(delays):.2f} s at worst",
        "",
        f"within one interval plus {_SLACK_S} s: {INTERVAL_S + _SLACK_S} s",
        max(delays) <= INTERVAL_S + _SLACK_S,
    )


def _step_on(screen: str) -> int:
    found = _STEP.search(screen)
    return int(found[1].replace(",", "")) if found else 0

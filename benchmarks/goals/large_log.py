"""Wall time and peak memory of `--once` on a generated Megatron log in the page cache.

The log has 250,000 steps of 11 figures, and nine lines in ten are other output. lnav indexes it
with `lnav -n -q`; `grep | awk` averages the loss. Each figure is the median of three runs. The two
logs of ten times the size, one with more steps and one with more other output, are read once each.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.big_log import STEPS, big_log
from benchmarks.commands import RUNWATCH, Cost, cost_of, median_cost
from benchmarks.goals import Row

_MEAN_LOSS = """grep 'lm loss' "$0" | awk -F 'lm loss: ' '{ sum += $2 } END { print sum / NR }'"""
_MAX_MEGABYTES = 250
_SLACK = 1.2  # for noise
_TENFOLD_OTHER_LINES = 120


def measure(scratch: Path) -> Iterator[Row]:
    cost_of(scratch, RUNWATCH, "--once", "--demo")  # compiles the bytecode
    with big_log(scratch) as log:
        ours = _read(3, scratch, log, STEPS)
        awk = median_cost(3, scratch, "sh", "-c", _MEAN_LOSS, log)
        lnav = median_cost(3, scratch, "lnav", "-n", "-q", log) if shutil.which("lnav") else None
        yield Row(
            f"`--once` on {_described(log, STEPS)}",
            f"{ours}; {ours.seconds / awk.seconds:.1f} times `grep | awk`",
            f"lnav: {lnav or 'not installed'}; `grep | awk`: {awk.seconds:.1f} s",
            f"no slower than lnav; under {_MAX_MEGABYTES} MB",
            lnav is not None and ours.seconds <= lnav.seconds and ours.megabytes < _MAX_MEGABYTES,
        )
    with big_log(scratch, steps=10 * STEPS) as log:
        yield _beside_itself(ours, scratch, log, 10 * STEPS)
    with big_log(scratch, other_lines=_TENFOLD_OTHER_LINES) as log:
        yield _beside_itself(ours, scratch, log, STEPS)


def _beside_itself(small: Cost, scratch: Path, log: Path, steps: int) -> Row:
    large = _read(1, scratch, log, steps)
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    return Row(
        f"The same on {_described(log, steps)}",
        str(large),
        f"itself: {time:.1f} times the time, {memory:.1f} times the memory",
        "time linear; memory follows steps, not bytes",
        time <= 10 * _SLACK and memory <= steps / STEPS * _SLACK,
    )


def _read(rounds: int, scratch: Path, log: Path, steps: int) -> Cost:
    cost = median_cost(rounds, scratch, RUNWATCH, "--once", log)
    assert f"steps 1-{steps:,}" in cost.output, cost.output
    return cost


def _described(log: Path, steps: int) -> str:
    return f"a {log.stat().st_size / 1e6:,.0f} MB log of {steps:,} steps"

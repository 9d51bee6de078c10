"""Wall time from launch to exit, the median of 11 runs. The small log has 1,000 Megatron steps.

Bytecode is compiled beforehand, as pip does when it installs.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.big_log import big_log
from benchmarks.commands import RUNWATCH, cost_of, median_cost
from benchmarks.goals import Row


def measure(scratch: Path) -> Iterator[Row]:
    with big_log(scratch, steps=1000, other_lines=1) as log:
        assert "step 1,000 " in cost_of(scratch, RUNWATCH, "--once", log).output
        for work, arguments, goal_s in (
            ("`--version`", ["--version"], 0.15),
            ("`--once` on a small log", ["--once", str(log)], 0.5),
        ):
            seconds = median_cost(11, scratch, RUNWATCH, *arguments).seconds
            yield Row(work, f"{seconds:.2f} s", "", f"{goal_s} s", seconds <= goal_s)

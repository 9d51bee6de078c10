"""Run a command as its user would, and tell what it cost."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

RUNWATCH = Path(sys.executable).with_name("runwatch")
# A child starts out with its parent's peak memory, so a small process stands in between.
_METER = """
import json, resource, subprocess, sys, time
began = time.monotonic()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True)
seconds = time.monotonic() - began
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024e-6, done.stdout]))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.megabytes:.0f} MB"


def fresh_user(scratch: Path) -> dict[str, str]:
    """An environment with an empty home, in which bytecode is kept, as it is once installed."""
    ours = ("XDG_", "PYTHONDONTWRITEBYTECODE", "TMUX")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"HOME": str(scratch), "PYTHONPYCACHEPREFIX": str(scratch / "bytecode")}


def cost_of(scratch: Path, *command: str | Path) -> Cost:
    report = subprocess.check_output(
        [sys.executable, "-c", _METER, *command], stdin=subprocess.DEVNULL, env=fresh_user(scratch)
    )
    return Cost(*json.loads(report))


def median_cost(rounds: int, scratch: Path, *command: str | Path) -> Cost:
    return sorted(cost_of(scratch, *command) for _ in range(rounds))[rounds // 2]

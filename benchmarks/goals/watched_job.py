"""The mean step time of one real torchrun job, in turns of 4 s with and without a watcher.

Two ranks train on the CPU without a pause, on an SSH host. A watched turn has a new `--headless`
runwatch at a 2 s interval, and starts once that has caught up. runwatch itself shares the
machine's cores, which on a cluster it would not. Noise is twice the standard error of the
difference between the turns' means.
"""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import fmean, variance

from benchmarks.commands import RUNWATCH, fresh_user
from benchmarks.goals import Row
from benchmarks.watched import INTERVAL_S, one_host
from tests.support.cluster import Cluster
from tests.support.host import Host
from tests.support.waiting import wait_for

_JOB = Path(__file__).parents[1] / "timed_job.py"
_TURNS = "UWWUUWWUUW"  # unwatched and watched, in an order that cancels a drift
_TURN_S = 4


def measure(scratch: Path) -> Iterator[Row]:
    means: dict[str, list[float]] = {"U": [], "W": []}
    with one_host(scratch) as (cluster, host):
        host.start(
            f"GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 {sys.executable} -m torch.distributed.run"
            f" --nproc-per-node 2 --master-addr {host.name} {_JOB} 2>&1 | tee train.log"
        )
        log = host.home / "train.log"
        wait_for(lambda: log.exists() and "step 20 " in log.read_text(), "the job", 150)
        for turn in _TURNS:
            with _watching(cluster, host, scratch) if turn == "W" else nullcontext():
                means[turn].append(_mean_step_ms(log))
    watched, unwatched = fmean(means["W"]), fmean(means["U"])
    noise = 2 * sum(variance(turns) / len(turns) for turns in means.values()) ** 0.5
    yield Row(
        "A real `torchrun` job, watched",
        f"{watched:.1f} ms a step ({watched - unwatched:+.1f}; noise ±{noise:.1f})",
        f"unwatched: {unwatched:.1f} ms",
        "the same within noise",
        watched - unwatched <= noise,
    )


@contextmanager
def _watching(cluster: Cluster, host: Host, scratch: Path) -> Iterator[None]:
    command = (RUNWATCH, "-F", cluster.ssh_config, "--headless", "--interval", INTERVAL_S)
    watcher = cluster.start(*command, host.name, env=fresh_user(scratch))
    if not any("running" in line.lower() for line in watcher.stdout):
        raise RuntimeError("runwatch ended without seeing the job")
    yield
    watcher.kill()
    watcher.wait()
    wait_for(lambda: "runwatch-probe" not in host.run("ps -eww -o args"), "the probe's end")


def _mean_step_ms(log: Path) -> float:
    began = time.monotonic()
    time.sleep(_TURN_S)
    clocks = map(float, re.findall(r"clock ([\d.]+)\n", log.read_text()))
    ends = [clock for clock in clocks if clock >= began]
    return 1000 * (ends[-1] - ends[0]) / (len(ends) - 1)

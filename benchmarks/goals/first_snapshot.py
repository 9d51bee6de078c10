"""64 OpenSSH servers on this machine, each with a process table, 8 ranks and a log of its own.

The ranks are `sleep`, and `npu-smi` is a `cat` of its table. runwatch takes `--once`; the peers
run `npu-smi info; tail` through `ssh`, 32 at a time. The better of two runs counts.
The hosts share this machine's cores with the client, which real nodes do not, so the client's
own CPU time, with that of its children, stands beside the wall time.
"""

import json
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import fresh_user
from benchmarks.goals import Row
from benchmarks.nodes import LOG, RANKS_A_NODE, start_ranks
from tests.support.cluster import RUNWATCH, Cluster

HOSTS = 64
_STEPS = 1000
_ROUNDS = 2
_LOOK = f"npu-smi info; tail ~/{LOG}"


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s (client's CPU {self.cpu_s:.1f} s)"


def measure(scratch: Path) -> Iterator[Row]:
    with Cluster(scratch) as cluster:
        hosts = [cluster.add_host(f"node{number + 1:03}") for number in range(HOSTS)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda n: start_ranks(hosts[n], n, HOSTS, _STEPS), range(HOSTS)))
        rounds = [_round(cluster) for _ in range(_ROUNDS)]
    ours, xargs, pdsh = map(min, zip(*rounds, strict=True))
    yield Row(
        f"First full snapshot of {HOSTS} SSH hosts",
        str(ours),
        f"`xargs -P 32 ssh` {xargs}; pdsh {pdsh}",
        "no slower than either",
        ours.wall_s <= min(xargs.wall_s, pdsh.wall_s),
    )


def _round(cluster: Cluster) -> list[Cost]:
    names, config = list(cluster.hosts), cluster.ssh_config
    ours, said = _timed(cluster, RUNWATCH, "-F", config, "--once", "--format", "json", *names)
    (run,) = json.loads(said)["runs"]
    assert run["step"] == _STEPS
    assert sum(bool(rank["mem_used_bytes"]) for rank in run["ranks"]) == HOSTS * RANKS_A_NODE
    costs = [ours]
    for peer in (
        ("xargs", "-P", "32", "-I{}", "ssh", "-n", "-F", config, "{}", _LOOK),
        ("pdsh", "-R", "ssh", "-w", ",".join(names), _LOOK),
    ):
        cost, said = _timed(cluster, *peer)
        assert said.count("Process id") == HOSTS
        costs.append(cost)
    return costs


def _timed(cluster: Cluster, *command: object) -> tuple[Cost, str]:
    environment = fresh_user(cluster.folder) | {"PDSH_SSH_ARGS_APPEND": f"-F {cluster.ssh_config}"}
    began, cpu_s = time.monotonic(), _children_cpu_s()
    done = cluster.run(*command, input="\n".join(cluster.hosts), env=environment)
    assert done.returncode == 0, done.stderr
    return Cost(time.monotonic() - began, _children_cpu_s() - cpu_s), done.stdout


def _children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime

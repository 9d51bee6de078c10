"""`--headless` at the default interval, with 512 real SSH sessions to one OpenSSH server.

The client is wholly real. The probes are not: each session leads to one process that plays the
frames of a real probe, with that node's name and ranks, and with counts and device figures that
change at every look. One node's log grows by a step an interval. CPU time is taken over 30 s once
all hosts are in; memory is the peak by then.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import fresh_user
from benchmarks.goals import Row
from benchmarks.nodes import RANKS_A_NODE, start_ranks
from benchmarks.player import PORT
from tests.support.cluster import RUNWATCH, Cluster
from tests.support.waiting import wait_for

HOSTS = 512
_LOGINS_S = 300
_SETTLE_S = 6
_WATCH_S = 30
_RELAY = f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{PORT}; cat <&3 & exec cat >&3'"


def measure(scratch: Path) -> Iterator[Row]:
    with Cluster(scratch) as cluster:
        client = _watch(cluster)
        time.sleep(_SETTLE_S)
        began, cpu_s = time.monotonic(), _cpu_s(client.pid)
        time.sleep(_WATCH_S)
        share = (_cpu_s(client.pid) - cpu_s) / (time.monotonic() - began)
        megabytes = _peak_bytes(client.pid) / 1e6
        complaints = len((scratch / "complaints").read_text().splitlines())
        assert client.poll() is None
    yield Row(
        f"Watching {HOSTS} hosts of {RANKS_A_NODE} ranks",
        f"{100 * share:.0f} % of a core, {megabytes:.0f} MB; complaints about hosts: {complaints}",
        "",
        "at most 15 % of a core and 400 MB",
        share <= 0.15 and megabytes <= 400 and not complaints,
    )


def _watch(cluster: Cluster) -> subprocess.Popen:
    """Returns when every node has sent its log."""
    folder = cluster.folder
    start_ranks(cluster.add_host("model"), 0, 1, steps=1)
    gate = cluster.add_host("gate", f"ForceCommand {_RELAY}")
    config = folder / "nodes_config"
    config.write_text(
        f"Host node*\n  HostName gate\n  Port {gate.port}\n{cluster.ssh_config.read_text()}"
    )
    shell = ("ssh", "-F", config, "model", "sh")
    played = folder / "played"
    with played.open("w") as file:
        cluster.start(sys.executable, "-m", "benchmarks.player", HOSTS, *shell, stdout=file)
    wait_for(played.read_text, "the player")
    names = [f"node{number + 1:03}" for number in range(HOSTS)]
    with (folder / "events").open("w") as events, (folder / "complaints").open("w") as complaints:
        client = cluster.start(
            *(RUNWATCH, "-F", config, "--headless", *names),
            stdout=events,
            stderr=complaints,
            env=fresh_user(folder),
        )
    wait_for(lambda: set(played.read_text().split()) >= set(names), "all nodes", _LOGINS_S)
    return client


def _cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _peak_bytes(pid: int) -> int:
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])

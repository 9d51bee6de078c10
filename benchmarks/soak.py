"""The real app in tmux, against SSH hosts whose connections, logs and job are disturbed in turn.

`python -m benchmarks.soak [MINUTES]` prints a row at the end of each healthy stretch.
"""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.host import Host
from tests.support.stand_ins import install_npu_smi, install_nvidia_smi

STRETCH_S = 40
TOOLS = {"node01": install_npu_smi, "node02": install_nvidia_smi, "node03": install_npu_smi}
# The step follows the clock, so a restarted job goes on and the screen's lag can be told.
RANK = """
import os, random, sys, time
while True:
    time.sleep(1 - time.time() % 1)
    step = int(time.time()) - int(sys.argv[1])
    sum(range(200_000))
    if os.environ["RANK"] == "0":
        loss = 2 + 3 / step**0.3 + random.gauss(0, 0.01)
        print(f"step {step}/99999 | loss {loss:.4f} | lr 1e-3", flush=True)
"""
LAUNCH = """
export WORLD_SIZE=6 MASTER_ADDR=node01 MASTER_PORT=29500
for n in 0 1; do RANK=$(($1 + n)) LOCAL_RANK=$n python3 train.py $2 & done
wait
"""


def status(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"\n{field}:")[2].split()[0])


def usage(pid: int) -> tuple[float, int, int]:
    """Megabytes, threads and descriptors."""
    descriptors = len(list(Path(f"/proc/{pid}/fd").iterdir()))
    return round(status(pid, "VmRSS") / 1024, 1), status(pid, "Threads"), descriptors


def processes(host: Host) -> dict[int, bytes]:
    """The command lines in the host's process table, by the ids that they have here."""
    seen = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            seen[int(entry.name)] = (entry / "ns/pid").readlink(), (entry / "cmdline").read_bytes()
    config = bytes(host.home / "sshd_config")
    tables = {table for table, line in seen.values() if line.startswith(b"sshd") and config in line}
    return {pid: line for pid, (table, line) in seen.items() if table in tables}


def probes(host: Host) -> list[int]:
    return [pid for pid, line in processes(host).items() if b"# runwatch-probe" in line]


class Soak:
    def __init__(self, cluster: Cluster) -> None:
        self.began = int(time.time())
        self.hosts = [cluster.add_host(name) for name in TOOLS]
        self.alerts = cluster.folder / "alerts.jsonl"
        self.alerts.touch()
        self._victims = cycle(self.hosts[:2])  # The last host's probe lives throughout.
        self._tmux = ["tmux", "-S", str(cluster.folder / "tmux"), "-f", "/dev/null"]
        for host in self.hosts:
            TOOLS[host.name](host.bin)
            (host.home / "train.py").write_text(RANK)
            (host.home / "launch.sh").write_text(LAUNCH)
        self._launch()
        self.unwatched = self.remote_processes()
        tell = f"cat >>{shlex.quote(str(self.alerts))}"
        app = [sys.executable, "-m", "runwatch", "-F", cluster.ssh_config, "--on-finding", tell]
        self.tmux("new-session", "-d", "-x120", "-y40", *cluster.inside(*app, *TOOLS))
        self.client = int(self.tmux("display", "-p", "#{pane_pid}"))

    def tmux(self, *words: str) -> str:
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True).stdout

    def cut(self) -> None:
        for probe in probes(next(self._victims)):
            with suppress(OSError):
                os.kill(status(probe, "PPid"), signal.SIGKILL)  # its sshd session

    def rotate(self) -> None:
        self.hosts[0].run("cp train.log train.log.1 && : >train.log")

    def restart(self) -> None:
        for host, group in zip(self.hosts, self._groups, strict=True):
            host.run(f"kill -- -{group}")
        self._launch()

    def remote_processes(self) -> int:
        """The fewest in a few looks, because the vendors' tools come and go."""
        looks = []
        for _ in range(4):
            looks.append([len(processes(host)) for host in self.hosts])
            time.sleep(0.4)
        return sum(map(min, zip(*looks, strict=True)))

    def standing(self) -> str:
        """What the screen says of the run, and how far behind the job that is."""
        screen = self.tmux("capture-pane", "-p")
        shown = re.search(r"step ([\d,]+) of", screen)
        behind = shown and int(time.time()) - self.began - int(shown[1].replace(",", ""))
        return f"{behind} steps behind: {' '.join(' '.join(screen.splitlines()[:3]).split())}"

    def _launch(self) -> None:
        self._groups = [
            host.start(f"exec sh launch.sh {2 * n} {self.began} >>train.log 2>&1")
            for n, host in enumerate(self.hosts)
        ]


def watch(soak: Soak, minutes: float) -> None:
    print("minute | after | client MB, threads, fds | each probe | remote processes | screen")
    done, told, last = Counter[str](), 0, "start"
    for disturb in cycle([soak.cut, soak.rotate, soak.cut, soak.restart]):
        time.sleep(STRETCH_S)
        remote, minute = soak.remote_processes(), (time.time() - soak.began) / 60
        each = []
        for probe in (probe for host in soak.hosts for probe in probes(host)):
            with suppress(OSError, IndexError):  # a probe's child, about to become a tool
                each.append(usage(probe))
        row = (f"{minute:.1f}", last, usage(soak.client), each, remote, soak.standing())
        print(*row, sep=" | ", flush=True)
        for line in soak.alerts.read_text().splitlines()[told:]:
            print(f"  alert after {last}: {json.loads(line)['text']!r}", flush=True)
            told += 1
        if minute >= minutes:
            break
        disturb()
        last = disturb.__name__
        done[last] += 1
    print(soak.tmux("capture-pane", "-p").rstrip())
    soak.tmux("send-keys", "q")
    time.sleep(10)
    print(f"{dict(done)}; {told} alerts")
    print(f"remote processes: {soak.unwatched} before, {soak.remote_processes()} after")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        os.environ |= {"XDG_CONFIG_HOME": folder, "XDG_STATE_HOME": folder}
        soak = Soak(cluster)
        try:
            watch(soak, float(sys.argv[1]) if sys.argv[1:] else 20)
        finally:
            soak.tmux("kill-server")


if __name__ == "__main__":
    main()

"""Start `train.py` across test hosts, the way people do: one torchrun a node, piped into tee."""

import importlib.util
import sys
from pathlib import Path

from tests.support.needs import missing
from tests.support.waiting import wait_for

TRAIN = Path(__file__).with_name("train.py")


def start_torchrun(hosts, *arguments, ranks_a_host=2):
    """Returns once the job has taken a few steps. Each host logs to `train.log` in its home."""
    if not importlib.util.find_spec("torch"):
        missing("PyTorch", "run `make test-cluster`")
    for number, host in enumerate(hosts):
        host.start(
            f"GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 {sys.executable} -m torch.distributed.run"
            f" --nnodes {len(hosts)} --node-rank {number} --nproc-per-node {ranks_a_host}"
            f" --master-addr {hosts[0].name} --master-port 6000"
            f" {TRAIN} {' '.join(arguments)} 2>&1 | tee train.log"
        )
    log = hosts[-1].home / "train.log"
    wait_for(lambda: log.exists() and "step 3/" in log.read_text(), "the third step", 150)

"""A real gloo job in which one rank skips a collective, on a real SSH host."""

import importlib.util

import pytest

from tests.support.cluster import Cluster
from tests.support.launches import PYTHON, worker_pids
from tests.support.needs import missing
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster

# gloo writes no dump by itself, so a thread does what NCCL's watchdog would.
JOB = """
import os, threading, time, torch, torch.distributed as dist
def dump():
    with open(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + str(rank), "wb") as file:
        file.write(torch._C._distributed_c10d._dump_fr_trace())
    open(f"dumped.{os.getpid()}.pid", "w").close()
dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(1, 21):
    dist.all_reduce(torch.ones(4))
    if rank == 0:
        print(f"step {step}/9000 | loss {3 - step / 9000:.4f}", flush=True)
    time.sleep(0.05)
threading.Timer(2, dump).start()
if rank != 1:
    dist.all_reduce(torch.ones(4))
time.sleep(600)
"""


def test_the_rank_that_skips_a_collective_is_named(tmp_path):
    if not importlib.util.find_spec("torch"):
        missing("PyTorch", "run `make test-cluster`")
    with Cluster(tmp_path) as cluster:
        host = cluster.add_host("node01")
        (host.home / "train.py").write_text(JOB)
        meeting = "MASTER_ADDR=127.0.0.1 MASTER_PORT=6001 GLOO_SOCKET_IFNAME=lo WORLD_SIZE=3"
        for rank in range(3):
            variables = f"{meeting} RANK={rank} LOCAL_RANK={rank} TORCH_FR_DUMP_TEMP_FILE=trace_"
            host.start(f"env {variables} {PYTHON} train.py > rank{rank}.log 2>&1")
        worker_pids(host, 3, "dumped")

        def find_cause():
            return cluster.snapshot("node01", "--hang-after", "3")["runs"][0]["cause"]

        cause = wait_for(find_cause, "a cause", 60)

    assert (cause["kind"], cause["rank"], cause["host"]) == ("hang", 1, "node01")
    assert "wait in all_reduce 21; rank 1 on node01 never began it" in cause["summary"]

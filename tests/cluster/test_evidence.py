"""Side evidence of real processes, fetched over SSH."""

import importlib.util
import json
import os
import sys

import pytest

from tests.support.cluster import Cluster
from tests.support.needs import missing
from tests.support.program import snapshot_of
from tests.support.waiting import wait_for

JOB = "MASTER_ADDR=node01 MASTER_PORT=6000 LOCAL_RANK=0"
WATCH = "node01", "node02", "--hang-after=1", "--interval=0.5"
# gloo writes no dump by itself, so a thread does what NCCL's watchdog would.
SKIPPING_JOB = """
import os, threading, time, torch, torch.distributed as dist

def dump():
    time.sleep(3)
    with open(f"{os.environ['TORCH_FR_DUMP_TEMP_FILE']}{rank}", "wb") as file:
        file.write(torch._C._distributed_c10d._dump_fr_trace())
    open(f"dumped{rank}", "w").close()

dist.init_process_group("gloo")
rank = dist.get_rank()
for step in range(1, 21):
    dist.all_reduce(torch.ones(4))
    if rank == 0:
        print(f"step {step}/600 | loss 2.5 | lr 1e-3", flush=True)
threading.Thread(target=dump).start()
if rank != 2:
    dist.all_reduce(torch.ones(4))
time.sleep(600)
"""
IDLE_RANK = """
import os, time
for step in range(1, 21):
    print(f"step {step}/600 | loss 2.5 | lr 1e-3", flush=True)
open("pid", "w").write(f"{os.getpid()}\\n")
time.sleep(600)
"""
LINK_ERROR = (
    "[ERROR] HCCL({pid},python3):2026-03-01-12:00:00.000.000 [heartbeat.cc:800][{pid}]"
    "[Heartbeat]cqe err status[12], time:[2026-03-01 12:00:00.000000], ip:[192.0.2.7]\n"
)


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.mark.cluster
def test_a_rank_that_skips_a_collective_is_named_from_real_dumps(cluster, tmp_path):
    if not importlib.util.find_spec("torch"):
        missing("PyTorch", "run `make test-cluster`")
    first, second = map(cluster.add_host, ["node01", "node02"])
    hosts = [first, first, second]
    for rank, host in enumerate(hosts):
        (host.home / f"train{rank}.py").write_text(SKIPPING_JOB)
    for host, ranks in ((first, "0 1"), (second, "2")):
        host.start(
            f"for rank in {ranks}; do {JOB} RANK=$rank WORLD_SIZE=3 GLOO_SOCKET_IFNAME=lo"
            " TORCH_FR_BUFFER_SIZE=2000 TORCH_FR_DUMP_TEMP_FILE=trace_"
            f" {sys.executable} train$rank.py > rank$rank.log 2>&1 & done; wait"
        )
    for rank, host in enumerate(hosts):
        wait_for((host.home / f"dumped{rank}").exists, "the dump", 150)

    live = cluster.snapshot(*WATCH, "--duration=3", "--record", tmp_path / "r")

    (run,) = live["runs"]
    assert (run["state"], run["cause"]["rank"], run["cause"]["host"]) == ("stalled", 2, "node02")
    assert "all_reduce" in str(run["cause"])
    assert snapshot_of("--replay", tmp_path / "r") == live


def start_with_plogs(cluster):
    """Two ranks that take some steps and then wait. Returns each one's host, pid and plog."""
    ranks = []
    for rank, host in enumerate(map(cluster.add_host, ["node01", "node02"])):
        (host.home / "train.py").write_text(IDLE_RANK)
        variables = f"{JOB} RANK={rank} WORLD_SIZE=2 ASCEND_PROCESS_LOG_PATH=cann"
        host.start(f"{variables} python3 train.py > train.log 2>&1")
        told = host.home / "pid"
        wait_for(lambda told=told: told.exists() and told.read_text().endswith("\n"), "the rank")
        pid = int(told.read_text())
        plog = host.home / f"cann/debug/plog/plog-{pid}_20260301120000000.log"
        plog.parent.mkdir(parents=True)
        ranks.append((host, pid, plog))
    return ranks


@pytest.mark.slow
def test_a_plog_is_found_by_its_ranks_id_and_an_earlier_jobs_is_not(cluster):
    (_, _, earlier), (_, _, own) = ranks = start_with_plogs(cluster)
    for _, pid, plog in ranks:
        plog.write_text(LINK_ERROR.format(pid=pid))
    os.utime(earlier, (0, 0))

    (run,) = cluster.snapshot(*WATCH, "--duration=3")["runs"]

    assert (run["cause"]["rank"], run["cause"]["host"]) == (1, "node02")
    assert str(own) in str(run["findings"])
    assert str(earlier) not in str(run)


@pytest.mark.slow
def test_a_plog_is_found_after_its_rank_has_died(cluster):
    _, (_, pid, plog) = ranks = start_with_plogs(cluster)
    module = [sys.executable, "-m", "tests.support.snapshot_stream"]
    snapshots = cluster.start(*module, cluster.ssh_config, "node01,node02").stdout

    def until(condition, what):
        def look():
            runs = json.loads(snapshots.readline())["runs"]
            return runs and condition(runs[0]) and runs[0]

        return wait_for(look, what, pause_s=0)

    until(lambda run: len(run["ranks"]) == 2 and run["step"], "both ranks")
    plog.write_text(LINK_ERROR.format(pid=pid))
    for host, each, _ in ranks:
        host.run(f"kill {each}")

    run = until(lambda run: str(plog) in str(run["findings"]), "the plog")

    assert (run["state"], run["cause"]["rank"]) == ("failed", 1)

"""The whole program against real OpenSSH servers, each with a written /sys/class and /dev."""

import json

import pytest

from tests.support.cluster import Cluster
from tests.support.sys_tree import write, write_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

TRAIN = """
import time
held = [open(f"/dev/infiniband/uverbs{number}") for number in range(3)]
open("up", "w").close()
time.sleep(600)
"""


def add_node(cluster, rank):
    tree = cluster.folder / f"tree{rank}"
    write_port(tree, 0)
    write_port(tree, 1, {"state": "1: DOWN"} if rank == 1 else {})
    write_port(tree, 2, {"state": "1: DOWN"})
    files = ["null", "urandom", *(f"infiniband/uverbs{number}" for number in range(3))]
    write(tree / "dev", dict.fromkeys(files, ""))
    # The two real devices are bound into the written /dev, which then takes its place.
    mounts = {str(tree / "dev" / name): f"/dev/{name}" for name in files[:2]}
    mounts |= {"/dev": tree / "dev", "/sys/class": tree / "class"}
    host = cluster.add_host(f"node0{rank + 1}", mounts=mounts)
    (host.home / "train.py").write_text(TRAIN)
    place = f"RANK={rank} LOCAL_RANK=0 WORLD_SIZE=3 MASTER_ADDR=node01 MASTER_PORT=6000"
    settings = f"NCCL_IB_HCA=mlx5_0,mlx5_1 NCCL_IB_TIMEOUT={18 if rank == 2 else 22}"
    host.start(f"{place} {settings} NCCL_OTHER=hunter{rank} python3 train.py > train.log; true")
    wait_for((host.home / "up").exists, "the rank")
    return host.name


def test_a_port_that_is_down_and_a_node_that_differs(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        snapshot = cluster.snapshot(*[add_node(cluster, rank) for rank in range(3)])

    [run] = snapshot["runs"]
    assert {each["kind"]: each["summary"] for each in run["findings"]} == {
        "link_fault": "Port mlx5_1:1 on node02 is down",
        "node_differs": "NCCL_IB_TIMEOUT is 18 on node03, and 22 on 2 other nodes",
    }
    assert "hunter" not in json.dumps(snapshot)

"""A real two-node torchrun job, watched over real OpenSSH."""

import json
import re
import sys

import pytest

from tests.support.cluster import Cluster
from tests.support.stand_ins import install_npu_smi, install_nvidia_smi, rank_memory_bytes
from tests.support.torchrun import start_torchrun

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        first, second = map(cluster.add_host, ["node01", "node02"])
        install_npu_smi(first.bin, devices=2)
        install_nvidia_smi(second.bin, devices=2)
        start_torchrun([first, second])
        yield cluster


def test_a_snapshot_has_every_rank_its_memory_and_the_loss(cluster):
    snapshot = cluster.snapshot("node01", "node02")

    (run,) = snapshot["runs"]
    assert (run["state"], run["world_size"], run["total_steps"]) == ("running", 4, 5000)
    assert run["step_count"] == run["step"]
    assert f"loss {run['latest']['loss']:.4f}" in (cluster.folder / "node02/train.log").read_text()
    assert [(r["rank"], r["host"], r["device"], r["mem_used_bytes"]) for r in run["ranks"]] == [
        (rank, f"node0{1 + rank // 2}", rank % 2, rank_memory_bytes(rank)) for rank in range(4)
    ]
    assert [host["devices"][0]["vendor"] for host in snapshot["hosts"]] == ["ascend", "nvidia"]


def test_the_app_shows_the_same(cluster):
    wanted = ["loss", *(f"{rank_memory_bytes(rank) / 2**30:.1f}/" for rank in range(4))]
    viewer = [sys.executable, "-m", "tests.support.viewer", cluster.ssh_config]

    done = cluster.run(*viewer, "node01,node02", json.dumps(wanted))

    assert done.returncode == 0, done.stdout + done.stderr
    rows = re.findall(r"(\d) +(node0\d) +\d +[\d.]+/", done.stdout)
    assert rows == [(str(rank), f"node0{1 + rank // 2}") for rank in range(4)]
    assert re.search(r"loss \d+\.\d", done.stdout)

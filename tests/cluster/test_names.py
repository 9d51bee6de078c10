"""Names and free devices of real processes on a real SSH host."""

import pytest

from tests.support.cluster import Cluster
from tests.support.host import USER
from tests.support.launches import PYTHON, WORKER, worker_pids
from tests.support.stand_ins import install_nvidia_smi

pytestmark = pytest.mark.cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


def test_an_idle_host_is_a_normal_report(cluster):
    install_nvidia_smi(cluster.add_host("node01").bin, devices=4, foreign=[(1, 99999, 30000)])
    done = cluster.runwatch("--once", "node01")
    assert (done.returncode, done.stderr) == (0, "")
    assert "CUDA_VISIBLE_DEVICES=0,2,3  1 held by a process out of sight" in done.stdout


def test_runs_are_named_and_no_other_value_leaves_the_node(cluster):
    host = cluster.add_host("node01")
    (host.home / "train.py").write_text(WORKER)
    host.start(
        f"RANK=0 LOCAL_RANK=0 {PYTHON} -u train.py --run_name sft-7b --note hunter2 > a.log 2>&1"
    )
    host.start(f"{PYTHON} -u train.py --output_dir dpo/checkpoints > b.log 2>&1")
    lone = next(
        pid
        for pid in worker_pids(host, 2)
        if "--output_dir" in host.processes()[pid]  # it holds a device, and has no variable
    )
    install_nvidia_smi(host.bin, devices=4, foreign=[(2, lone, 30000)])
    recording = cluster.folder / "names.rec"
    snapshot = cluster.snapshot("node01", "--record", recording)
    runs = {run["name"]: run for run in snapshot["runs"]}
    assert runs.keys() == {"sft-7b", "dpo"}
    assert (runs["dpo"]["user"], runs["dpo"]["script"]) == (USER, "train.py")
    assert [(rank["rank"], rank["device"]) for rank in runs["dpo"]["ranks"]] == [(0, 2)]
    assert [each["free"] for each in snapshot["hosts"][0]["devices"]] == [False, True, False, True]
    replayed = cluster.runwatch("--replay", recording, "--run", "sft-7b", "--format", "markdown")
    assert "Run sft-7b" in replayed.stdout
    assert "hunter2" not in replayed.stdout

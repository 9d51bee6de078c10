"""A real torchrun job is killed, and resumed with a new log."""

import importlib.util
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.needs import missing
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster

TRAIN = Path(__file__).parents[1] / "support" / "train_resumable.py"
TIMEOUT_S = 300


def launch(host, log, arguments):
    host.start(
        f"GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 {sys.executable} -m torch.distributed.run"
        f" --nproc-per-node 2 --master-addr {host.name} --master-port 6000"
        f" {TRAIN} {arguments} > {log} 2>&1; touch {log}-ended"
    )


@pytest.mark.parametrize("wrong_weights", [False, True], ids=["cleanly", "from wrong weights"])
def test_only_a_resume_from_wrong_weights_is_a_mismatch(tmp_path, wrong_weights):
    if not importlib.util.find_spec("torch"):
        missing("PyTorch", "run `make test-cluster`")
    with Cluster(tmp_path) as cluster:
        host = cluster.add_host("node01")
        pid = host.home / "pid.0"
        launch(host, "first.log", "--wait-at 110")
        wait_for(lambda: pid.exists() and pid.read_text(), "step 110", TIMEOUT_S)
        host.run(f"kill -KILL {pid.read_text()}")
        wait_for((host.home / "first.log-ended").exists, "the job's death", TIMEOUT_S)
        launch(host, "second.log", "--resume step-80.pt" + " --wrong-weights" * wrong_weights)
        wait_for((host.home / "second.log-ended").exists, "the job's end", TIMEOUT_S)

        snapshot = cluster.snapshot(f"node01:{host.home}/*.log")

    (training,) = snapshot["trainings"]
    runs = {run["id"]: run for run in snapshot["runs"]}
    first, second = (runs[id] for id in training["runs"])
    assert (first["state"], second["state"]) == ("failed", "finished")
    assert (second["continues"], training["steps_lost"]) == (first["id"], 30)
    for holder in (training, second):
        kinds = [finding["kind"] for finding in holder["findings"]]
        assert ("resume_mismatch" in kinds) == wrong_weights

"""The whole program against a real OpenSSH server whose device tools misbehave."""

import pytest

from tests.support.cluster import Cluster
from tests.support.stand_ins import install_npu_smi, install_nvidia_smi
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_lost_gpu_an_old_driver_and_a_running_monitor(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        lost, busy = cluster.add_host("lost"), cluster.add_host("busy")
        said = "Unable to determine the device handle for GPU0000:22:00.0: Unknown Error"
        install_nvidia_smi(lost.bin, fail=(15, said))
        install_nvidia_smi(busy.bin, old_driver=True)
        install_npu_smi(busy.bin)
        (busy.home / "npu-smi").write_text("touch watching; sleep 600; true\n")
        busy.start("sh ./npu-smi info watch")
        wait_for((busy.home / "watching").exists, "the monitor")

        snapshot = cluster.snapshot("lost", "busy")

    (finding,) = snapshot["findings"]
    assert (finding["kind"], finding["severity"]) == ("hardware", "critical")
    assert "0000:22:00.0 on lost" in finding["summary"]
    (host,) = (each for each in snapshot["hosts"] if each["name"] == "busy")
    assert [each["vendor"] for each in host["devices"]] == ["ascend"] * 2 + ["nvidia"] * 2

"""A real rank that dies without a word, under `--headless --until-done --fail-on critical`."""

import json

import pytest

from tests.support.cluster import RUNWATCH, Cluster

pytestmark = pytest.mark.slow

RANK = """
import os, sys, time
open("pid", "w").write(str(os.getpid()))
for step in range(1, 143):
    print(f"step {step}{sys.argv[1]} | loss {2 + 1 / step:.4f}")
print("Saving checkpoint ... done", flush=True)
time.sleep(600)
"""
JOB = "RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 MASTER_ADDR=localhost MASTER_PORT=1"


@pytest.mark.parametrize(
    ("total", "ending", "status", "state", "words"),
    [
        ("/100000", "kill", 1, "failed", "All ranks ended at step 142 of 100,000"),
        ("", "kill", 0, "unknown", "ended, and nothing tells how"),
        ("", "reboot", 1, "failed", "node01 rebooted"),
    ],
)
def test_it_is_never_called_finished(tmp_path_factory, total, ending, status, state, words):
    folder = tmp_path_factory.mktemp("cluster")
    boot_id, alerts = folder / "boot_id", folder / "alerts"
    boot_id.write_text("first\n")
    with Cluster(folder) as cluster:
        host = cluster.add_host("node01", mounts={"/proc/sys/kernel/random/boot_id": boot_id})
        (host.home / "rank.py").write_text(RANK)
        # In a subshell, so that the shell's "Killed" stays out of the log.
        host.start(f"({JOB} exec python3 rank.py '{total}' >train.log 2>&1)")
        watch = cluster.start(
            *(RUNWATCH, "-F", cluster.ssh_config, "node01", "--interval", "0.5"),
            *("--headless", "--format", "json", "--until-done", "--duration", "120"),
            *("--fail-on", "critical", "--on-finding", f"cat >>{alerts}"),
        )
        events = map(json.loads, watch.stdout)
        assert any(event.get("state") == "running" for event in events)

        if ending == "kill":
            host.run("kill -KILL $(cat pid)")
        else:
            host.power_off()
            boot_id.write_text("second\n")
            host.boot()

        runs = [event for event in events if event["event"] == "run"]
        assert watch.wait() == status
    assert (runs[-1]["state"], bool(runs[-1]["ended_at"])) == (state, True)
    assert words in alerts.read_text()
    assert "finished" not in alerts.read_text()

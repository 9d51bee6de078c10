"""Faults injected into a real two-node torchrun job, while runwatch watches it."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.torchrun import start_torchrun
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster


class Watched:
    """The job, and what a runwatch that stays connected says of it."""

    def __init__(self, cluster, *arguments):
        self.cluster = cluster
        self.hosts = [cluster.add_host(name) for name in ("node01", "node02")]
        start_torchrun(self.hosts, *arguments)
        module = [sys.executable, "-m", "tests.support.snapshot_stream"]
        self._lines = cluster.start(*module, cluster.ssh_config, "node01,node02").stdout
        self.seen = []
        self.ranks = self.until(lambda run: len(run["ranks"]) == 4 and run["step"])["ranks"]

    def until(self, condition):
        def look():
            runs = json.loads(self._lines.readline())["runs"]
            self.seen += runs
            return runs and condition(runs[0]) and runs[0]

        return wait_for(look, "the run to change", 100, pause_s=0)

    def inject(self, fault, rank):
        host = self.hosts[rank // 2]
        if fault.isupper():
            host.run(f"kill -{fault} {self.ranks[rank]['pid']}")
        else:
            (host.home / "order").write_text(fault)
            (host.home / "order").rename(host.home / f"fault.{rank}")


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def blame(run):
    return run["cause"]["kind"], run["cause"]["rank"], run["cause"]["host"]


def alarms(run):
    return [finding["kind"] for finding in run["findings"] if finding["severity"] != "info"]


@pytest.mark.parametrize(
    ("fault", "kind"), [("exception", "exception"), ("KILL", "killed"), ("segfault", "segfault")]
)
def test_a_crash_is_traced_to_its_rank_live_and_in_the_morning(cluster, fault, kind):
    job = Watched(cluster)
    job.inject(fault, rank=2)

    job.until(lambda run: all(rank["state"] in ("exited", "failed") for rank in run["ranks"]))
    for host in job.hosts:
        wait_for(lambda host=host: "train.py" not in str(host.processes()), "torchrun to end")
    run = job.until(lambda run: run["cause"] and run["cause"]["kind"] == kind)

    assert (run["state"], blame(run), alarms(run)) == ("failed", (kind, 2, "node02"), [kind])
    (later,) = cluster.snapshot("node01", "node02")["runs"]
    assert (later["state"], blame(later)) == ("failed", (kind, 2, "node02"))


def test_a_nan_is_found_while_the_job_runs(cluster):
    job = Watched(cluster)
    job.inject("nan", rank=1)

    run = job.until(alarms)

    log = (job.hosts[1].home / "train.log").read_text().splitlines()
    first = next(line for line in log if "loss nan" in line)
    assert (run["state"], alarms(run)) == ("running", ["nan"])
    assert first.startswith(f"step {run['findings'][0]['step']}/")


def test_a_stopped_rank_is_named(cluster):
    job = Watched(cluster)
    job.inject("STOP", rank=1)

    run = job.until(lambda run: run["cause"])

    assert (run["state"], blame(run)) == ("stalled", ("hang", 1, "node01"))


def test_a_sleeping_rank_is_named_and_its_stack_says_where(cluster):
    job = Watched(cluster)
    job.inject("sleep", rank=3)
    assert blame(job.until(lambda run: run["cause"])) == ("hang", 3, "node02")
    assert Path(sys.executable).with_name("py-spy").exists()

    (run,) = cluster.snapshot("node01", "node02", "--stacks")["runs"]

    assert blame(run) == ("hang", 3, "node02")
    assert "rank 3 on node02 is in fetch_batch (train.py:" in run["cause"]["summary"]
    assert run["stacks"]["summary"].startswith("3 ranks wait in all_reduce; rank 3 is in fetch")


def test_a_profile_names_nobody_in_a_healthy_job_and_then_the_slowed_rank(cluster):
    hosts = [cluster.add_host(name) for name in ("node01", "node02")]
    start_torchrun(hosts, "--pause", "0.8")

    (healthy,) = cluster.snapshot("node01", "node02", "--profile", "8")["runs"]
    (hosts[1].home / "fault.2").write_text("slow")
    (slowed,) = cluster.snapshot("node01", "node02", "--profile", "12")["runs"]

    assert "straggler" not in alarms(healthy)
    assert healthy["profile"]["summary"].startswith("the 4 ranks spend their time alike")
    assert "in main (train.py:" in healthy["profile"]["summary"]
    (finding,) = (each for each in slowed["findings"] if each["kind"] == "straggler")
    assert (finding["ranks"], finding["host"]) == ([2], "node02")
    assert "in decode_images (train.py:" in finding["summary"]
    assert [group["ranks"] for group in slowed["profile"]["groups"]] == [[2], [0, 1, 3]]


def test_buffered_output_and_a_long_checkpoint_raise_nothing(cluster):
    job = Watched(cluster, "--buffered", "--checkpoint-at", "50")

    job.until(lambda run: run["step"] > 60)

    assert not any(alarms(run) or run["cause"] for run in job.seen)

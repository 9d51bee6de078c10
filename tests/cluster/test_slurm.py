"""Jobs on a real slurmctld and two real slurmd."""

import json
import os
import shlex
import sys

import pytest

from tests.support.cluster import RUNWATCH, Cluster
from tests.support.scene import megatron
from tests.support.slurm import NODES, Slurm
from tests.support.stand_ins import install_nvidia_smi
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster


def step_line(step):
    return megatron(step).partition("]")[2]  # without its date, long past


# Rank 0 prints five steps. Each rank then waits for a file that bids it fail.
TRAIN = f"""
import os, pathlib, time
rank, job = int(os.environ["SLURM_PROCID"]), os.environ["SLURM_JOB_ID"]
if rank == 0:
    print({"".join(map(step_line, range(1, 6)))!r}, end="")
pathlib.Path(f"{{job}}.up{{rank}}").touch()
while not os.path.exists(f"{{job}}.fail{{rank}}"):
    time.sleep(0.1)
raise ValueError("a bad batch")
"""
PYTHON = shlex.quote(os.path.realpath(sys.executable))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        slurm = Slurm(cluster)
        (slurm.work / "train.py").write_text(TRAIN)
        for node in NODES:
            install_nvidia_smi(cluster.hosts[node].bin, devices=2)
        yield slurm


@pytest.fixture
def slurm(started):
    # This test's own state folder, or the logs of earlier tests' jobs would be remembered.
    started.environment["XDG_STATE_HOME"] = os.environ["XDG_STATE_HOME"]
    keys = started.cluster.authorized_keys.read_text()
    yield started
    started.cluster.authorized_keys.write_text(keys)
    started.clear()


def submit(slurm, *options, srun="srun"):
    script = f"{srun} {PYTHON} -u train.py"
    return slurm.submit(script, "--nodes=2", "--ntasks-per-node=2", *options)


def train(slurm, *options, srun="srun"):
    job = submit(slurm, *options, srun=srun)
    wait_for(lambda: len(list(slurm.work.glob(f"{job}.up*"))) == 4, "the ranks")
    wait_for(lambda: any("5/" in f.read_text() for f in slurm.work.glob(f"*{job}*.out")), "steps")
    return job


def places(run):
    return [(rank["rank"], rank["host"]) for rank in run["ranks"]]


def our_steps(slurm):
    return slurm.ask("scontrol", "show", "step").count("Name=runwatch")


def start_watching(slurm, job, seconds):
    options = ["--slurm", job, "--format=json", "--interval=0.5", f"--duration={seconds}"]
    config = slurm.cluster.ssh_config
    return slurm.cluster.start(RUNWATCH, "-F", config, *options, env=slurm.environment)


ALL = [(0, "node01"), (1, "node01"), (2, "node02"), (3, "node02")]


def test_only_the_named_jobs_ranks_are_shown(slurm):
    pattern = "o %x %5j %N %u %n %t %J %s 100%% [a].out"
    job, other = train(slurm, "--job-name=a b", f"--output={pattern}"), train(slurm)
    snapshot = slurm.snapshot("--slurm", job)
    [run] = snapshot["runs"]
    assert (run["id"], run["state"], run["step"]) == (f"slurm:{job}.0", "running", 5)
    assert places(run) == ALL
    assert [(host["name"], host["state"]) for host in snapshot["hosts"]] == [
        (node, "ok") for node in NODES
    ]
    assert our_steps(slurm) == 0
    assert len(run["logs"]) == 1
    without_slurm = slurm.snapshot(*NODES)["runs"]
    found = {run["id"]: (places(run), run["step"], len(run["logs"])) for run in without_slurm}
    assert found == {f"slurm:{id}.0": (ALL, 5, 1) for id in (job, other)}


def test_closed_ssh_is_made_up_for_by_one_step_a_node(slurm, monkeypatch):
    job = train(slurm, "--gres=gpu:2")
    slurm.cluster.authorized_keys.write_text("")
    # What a shell in another allocation would hold. srun passes the PATH on.
    tools = slurm.cluster.hosts["node01"].bin
    changes = {"SLURM_LABELIO": "1", "SLURM_NTASKS": "8", "PATH": f"{tools}:/usr/bin:/bin"}
    monkeypatch.setattr(slurm, "environment", slurm.environment | changes)
    snapshot = slurm.snapshot("--slurm", job)
    monkeypatch.undo()
    assert [(host["state"], len(host["devices"])) for host in snapshot["hosts"]] == [("ok", 2)] * 2
    [run] = snapshot["runs"]
    assert (run["state"], run["step"], places(run)) == ("running", 5, ALL)
    wait_for(lambda: our_steps(slurm) == 0, "runwatch's steps to end")
    next_step = slurm.ask("srun", "--overlap", f"--jobid={job}", "-N1", "-n1", "env")
    assert "SLURM_STEP_ID=3" in next_step.splitlines()
    assert f"StepId={job}.0 " in slurm.ask("scontrol", "show", "step")


def test_via_takes_the_place_of_ssh(slurm):
    job = train(slurm)
    via = f"srun --overlap --unbuffered --jobid={job} -N1 -n1 -w {{host}}"
    [run] = slurm.snapshot("--slurm", job, "--via", via)["runs"]
    assert (run["step"], places(run)) == (5, ALL)


def test_a_pending_job_is_reported_then_waited_for_then_seen_to_end(slurm):
    job = submit(slurm, "--hold")
    done = slurm.runwatch("--slurm", job, "--once")
    assert done.returncode == 0
    assert f"Slurm job {job} is waiting to start (JobHeldUser)" in done.stdout
    slurm.cluster.authorized_keys.write_text("")
    watcher = start_watching(slurm, job, 15)
    slurm.ask("scontrol", "release", job)
    wait_for(lambda: our_steps(slurm) == 2, "runwatch to reach the nodes")
    slurm.ask("scancel", job)
    snapshot = json.loads(watcher.communicate()[0])
    [run] = snapshot["runs"]
    assert (run["state"], run["cause"]["kind"]) == ("failed", "scheduler")
    assert snapshot["hosts"] == []


def test_a_label_names_the_rank_and_an_ended_job_needs_no_node(slurm):
    job = train(slurm, "--error=%j errors.err", srun="srun --label")
    (slurm.work / f"{job}.fail1").touch()
    wait_for(lambda: "1: ValueError" in (slurm.work / f"{job} errors.err").read_text(), "an error")
    [run] = slurm.snapshot("--slurm", job)["runs"]
    assert [f["ranks"] for f in run["findings"] if "a bad batch" in f["summary"]] == [[1]]
    for rank in range(4):
        (slurm.work / f"{job}.fail{rank}").touch()
    slurm.wait_until(job, "FAILED")
    snapshot = slurm.snapshot("--slurm", job)
    [run] = snapshot["runs"]
    assert (snapshot["hosts"], run["state"], run["step"]) == ([], "failed", 5)
    assert run["cause"]["kind"] == "exception"
    assert "a bad batch" in run["cause"]["summary"]


@pytest.mark.parametrize(
    ("command", "state", "words"),
    [
        ("scancel {job}", "CANCELLED", "was cancelled"),
        ("scontrol requeuehold {job}", "PENDING", "requeued"),
        ("scontrol update nodename=node02 state=down reason=test", "NODE_FAIL", "a node failed"),
    ],
)
def test_the_end_state_is_the_cause(slurm, command, state, words):
    job = train(slurm, "--requeue" if state == "PENDING" else "--no-requeue")
    slurm.ask(*command.format(job=job).split())
    slurm.wait_until(job, state, "REQUEUE_HOLD")
    [run] = slurm.snapshot("--slurm", job)["runs"]
    assert (run["state"], run["cause"]["kind"], run["step"]) == ("failed", "scheduler", 5)
    assert words in run["cause"]["summary"]


def test_an_arrays_task_is_named_and_found(slurm):
    array = slurm.submit(f"echo '{step_line(1000).strip()}'", "--array=1-2", "-wnode01")
    wait_for(lambda: not slurm.ask("squeue", "--noheader"), "the array")
    done = slurm.runwatch("--slurm", array)
    assert (done.returncode, f"--slurm {array}_" in done.stderr) == (2, True)
    for task in (1, 2):
        [run] = slurm.snapshot("--slurm", f"{array}_{task}")["runs"]
        assert (run["state"], run["step"]) == ("finished", 1000)
        assert f"slurm-{array}_{task}.out" in str(run["logs"])


def test_an_unknown_job_is_one_line(slurm):
    done = slurm.runwatch("--slurm", "99999")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "knows no job 99999" in done.stderr

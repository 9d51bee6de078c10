"""The real trainers on real SSH hosts, compared with what each job records about itself."""

import csv
import io
import os
import time
from pathlib import Path

import pytest

from tests.support.cluster import Cluster
from tests.support.live import Live
from tests.support.stand_ins import install_nvidia_smi
from tests.support.trainers import Job
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]

TO_LOG = "> train.log 2>&1"


@pytest.fixture(autouse=True)
def no_stalls(private_user_folders):
    """However long a busy machine keeps a job at its gate."""
    folder = Path(os.environ["XDG_CONFIG_HOME"], "runwatch")
    folder.mkdir()
    (folder / "config.toml").write_text("[findings.hang]\nleast_silence_s = 3600\n")


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def host(cluster):
    return cluster.add_host("node01")


def the_run(cluster):
    snapshot = cluster.snapshot(*cluster.hosts)
    assert snapshot["problems"] == []
    (run,) = snapshot["runs"]
    return run


def series(cluster, targets, metrics):
    """Each metric's values by step, as runwatch read them."""
    table = cluster.runwatch("--once", "--format", "csv", *targets).stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    return [{row["step"]: float(row[name]) for row in rows if row[name]} for name in metrics]


def as_printed(recorded):
    """Trainers print four digits, or three decimals."""
    return pytest.approx(recorded, abs=6e-4)


def places(ranks):
    return [(rank["rank"], rank["host"], rank["pid"]) for rank in ranks]


def progress(run):
    return run["state"], run["step"], run["total_steps"]


def put_on_a_device(host, record):
    """Only the vendor's tool tells that a single process trains."""
    install_nvidia_smi(host.bin, foreign=[(0, record["pid"], 900)])


def assert_finished_as_recorded(cluster, record):
    assert progress(the_run(cluster)) == ("finished", record["step"], record["total_steps"])
    recorded = record["metrics"]
    assert series(cluster, cluster.hosts, recorded) == list(map(as_printed, recorded.values()))


def test_the_trainer_with_its_defaults(cluster, host):
    job = Job(cluster, ranks=1, gates=[19, 20, 505])
    job.start(host, f"python train_transformers.py trainer max_steps=510 {TO_LOG}")
    job.run_to(19)
    time.sleep(6)  # at least: a bar with no label counts once it has shown itself to be a long one
    (record,) = job.run_to(20)
    put_on_a_device(host, record)

    run = the_run(cluster)

    assert progress(run) == ("running", 20, 510)
    assert "loss" not in run["latest"]

    (record,) = job.run_to(505)
    run = the_run(cluster)

    assert progress(run) == ("running", 505, 510)
    assert [rank["pid"] for rank in run["ranks"]] == [record["pid"]]
    assert run["latest"]["loss"] == as_printed(record["metrics"]["loss"]["500"])
    assert_finished_as_recorded(cluster, job.finish()[0])


def test_the_trainer_resumed_into_the_same_log_after_ctrl_c(cluster, host):
    job = Job(cluster, ranks=1, gates=[25])
    # Its losses wait in a buffer until the next checkpoint, far from their steps' frames.
    settings = "max_steps=60 logging_steps=5 save_steps=20 learning_rate=0.01"
    command = f"python train_transformers.py trainer {settings}"
    job.start(host, f"{command} {TO_LOG}")
    (first,) = job.run_to(25)
    job.interrupt()
    job.start(host, f"{command} resume_from_checkpoint=out/checkpoint-20 >> train.log 2>&1")
    (second,) = job.finish()

    # The log alone, since the checkpoints' trainer_state.json has the steps too.
    (losses,) = series(cluster, [host.home / "train.log"], ["loss"])

    assert first["metrics"]["loss"].keys() & second["metrics"]["loss"].keys() == {"25"}
    assert losses == as_printed(first["metrics"]["loss"] | second["metrics"]["loss"])


def test_the_trainers_checkpoints_are_found_in_its_output_folder(cluster, host):
    job = Job(cluster, ranks=1, gates=[45])
    settings = "max_steps=70 logging_steps=5 save_steps=20"
    job.start(host, f"python -u train_transformers.py trainer {settings} {TO_LOG}")
    (record,) = job.run_to(45)
    put_on_a_device(host, record)
    (host.home / "out/checkpoint-60").mkdir()  # as if half written

    checkpoint = the_run(cluster)["checkpoint"]

    assert checkpoint["step"] == 40
    assert checkpoint["path"].endswith("/out/checkpoint-40")
    job.finish()


def test_sft_with_evaluations_under_accelerate(cluster, host):
    job = Job(cluster, ranks=2, gates=[20, 25])
    launcher = "accelerate launch --multi_gpu --num_processes 2"
    settings = "max_steps=40 ddp_backend=gloo eval_strategy=steps eval_steps=20"
    job.start(host, f"{launcher} train_transformers.py sft {settings} 2>&1 | tee train.log")
    job.run_to(20)

    assert wait_for(lambda: the_run(cluster)["activity"], "an activity", 300, 3) == "evaluating"

    records = job.run_to(25)
    run = the_run(cluster)

    assert progress(run) == ("running", 25, 40)
    assert (places(run["ranks"]), run["world_size"]) == (places(records), 2)
    assert (
        run["id"] == "node01:29500"
    )  # its address is loopback, which would join other hosts' jobs
    assert_finished_as_recorded(cluster, job.finish()[0])


def test_grpo(cluster, host):
    job = Job(cluster, ranks=1, gates=[25])
    job.start(host, f"python -u train_transformers.py grpo max_steps=30 {TO_LOG}")
    (record,) = job.run_to(25)
    put_on_a_device(host, record)

    run = the_run(cluster)

    assert progress(run) == ("running", 25, 30)
    assert run["latest"]["reward"] == as_printed(record["metrics"]["reward"]["20"])
    assert_finished_as_recorded(cluster, job.finish()[0])


def test_deepspeed_on_two_hosts(cluster):
    job = Job(cluster, ranks=2, gates=[25])
    for node, host in enumerate(map(cluster.add_host, ["node01", "node02"])):
        (host.home / "hostfile").write_text("node01 slots=1\nnode02 slots=1\n")
        launcher = f"deepspeed --hostfile hostfile --no_ssh --node_rank {node} --master_addr node01"
        job.start(host, f"{launcher} train_deepspeed.py {TO_LOG}")
    records = job.run_to(25)

    run = the_run(cluster)

    assert progress(run) == ("running", 25, 40)
    assert (places(run["ranks"]), run["world_size"]) == (places(records), 2)
    assert_finished_as_recorded(cluster, job.finish()[0])


def test_lightning_under_hydra_on_two_hosts(cluster):
    job = Job(cluster, ranks=4, gates=[70])
    settings = "+strategy=ddp +num_nodes=2 +devices=2 +max_epochs=2"
    for node, host in enumerate(map(cluster.add_host, ["node01", "node02"])):
        place = f"MASTER_ADDR=node01 MASTER_PORT=6000 NODE_RANK={node}"
        job.start(host, f"{place} python -u train_lightning.py {settings} {TO_LOG}")
    records = job.run_to(70)

    run = the_run(cluster)

    assert (places(run["ranks"]), run["world_size"]) == (places(records), 4)
    # The Rich bar writes to a file only at the end. metrics.csv has every 50th step, from 0.
    assert (run["state"], run["step"]) == ("running", 49)
    assert run["latest"]["loss"] == as_printed(records[0]["metrics"]["loss"]["50"])

    record = job.finish()[0]
    run = the_run(cluster)

    assert progress(run) == ("finished", record["step"], record["total_steps"])
    for name, values in record["metrics"].items():
        assert run["latest"][name] == as_printed(values["100"])


def test_lightnings_rich_bar_in_tmux(cluster, host):
    job = Job(cluster, ranks=1, gates=[230])
    # Neither this name nor a logger tells of training: there is only the bar.
    script = "cp train_lightning.py main.py; python main.py"
    job.start_in_tmux(host, f"{script} +max_epochs=2 +logger=false")
    (record,) = job.run_to(230)
    put_on_a_device(host, record)
    wait_for(lambda: " 30/200 " in host.run("tmux -S socket capture-pane -p"), "the bar")

    run = the_run(cluster)

    assert progress(run) == ("running", 230, 400)
    assert run["latest"]["loss"] == as_printed(record["metrics"]["loss"]["230"])

    live = Live(cluster, "node01")
    live.until(lambda seen: seen["runs"], "the run")
    job.finish()
    (run,) = live.until(lambda seen: seen["runs"][0]["ended_at"], "its end")["runs"]

    assert progress(run) == ("finished", 400, 400)

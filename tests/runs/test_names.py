"""What a run is called."""

import json

import pytest

from runwatch.engine.filters import RunFilter
from runwatch.model.readings import LogId
from runwatch.outputs.redaction.redactor import Redactor
from runwatch.outputs.reports.formats import render
from tests.support.scene import Scene, megatron_log, process

STEPS = megatron_log([2.5, 2.4, 2.3])


def job(number, **stated):
    place = {"pid": 100 + number, "launcher_pid": 100 + number, "rendezvous": None}
    return process(0, world_size=1, **place, **{"user": "alice", "script": "train.py"} | stated)


def names(scene):
    return {run.id: run.name for run in scene.snapshot().runs}


@pytest.mark.parametrize(
    ("stated", "name"),
    [
        ({"run_name": "sft-7b", "job_name": "night", "output_folder": "/data/a"}, "sft-7b"),
        ({"job_name": "night", "output_folder": "/data/llama"}, "night"),
        ({"job_name": "bash", "output_folder": "/data/llama/checkpoints"}, "llama"),
        ({"output_folder": "/x/vit/outputs/2026-03-01", "working_folder": "/x/vit"}, "vit"),
        ({"working_folder": "/home/alice", "log": LogId("gpu01", "/home/alice/dpo.log")}, "dpo"),
        ({"working_folder": "/data/alice", "script": "tools/distil.py"}, "distil"),
        ({"working_folder": "/home/alice"}, "gpu01:train.py"),
        ({"run_name": "a\x1b[31mb\nc"}, "ab c"),
    ],
)
def test_a_live_run_takes_the_first_name_that_tells(stated, name):
    scene = Scene()
    scene.ranks("gpu01", job(1, **stated))
    if log := stated.get("log"):
        scene.write(STEPS, log.path, log.host)
    assert (scene.run().name, scene.run().user) == (name, "alice")


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("logs/sft-7b.log.gz", "sft-7b"),
        ("/data/llama/logs/train_20260301_120000.log", "llama"),
        ("vit/wandb/run-20260301_120000-ab12/files/output.log", "vit"),
        ("wandb/run-20260301_120000-ab12/files/output.log", "run-20260301_120000-ab12"),
        ("/home/alice/train.log", "train.log"),
        ("slurm-4130.out", "slurm-4130"),
        ("-", "stdin"),
        ("/dev/fd/63", "pipe-63"),
    ],
)
def test_a_saved_log_is_named_by_its_path(path, name):
    assert Scene().write(STEPS, path).run().name == name


def test_namesakes_add_what_differs_or_else_a_number():
    scene = Scene()
    sweep = [job(n, job_name="sweep", output_folder=f"/data/big/lr{n}") for n in (1, 2)]
    scene.ranks("gpu01", *sweep, job(3, run_name="sft"), job(4, run_name="sft"))
    assert sorted(names(scene).values()) == ["sft", "sft#2", "sweep/lr1", "sweep/lr2"]


def test_a_run_keeps_its_name_when_a_namesake_starts():
    scene = Scene()
    scene.ranks("gpu01", job(1, run_name="sft"))
    assert names(scene) == {"gpu01:pid101": "sft"}
    scene.ranks("gpu02", job(2, run_name="sft"))
    assert names(scene) == {"gpu01:pid101": "sft", "gpu02:pid102": "sft/gpu02"}


def test_a_whole_name_chooses_its_run_although_another_holds_it():
    scene = Scene()
    scene.ranks("gpu01", job(1, run_name="sft"), job(2, run_name="sft-long"))
    for wanted, id in (("sft", "gpu01:pid101"), ("long", "gpu01:pid102")):
        assert [run.id for run in RunFilter(wanted)(scene.snapshot()).runs] == [id]


def test_a_part_of_an_id_chooses_its_run_although_a_name_holds_it():
    scene = Scene()
    scene.ranks("gpu01", job(1, run_name="sft"), job(2, run_name="resnet101"))
    assert [run.id for run in RunFilter("101")(scene.snapshot()).runs] == ["gpu01:pid101"]


def test_names_and_scripts_are_redacted():
    scene = Scene()
    scene.ranks("gpu01", job(1, run_name="alice-sft-gpu01", script="/home/alice/train.py"))
    redactor = Redactor()
    redactor.add_targets("gpu01")
    [run] = json.loads(render(redactor(scene.snapshot()), "json"))["runs"]
    assert (run["name"], run["user"]) == ("USER-1-sft-HOST-1", "USER-1")
    assert run["script"] == "/home/USER-1/train.py"

import json
from dataclasses import replace

import numpy as np
import pytest

from runwatch.findings.policy import Policy
from runwatch.findings.trainings import tracker
from runwatch.findings.trainings.tracker import TrainingTracker
from runwatch.model.checkpoint import Checkpoint
from runwatch.model.readings import LogId
from runwatch.model.snapshot import Snapshot
from runwatch.outputs.reports.formats import render
from tests.support.scene import Scene, megatron_log
from tests.support.trainings import ECC, course, launch, trained

CKPT = "/data/ckpt"


def chains(*runs):
    return [training.runs for training in trained(*runs).trainings]


def kinds(*runs):
    (training,) = trained(*runs).trainings
    return [(each.kind, each.severity) for each in training.findings]


def test_launches_are_joined_with_their_lost_steps_and_goodput():
    snapshot = trained(
        launch("c", 1001, 2000, at=20_000, loads=CKPT, state="finished"),
        launch("a", 1, 680, saves=CKPT),
        launch("b", 501, 1320, at=10_000, loads=CKPT, saves=CKPT),
    )

    (training,) = snapshot.trainings
    assert training.runs == ("a", "b", "c")
    assert {run.id: run.continues for run in snapshot.runs} == {"a": None, "b": "a", "c": "b"}
    assert [each.steps_lost for each in training.launches] == [180, 320, 0]
    assert training.goodput == pytest.approx(20_000 / 30_000)
    assert (training.time.lost_steps_s, training.time.restarts_s) == pytest.approx((5000, 5000))


@pytest.mark.parametrize(
    ("first", "second", "folder", "name"),
    [
        ("sft-7b-4101", "sft-7b-4117", CKPT, "sft-7b"),
        ("sft", "sft#2", CKPT, "sft"),
        ("slurm-4101", "slurm-4117", "/data/llama/ckpt/iter_0000600", "llama"),
        ("slurm-4101", "slurm-4117", "/home/alice/ckpt", "slurm-4101"),
    ],
)
def test_it_is_named_by_what_its_launches_share(first, second, folder, name):
    snapshot = trained(launch(first, 1, 680, saves=folder), launch(second, 501, 900, at=9000))
    assert [each.name for each in snapshot.trainings] == [name]


def test_half_a_hosts_name_is_no_name():
    first = launch("sft/lab-01", 1, 680, logs=(LogId("lab-01", "sft.log"),))
    (training,) = trained(first, launch("sft/lab-02", 501, 900, at=9000)).trainings
    assert training.name == "sft"


def test_two_trainings_never_share_a_name():
    snapshot = trained(
        launch("sft-1", 1, 680),
        launch("sft-2", 501, 900, at=9000),
        launch("sft-3", 1, 1680, total_steps=3000),
        launch("sft-4", 1501, 1900, at=20_000, total_steps=3000),
    )
    assert [each.name for each in snapshot.trainings] == ["sft-1", "sft-3"]


def test_a_silent_resume_is_told_by_its_first_step():
    assert chains(launch("a", 1, 680), launch("b", 501, 900, at=9000)) == [("a", "b")]


def test_goodput_is_unknown_without_times():
    (training,) = trained(launch("a", 1, 680, at=None), launch("b", 501, 900, at=None)).trainings
    assert (training.steps_lost, training.goodput) == (180, None)


def test_retries_of_one_checkpoint_stay_in_the_training_even_without_a_step():
    stepless = launch("c", 501, 500, loads=CKPT, cause=ECC)
    snapshot = trained(
        launch("a", 1, 680, saves=CKPT),
        launch("b", 501, 600, at=9000, loads=CKPT, cause=ECC),
        stepless,
        launch("d", 501, 900, at=12_000, loads=CKPT),
    )

    (training,) = snapshot.trainings
    assert (training.runs, training.steps_lost) == (("a", "b", "c", "d"), 280)
    assert [run.continues for run in snapshot.runs] == [None, "a", "a", "a"]


def test_a_rollback_loses_the_steps_of_every_launch_that_it_goes_back_on():
    (training,) = trained(
        launch("a", 1, 680, saves=CKPT),
        launch("b", 501, 900, at=9000, loads=CKPT, saves=CKPT),
        launch("c", 301, 400, at=20_000, loads=CKPT, saves=CKPT),
    ).trainings
    assert [(each.run, each.steps_lost) for each in training.launches] == [
        ("a", 380),
        ("b", 400),
        ("c", 0),
    ]


NO_CHAINS = {
    "a rerun": [launch("b", 1, 900, at=9000)],
    "a fine-tune": [launch("b", 1, 900, at=9000, resumed_from=Checkpoint(500, CKPT))],
    "an evaluation": [launch("b", 501, 500, loads=CKPT, state="finished")],
    "another folder": [launch("b", 501, 900, at=9000, loads="/data/other")],
    "another total": [launch("b", 501, 900, at=9000, total_steps=900)],
    "at the same time": [launch("b", 501, 900, at=6000, loads=CKPT)],
    "two fit": [launch("b", 1, 700, saves="/data/b"), launch("c", 501, 900, at=9000)],
    "forks side by side": [launch(n, 501, 900, at=9000, loads=CKPT, saves=n) for n in "bcd"],
    "forks in turn": [
        launch(name, 501, 900, at=at, loads=CKPT, state="finished")
        for name, at in (("b", 9000), ("c", 20_000))
    ],
}


@pytest.mark.parametrize("others", NO_CHAINS.values(), ids=NO_CHAINS)
def test_these_continue_nothing(others):
    assert chains(launch("a", 1, 680, saves=CKPT), *others) == []


def test_the_path_picks_the_parent_among_a_sweep():
    sweep = [launch(f"t{n}", 1, 680, saves=f"/out/t{n}") for n in range(300)]
    resumed = launch("b", 501, 900, at=9000, resumed_from=Checkpoint(500, "/out/t7/checkpoint-500"))
    assert chains(*sweep, resumed) == [("t7", "b")]


def noisy(first, last, seed, share, memory=0.0):
    """`memory` is how much of one step's noise the next one keeps."""
    noise = np.random.default_rng(seed).normal(0, share, last - first + 1)
    for index in range(1, len(noise)):
        noise[index] += memory * noise[index - 1]
    return course(first, last) * np.exp(noise)


@pytest.mark.parametrize("died_at", [500, 505, 512, 680])
@pytest.mark.parametrize(("share", "memory"), [(0.005, 0), (0.05, 0), (0.4, 0), (0.02, 0.5)])
def test_another_data_order_is_no_mismatch(died_at, share, memory):
    for seed in range(25):
        first = launch("a", 1, died_at, losses=noisy(1, died_at, seed, share, memory))
        second = launch("b", 501, 600, at=9000, losses=noisy(501, 600, seed + 99, share, memory))
        assert kinds(first, second) == []


@pytest.mark.parametrize(
    ("died_at", "factor", "seed"),
    [(680, 1.02, None), (680, 0.98, None), (680, 1.2, 7), (500, 1.5, 7)],
    ids=["same batches", "lower", "other batches", "leap"],
)
def test_an_offset_or_a_leap_is_a_mismatch(died_at, factor, seed):
    losses = noisy(1, 680, 1, 0.03)
    again = losses[500:600] if seed is None else noisy(501, 600, seed, 0.03)
    first = launch("a", 1, died_at, losses=losses[:died_at])
    assert kinds(first, launch("b", 501, 600, at=9000, losses=again * factor)) == [
        ("resume_mismatch", "warning")
    ]


def test_a_changed_setting_explains_a_mismatch_and_is_set_beside_the_step_time():
    first = launch("a", 1, 680, settings={"lr": 0.001, "precision": "bf16"})
    higher = course(501, 600) * 1.2
    second = launch("b", 501, 600, at=9000, losses=higher, seconds=8, settings={"lr": 0.01})

    assert kinds(first, second) == [("resume_mismatch", "info")]
    assert (
        "launch 2 changed learning rate from 0.001 to 0.01; "
        "the step time went from 10.00 s to 8.00 s (-20%)"
    ) in render(trained(first, second), "text")


@pytest.mark.parametrize(("factor", "first", "found"), [(1, 61, 0), (1.1, 61, 1), (1.1, 1, 0)])
def test_a_resume_within_one_log_is_judged_too(factor, first, found):
    log = megatron_log(course(1, 80)) + megatron_log(course(first, 120) * factor, first)
    findings = Scene().write(log).run().findings
    assert [each.kind for each in findings].count("resume_mismatch") == found


def test_a_mismatch_can_be_switched_off():
    log = megatron_log(course(1, 80)) + megatron_log(course(61, 120) * 1.1, 61)
    run = Scene(policy=Policy(switched_off=frozenset({"resume_mismatch"}))).write(log).run()
    assert "resume_mismatch" not in [each.kind for each in run.findings]


def failing(causes, last_steps=(680, 1320, 1700)):
    starts = (1, 501, 1001) if len(set(last_steps)) > 1 else (1, 501, 501)
    return [
        launch(f"r{n}", starts[n], last_steps[n], at=n * 10_000, cause=cause)
        for n, cause in enumerate(causes)
    ]


def test_a_node_that_fails_again_is_named_in_the_run_where_it_did():
    snapshot = trained(*failing([ECC, ECC]))

    (finding,) = snapshot.trainings[0].findings
    assert (finding.kind, finding.host, finding.active) == ("repeated_failure", "node02", True)
    assert "--exclude=node02" in finding.advice
    assert [run.findings for run in snapshot.runs] == [(), (finding,)]


def test_other_repeats_and_what_is_none():
    oom, ended = replace(ECC, kind="oom"), replace(ECC, kind="scheduler")
    repeated = [("repeated_failure", "warning")]
    assert kinds(*failing([oom] * 2, (680, 680))) == repeated
    assert kinds(*failing([oom] * 3)) == repeated
    assert kinds(*failing([oom] * 2)) == []
    assert kinds(*failing([ended] * 3)) == []
    assert kinds(*failing([ECC, replace(ECC, host="node03")])) == []


def test_json_joins_the_runs():
    document = json.loads(render(trained(*failing([ECC, ECC])), "json"))

    (training,) = document["trainings"]
    assert (training["runs"], training["steps_lost"]) == (["r0", "r1"], 180)
    assert [run["continues"] for run in document["runs"]] == [None, "r0"]


def test_new_steps_do_not_link_the_runs_again(monkeypatch):
    with_trainings, first = TrainingTracker(), launch("a", 1, 680)
    with_trainings(Snapshot(0, runs=(first, launch("b", 501, 600, at=9000, state="running"))))
    monkeypatch.setattr(tracker, "find_chains", None)

    later = Snapshot(0, runs=(first, launch("b", 501, 610, at=9000, state="running")))

    assert with_trainings(later).trainings[0].launches[1].last_step == 610

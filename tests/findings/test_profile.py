"""Sampled stacks, from py-spy's text to the profile and the straggler."""

import random
from dataclasses import replace

import pytest

from runwatch.collectors.probe.stacks import main_samples, record_arguments
from runwatch.findings.detectors.straggler import _joined
from runwatch.model.devices import Device, DeviceProcess
from runwatch.model.findings import Evidence
from runwatch.model.readings import StackReading
from runwatch.model.stacks import Frame, SampledStack, Samples, Stack
from runwatch.outputs.redaction.redactor import Redactor
from tests.support.scene import Scene, process

TORCH = "/venv/lib/python3.11/site-packages/torch"
LOOP = Frame("train", "/work/train.py", 88)
WAIT = (Frame("all_reduce", f"{TORCH}/distributed/distributed_c10d.py", 9), LOOP)
RECV = (Frame("recv", f"{TORCH}/distributed/distributed_c10d.py", 9), LOOP)
BACKWARD = (Frame("backward", f"{TORCH}/autograd/__init__.py", 9), LOOP)
LOAD = (Frame("__next__", f"{TORCH}/utils/data/dataloader.py", 9), LOOP)
SAVE = (Frame("save", f"{TORCH}/serialization.py", 9), LOOP)
WORK = (Frame("forward", "/work/model.py", 12), LOOP)
AUGMENT = (Frame("resize", f"{TORCH}/nn/functional.py", 9), Frame("augment", "/work/data.py", 31))
USUAL = {WAIT: 92, WORK: 108}
SLOW = {WAIT: 22, WORK: 108, AUGMENT: 70}


def stack(rank, counts):
    if isinstance(counts, str):
        return Stack(4000 + rank, error=counts)
    frames = list({frame: None for frames in counts for frame in frames})
    stacks = (SampledStack(n, tuple(map(frames.index, each))) for each, n in counts.items())
    return Stack(4000 + rank, samples=Samples(tuple(frames), tuple(stacks)))


def job(size=4, **changes):
    scene = Scene()
    ranks = (process(rank, per_host=size, world_size=size, **changes) for rank in range(size))
    scene.ranks("node01", *ranks)
    return scene


def profiled(scene, *ranks):
    stacks = tuple(stack(rank, counts) for rank, counts in enumerate(ranks))
    scene.monitor.update(StackReading("node01", scene.now, stacks, 10, scene.now - 10))
    return scene.run()


def stragglers(run):
    return [finding for finding in run.findings if finding.kind == "straggler"]


def test_the_rank_that_waits_least_is_named_with_the_function_of_its_excess():
    run = profiled(job(), USUAL, USUAL, SLOW, USUAL)
    (finding,) = stragglers(run)
    assert (finding.ranks, finding.host, finding.active) == ((2,), "node01", True)
    assert "waits 11% of the time (its peers 46%)" in finding.summary
    assert "35% in augment (data.py:31)" in finding.summary
    assert [group.ranks for group in run.profile.groups] == [(2,), (0, 1, 3)]
    assert run.stacks is None


def test_peers_may_wait_in_the_backward_pass():
    run = profiled(job(2), {BACKWARD: 160, WORK: 40}, {BACKWARD: 40, WORK: 40, LOAD: 120})
    assert "in the data loader, from train (train.py:88)" in stragglers(run)[0].summary
    assert run.profile.groups[0].shares.loading == 0.6


def test_ranks_that_differ_by_chance_are_alike_and_their_place_is_told():
    draw = random.Random(1)
    loads = [sum(draw.random() < 0.6 for _ in range(200)) for _ in range(256)]
    run = profiled(job(256), *({LOAD: count, WAIT: 200 - count} for count in loads))
    assert not stragglers(run)
    assert run.profile.summary.startswith("the 256 ranks spend their time alike: 60% in the data")


@pytest.mark.parametrize(
    ("usual", "odd", "said"),
    [
        (USUAL, {SAVE: 92, WORK: 108}, "none clearly holds the others back"),
        ({RECV: 92, WORK: 108}, {WORK: 200}, "as a pipeline's stages do"),
        ({WAIT: 10, WORK: 10}, {WORK: 20}, "too few samples"),
    ],
)
def test_a_save_a_stage_or_a_few_samples_name_nobody(usual, odd, said):
    run = profiled(job(), odd, usual, usual, usual)
    assert not stragglers(run)
    assert said in run.profile.summary


def test_a_pipeline_of_known_depth_is_compared_stage_by_stage():
    scene = job(command="python pretrain.py --pipeline-model-parallel-size 2")
    first, last = {RECV: 150, WORK: 50}, {RECV: 10, WORK: 190}
    assert not stragglers(profiled(scene, first, first, last, last))
    (finding,) = stragglers(profiled(scene, first, {RECV: 50, WORK: 50, AUGMENT: 100}, last, last))
    assert finding.ranks == (1,)


@pytest.mark.parametrize(("util", "named"), [(99, 0), (40, 1)])
def test_a_rank_whose_device_is_busy_only_waits_for_it(util, named):
    scene = job()
    device = Device(vendor="nvidia", index=2, util_percent=util, processes=(DeviceProcess(4002),))
    scene.devices("node01", device)
    assert len(stragglers(profiled(scene, USUAL, USUAL, SLOW, USUAL))) == named


def test_nobody_is_named_until_all_have_answered():
    assert not stragglers(profiled(job(), USUAL, SLOW))


def test_the_finding_ages_and_takes_in_that_of_the_device():
    scene = job()
    (finding,) = stragglers(profiled(scene, USUAL, USUAL, SLOW, USUAL))
    (joined,) = _joined(finding, [replace(finding, evidence=(Evidence("a low clock"),))])
    assert joined.evidence == (*finding.evidence, Evidence("a low clock"))
    scene.now += 121
    assert not stragglers(scene.run())[0].active


def test_a_missing_py_spy_gets_one_line_which_is_redacted():
    scene = job()
    assert profiled(scene, *["no py-spy"] * 4).profile.problems == ("node01: no py-spy",)
    assert Redactor()(scene.snapshot()).runs[0].profile.problems == ("HOST-1: no py-spy",)


def test_only_the_main_thread_of_a_record_is_kept():
    record = b"""py-spy> Sampling process 20 times a second for 1 seconds.
thread (8): Thread-1 (pin);run (/lib/threading.py:9) 19
thread (7): MainThread;<module> (/my (old) work/t.py:4);f (/t.py:3) 12
thread (7): MainThread;<module> (/my (old) work/t.py:4) 7
py-spy> Wrote raw flamegraph data to '/dev/stdout'. Samples: 38 Errors: 0
"""
    assert main_samples(record, 7) == {
        "frames": [("f", "/t.py", 3), ("<module>", "/my (old) work/t.py", 4)],
        "stacks": [[12, [0, 1]], [7, [1]]],
    }


def test_a_long_profile_is_sampled_more_slowly():
    rates = [(a := record_arguments(seconds))[a.index("-r") + 1] for seconds in (5, 60, 600)]
    assert rates == ["20", "10", "1"]

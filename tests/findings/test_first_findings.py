import random
from itertools import zip_longest

from runwatch.model.readings import LogId
from tests.support.scene import Scene, megatron, megatron_log, process, read_log, traceback

OOM = "RuntimeError: NPU out of memory. Tried to allocate 2.00 GiB"
PEER = "RuntimeError: Connection closed by peer [10.0.0.2]:4711"


def noisy(count, level=2.0):
    chance = random.Random(3)
    return [level * chance.uniform(0.97, 1.03) for _ in range(count)]


def test_a_healthy_log_that_just_ends_is_unknown_and_raises_nothing():
    run = read_log(megatron_log(noisy(300)))
    assert (run.state, run.findings, run.eta_s) == ("unknown", (), None)


def test_a_loss_that_megatron_leaves_out_is_nan():
    (finding,) = read_log(megatron_log([2.0, 1.9, None, None])).findings
    assert (finding.kind, finding.severity, finding.step) == ("nan", "critical", 3)
    assert finding.evidence[-1].line == 3


def test_skipped_fp16_steps_are_not_nan():
    assert read_log(megatron_log([None] * 12, skipped=1) + megatron(13)).findings == ()


def test_a_spike_is_reported_with_its_recovery():
    (finding,) = read_log(megatron_log([*noisy(99), 5.0, 6.0, 4.0, 3.0, *noisy(50)])).findings
    assert (finding.kind, finding.step, finding.active) == ("loss_spike", 100, False)
    assert "back after 4 steps" in finding.summary


def test_the_rank_that_failed_is_named_among_interleaved_victims():
    tracebacks = [traceback(0, PEER), traceback(5, OOM), traceback(2, PEER)]
    mixed = zip_longest(*(text.splitlines(keepends=True) for text in tracebacks))
    run = read_log(megatron_log([2.0] * 3) + "".join(line for row in mixed for line in row))
    assert (run.state, run.cause.kind, run.cause.rank, run.cause.step) == ("failed", "oom", 5, 4)
    assert "/work/train.py" in run.findings[0].evidence[0].text
    assert run.findings[0].advice


def test_a_traceback_that_training_survived_is_no_alarm():
    run = read_log(megatron(1) + traceback(0, "KeyError: 3") + megatron_log([2.0] * 9, first=2))
    assert run.cause is None
    assert not any(finding.at_least("warning") for finding in run.findings)


def test_a_token_in_an_error_is_masked():
    run = read_log(traceback(0, "ValueError: bad login hf_" + "a1B2" * 8))
    assert "a1B2" not in repr(run.findings) + repr(run.cause)


def test_a_lost_host_is_a_finding_and_its_ranks_are_unknown():
    scene = Scene()
    scene.ranks("node01", process(0, log=LogId("node01", "/t.log")), process(1))
    scene.ranks("node02", process(2), process(3))
    scene.host("node02", "stale", "no answer for 12 s")
    run = scene.run()
    assert [(f.kind, f.host, f.ranks) for f in run.findings] == [("unreachable", "node02", (2, 3))]
    assert [rank.state for rank in run.ranks] == ["running", "running", "unknown", "unknown"]

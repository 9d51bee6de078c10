import math
import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from runwatch.cli.build_watch import build_watch
from runwatch.cli.modes.watch_loop import WatchLoop
from runwatch.findings.comparison.compare import compare
from runwatch.findings.comparison.tolerance import parse_tolerances
from runwatch.model.events import FindingEvent
from runwatch.model.options import Options
from runwatch.model.problem import Problem
from runwatch.model.steps import StepRange
from runwatch.outputs.reports.comparison import comparison_sentence
from tests.support.scene import megatron, megatron_log, read_log

LEVEL = [2.0] * 100


def run_of(losses, head=""):
    return replace(read_log(head + megatron_log(list(losses))), state="finished")


def judged(losses, baseline=LEVEL, tolerance="2%"):
    return compare(run_of(losses), run_of(baseline), parse_tolerances(tolerance))


@pytest.mark.parametrize(
    ("losses", "verdict", "shape"),
    [
        ([2.04] * 100, "pass", None),
        ([2.12] * 100, "fail", "from_start"),
        ([2.0] * 2 + [2.2] * 98, "fail", "after_few"),
        (np.linspace(2, 2.06, 100), "fail", "drift"),
        ([2.0] * 92 + [2.2] * 8, "fail", "jump"),
        ([2.0] * 99 + [math.nan], "fail", "non_finite"),
    ],
)
def test_the_verdict_and_its_shape(losses, verdict, shape):
    comparison = judged(losses)
    assert (comparison.verdict, comparison.shape) == (verdict, shape)


def test_the_step_to_examine_and_the_signed_drift():
    comparison = judged([2.0] * 50 + [1.8] * 50)
    assert (comparison.examine_step, comparison.drift_percent) == (51, pytest.approx(-10))


def test_steps_limit_what_is_judged():
    run = run_of([2.0] * 50 + [1.8] * 50)
    assert compare(run, run_of(LEVEL), {"loss": 2}, StepRange(1, 50)).verdict == "pass"


def test_every_fifth_record_is_compared_step_for_step():
    losses = np.random.default_rng(0).normal(2, 0.2, 200)
    sparse = read_log("".join(megatron(step, losses[step - 1]) for step in range(5, 201, 5)))
    comparison = compare(sparse, run_of(losses), {"loss": 0})
    assert (comparison.verdict, comparison.shared_steps) == ("pass", 40)


def test_no_shared_step_is_unknown():
    later = read_log(megatron_log(LEVEL, first=101))
    assert compare(later, run_of(LEVEL), {"loss": 2}).verdict == "unknown"


@pytest.mark.parametrize(("offset", "verdict"), [(0.001, "pass"), (0.1, "fail")])
def test_a_loss_that_crosses_zero_is_judged_by_its_mean_size(offset, verdict):
    baseline = np.linspace(1, -1, 101)
    assert judged(baseline + offset, baseline).verdict == verdict


@pytest.mark.parametrize(
    ("seconds", "verdict", "words"), [(2.2, "fail", "10.0% higher"), (1.6, "pass", "20.0% lower")]
)
def test_only_a_slower_step_fails(seconds, verdict, words):
    run = read_log(megatron_log(LEVEL, seconds=seconds))
    _, step_time = compare(run, run_of(LEVEL), {"step_time_s": 5}).metrics
    assert (step_time.verdict, step_time.reason.count(words)) == (verdict, 3)


def test_a_small_drift_is_told_without_a_tolerance():
    comparison = compare(run_of(np.linspace(2, 2.018, 100)), run_of(LEVEL))
    assert "above the baseline's over the last tenth" in comparison_sentence(comparison)


def test_a_missing_metric_is_unknown():
    assert judged(LEVEL, tolerance="reward=4%").verdict == "unknown"


@pytest.mark.parametrize(("offset", "verdict"), [(0, "pass"), (0.08, "fail")])
def test_windows_remove_noise_but_no_offset(offset, verdict):
    ours, theirs = np.random.default_rng(0).normal(2, 0.06, (2, 500))
    (loss,) = judged(ours + offset, theirs).metrics
    assert (loss.verdict, loss.window_steps) == (verdict, 50)


@pytest.mark.parametrize(
    ("losses", "verdict"), [([2.1] * 2, None), ([2.0] * 30, None), ([2.1] * 30, "fail")]
)
def test_a_live_run_fails_only_once_it_cannot_pass(losses, verdict):
    live = replace(run_of(losses), state="running", total_steps=100)
    assert compare(live, run_of(LEVEL), {"loss": 2}, may_wait=True).verdict == verdict


@pytest.mark.parametrize("text", ["", "0.02", "-1%", "loss=", "1%,loss=2%"])
def test_a_bad_tolerance_is_refused(text):
    with pytest.raises(Problem, match="--tolerance"):
        parse_tolerances(text)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("  dropout ........ 0.N\n  master_port ..... 2950N\n", "dropout"),
        ("Namespace(dropout=0.N, save='/a/N', hub_token='xN')\n", "dropout"),
        ("TrainingArguments(\ndropout=0.N,\nrun_name=aN,\n)\n", "dropout"),
        ('Config {\n  "dropout": 0.N,\n  "api_key": "N"\n}\n', "dropout"),
        ("model:\n  dropout: 0.N\nhost: nN\n", "model.dropout"),
        ("    - dropout : 0.N\n    - filename : aN\n    - init : aN.pt\n", "dropout"),
        ("train: cfg=, a=1, b=[0, 1], c=x, dropout=0.N, port=N, api_key=N\n", "dropout"),
        ("Config ready | dropout=0.N a=1 b=2 c=3 save_name=aN\n", "dropout"),
        ("dropout: 0.N\nBefore: val_loss=N a=N b=N c=N d=N\n", "dropout"),
    ],
)
def test_differences_are_settings_only(form, name):
    ours, theirs = (run_of(LEVEL, re.sub(r"N\b", n, form)) for n in "12")
    assert [d.text for d in compare(ours, theirs).differences] == [f"{name} is 0.1 (baseline 0.2)"]


def test_versions_are_compared_as_text_and_settings_as_numbers():
    ours = run_of(LEVEL, "peft_version: 0.10\ndropout: 0.10\n")
    theirs = run_of(LEVEL, "peft_version: 0.1\ndropout: 0.1\n")
    assert [each.name for each in compare(ours, theirs).differences] == ["peft_version"]


def test_a_mismatch_is_an_event_and_fails_the_gate(tmp_path):
    for name, loss in (("npu.log", 2.12), ("gpu.log", 2.0)):
        (tmp_path / name).write_text(megatron_log([loss] * 100, total=100))
    options = Options(
        (str(tmp_path / "npu.log"),),
        compare=str(tmp_path / "gpu.log"),
        tolerance="2%",
        headless=True,
        until_done=True,
        fail_on="critical",
    )
    with closing(build_watch(options, previews=False)) as watch:
        loop = WatchLoop(watch, options)
        changes = list(loop.changes(lambda: False))
        assert loop.status(changes[-1][0]) == 1
    events = [event for _, events in changes for event in events]
    assert "misaligned" in [e.finding.kind for e in events if isinstance(e, FindingEvent)]


@pytest.mark.parametrize(
    ("tolerance", "verdict"), [("grad_norm=4%", "pass"), ("loss=1%,grad_norm=4%", "unknown")]
)
def test_runs_without_a_loss_are_judged_by_what_is_named(tolerance, verdict):
    run = run_of(LEVEL)
    columns = {"grad_norm": run.table.columns["grad_norm"]}
    run = replace(run, table=replace(run.table, columns=columns))
    assert compare(run, run, parse_tolerances(tolerance)).verdict == verdict

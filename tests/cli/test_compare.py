import math

import pytest

from runwatch.findings.comparison.compare import compare
from runwatch.outputs.reports.comparison import comparison_sentence
from tests.support.program import runwatch, snapshot_of
from tests.support.scene import megatron, megatron_log, read_log


def against_a_level_baseline(losses):
    return compare(read_log(megatron_log(losses)), read_log(megatron_log([2.0] * 40)))


@pytest.mark.parametrize(
    ("losses", "parted_at"),
    [
        ([2.0] * 40, None),
        ([2.01] * 40, None),
        ([2.0] * 10 + [2.5] * 4 + [2.0] * 26, None),
        ([2.0] * 10 + [2.1] * 30, 11),
        ([2.0] * 10 + [2.1] * 3, 11),
        ([2.0] * 20 + [math.nan] * 20, 21),
    ],
)
def test_losses_part_only_when_they_stay_apart(losses, parted_at):
    assert against_a_level_baseline(losses).parted_at == parted_at


def test_runs_with_no_step_in_common_say_so():
    comparison = compare(read_log(megatron(1)), read_log(megatron(2)))
    assert comparison.mean_loss_difference_percent is None
    assert comparison_sentence(comparison) == "against train.log: no step has a loss in both"


@pytest.fixture
def ported(tmp_path):
    steps = range(1, 41)
    (tmp_path / "gpu.log").write_text("".join(megatron(n, loss=2, seconds=4) for n in steps))
    lines = (megatron(n, loss=2 if n <= 20 else 2.1, seconds=5) for n in steps)
    (tmp_path / "npu.log").write_text("".join(lines))
    return tmp_path


def test_the_baseline_is_no_run_of_ours_and_its_figures_are_in_json(ported):
    (run,) = snapshot_of("npu.log", "--compare", "gpu.log", cwd=ported)["runs"]
    assert run["comparison"] == {
        "baseline": "gpu.log",
        "shared_steps": 40,
        "parted_at": 21,
        "mean_loss_difference_percent": pytest.approx(2.5),
        "largest_loss_difference_percent": pytest.approx(5),
        "largest_at": 21,
        "step_time_change_percent": pytest.approx(25),
        "memory_change_percent": None,
        "drift_percent": pytest.approx(5),
        "verdict": None,
        "shape": "jump",
        "examine_step": 21,
        "metrics": [],
        "differences": [],
    }


def test_the_report_has_the_comparison(ported):
    report = runwatch("npu.log", "--compare", "gpu.log", cwd=ported).stdout
    assert "the losses part at step 21" in report
    assert "step time +25.0%" in report


def test_a_missing_baseline_is_named_and_the_run_is_still_shown(ported):
    done = runwatch("npu.log", "--compare", "lost.log", cwd=ported)
    assert (done.returncode, "Run npu (npu.log)" in done.stdout) == (0, True)
    assert done.stderr.startswith("runwatch: --compare lost.log: no such file")


@pytest.mark.parametrize(
    ("baseline", "tolerance", "status"),
    [("gpu.log", "6%", 0), ("gpu.log", "3%", 1), ("lost.log", "6%", 1), ("gpu.log", "six", 2)],
)
def test_only_a_pass_gets_through_the_gate(ported, baseline, tolerance, status):
    gate = "--compare", baseline, "--tolerance", tolerance, "--fail-on", "critical"
    assert runwatch("npu.log", *gate, cwd=ported).returncode == status

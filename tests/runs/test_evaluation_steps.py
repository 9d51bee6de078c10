"""An evaluation's time is no step's time."""

import pytest

from runwatch.model.wall_time import wall_time
from runwatch.outputs.reports.statistics import performance
from tests.support.scene import START, megatron, read_log

EVALUATION = " validation loss at iteration {} | lm loss value: 2.5E+00 | lm loss PPL: 1.2E+01 |\n"


def printed(step, clock, seconds):
    return megatron(step, seconds=seconds, at=clock)


def stamped(step, clock, seconds):
    return f"2026-03-01 12:{clock // 60:02}:{clock % 60:02} step {step}/1000 loss 2.5 lr 1e-4\n"


def run_with_evaluations(line, evaluation):
    log, clock = "", 0
    for step in range(1, 42):
        seconds = 32 if step in (11, 21, 31, 41) else 2
        clock += seconds
        log += line(step, clock, seconds) + (evaluation.format(step) if step % 10 == 0 else "")
    return read_log(log)


@pytest.mark.parametrize(
    ("line", "evaluation", "longest_s"),
    [(printed, EVALUATION, 32), (stamped, "step {} val_loss 2.6\n", 2)],
)
def test_it_counts_in_the_wall_time_and_not_in_the_step_time(line, evaluation, longest_s):
    run = run_with_evaluations(line, evaluation)
    summary = performance(run).metrics["step_time_s"]
    assert (summary.mean, summary.max) == (2, 2)
    assert run.table.series("step_time_s").y.max() == longest_s
    spent = wall_time(run, START)
    assert (spent.steps_s, spent.evaluation_s) == (80, 120)

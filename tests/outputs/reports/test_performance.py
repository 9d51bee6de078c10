from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from runwatch.engine.filters import select_steps
from runwatch.model.steps import StepRange
from runwatch.model.wall_time import wall_time
from runwatch.outputs.reports.formats import render
from runwatch.outputs.reports.statistics import performance
from tests.support import snapshots
from tests.support.golden import assert_as_approved
from tests.support.snapshots import NOW, run_of, table


def paused(pauses, count=100, **fields):
    """Steps of 2 s, with so many seconds more after the given ones."""
    steps = table(loss=[2.0] * count, step_time_s=[2.0] * count)
    gaps = [0, *(2 + pauses.get(step, 0) for step in range(1, count))]
    return run_of(replace(steps, times=np.cumsum(gaps, dtype=float)), **fields)


@pytest.mark.parametrize(
    ("times", "first"),
    [([30, 9, 2, 2, 2, 9, 2], 3), ([2.1, 2, 2, 2], 1), ([None, 9, 2, 2, 2], 3), ([9, 2], 1)],
)
def test_only_slow_steps_at_the_start_are_warm_up(times, first):
    run = run_of(table(step_time_s=times))
    assert performance(run).first_step == first
    assert performance(replace(run, chosen_steps=StepRange(1))).first_step == 1


def test_wall_time_is_divided_by_what_the_log_announced():
    pauses = {10: 30, 20: 40, 30: 50, 40: 600, 50: 900, 60: 7}
    run = paused(pauses, evaluations=(10, 30), checkpoints=(20, 30, 50), restarts=(51,))
    assert asdict(wall_time(run, NOW)) == {
        "first_step": 1,
        "last_step": 100,
        "total_s": 198 + 1627,
        "steps_s": 198,
        "evaluation_s": 30,
        "checkpoints_s": 40,
        "evaluation_and_checkpoints_s": 50,
        "stalls_s": 600,
        "restarts_s": 900,
        "unaccounted_s": 7,
    }


def test_a_printed_evaluation_time_divides_a_shared_gap():
    run = paused({2: 50}, count=4, evaluations=(2,), checkpoints=(2,))
    columns = {**run.table.columns, **table(eval_runtime=[None, 20, None, None]).columns}
    spent = wall_time(replace(run, table=replace(run.table, columns=columns)), NOW)
    assert (spent.evaluation_s, spent.checkpoints_s) == (20, 30)


def test_a_present_stall_counts():
    spent = wall_time(paused({}, state="stalled", written_at=NOW - 500), NOW)
    assert (spent.total_s, spent.stalls_s) == (698, 500)


def test_wall_time_is_unknown_without_stamps():
    run = paused({})
    undated = replace(run.table, times=np.full(100, np.nan))
    assert wall_time(replace(run, table=undated), NOW) is None


def test_chosen_steps_are_as_approved():
    report = render(select_steps(StepRange(21, 90), snapshots.saved_log()), "text")
    assert_as_approved(report, Path(__file__).with_name("golden") / "steps.txt")

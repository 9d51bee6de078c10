"""Curves in ASCII."""

import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.model.steps import Series
from runwatch.model.units import number
from runwatch.outputs.reports.curves import chart
from runwatch.outputs.reports.formats import render
from tests.support import snapshots


def series(values):
    return Series(np.arange(1, len(values) + 1), np.array(values, float))


def drawn(values, baseline=(), marks=None):
    return chart("loss", series(values), series(baseline), marks or {}, number, 7)


def test_one_spike_in_a_million_steps_reaches_the_top():
    values = np.full(1_000_000, 2.0)
    values[500_000] = 9
    _, top, *_, bottom, _, steps = drawn(values)
    assert top.split() == ["9.000", "|", ":"]
    assert bottom == "2.000 |" + "*" * 68
    assert steps.split() == ["step", "1", "500,000", "1,000,000"]


def test_nan_is_marked_on_the_axis_over_any_other_mark():
    title, *_, axis, _ = drawn([3, 2, math.nan], marks={1: "R", 3: "!"})
    assert axis.strip() == "+R" + "-" * 66 + "x"
    assert "x NaN or infinity" in title


def test_the_baseline_shares_the_scale():
    _, top, *_, bottom, _, _ = drawn([1] * 200, baseline=[2] * 300)
    assert (top, bottom) == ("2.000 |" + "o" * 68, "1.000 |" + "*" * 68)


def test_a_wide_range_takes_a_log_scale_and_says_so():
    title, *rows = drawn([1000, 100, 10, 1])
    assert "log scale" in title
    assert [row.split()[0] for row in rows[:7:2]] == ["1,000", "100.0", "10.00", "1.000"]


def test_the_start_of_a_run_does_not_flatten_the_rest():
    steps = snapshots.table(
        loss=[2 + 9 / step for step in range(1, 401)], step_time_s=[30.0] + [2.0] * 399
    )
    report = render(snapshots.with_run(snapshots.healthy(steps=400), table=steps), "markdown")
    assert "loss, second half" in report
    assert "step time after the first (30.0 s)" in report
    assert "30.0 s |" not in report


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.floats(), max_size=90), st.lists(st.floats(), max_size=5))
def test_any_values_are_drawn_in_narrow_ascii(values, baseline):
    lines = drawn(values, baseline)
    assert bool(lines) == (len(values) > 1 and any(map(math.isfinite, values)))
    assert all(line.isascii() and len(line) <= 82 for line in lines[1:])


def test_a_signed_error_is_drawn_between_its_limits():
    drift = Series(np.arange(100), np.linspace(0, 4, 100))
    title, *rows, _, _ = chart("error", drift, Series(), {}, "{:+.0f}".format, 9, (-2, 2))
    assert "= tolerance" in title
    assert [row.split()[0] for row in rows if "===" in row] == ["+2", "-2"]
    assert rows[0].endswith("*")


def test_noise_does_not_flatten_the_medians():
    values = np.random.default_rng(1).normal(10, 2, 20_000) - np.linspace(0, 2, 20_000)
    title, *rows = chart(
        "loss", Series(np.arange(20_000), values), Series(), {}, "{:.1f}".format, 11
    )
    assert f"from {values.min():.1f} to {values.max():.1f}" in title
    assert sum("*" in row for row in rows) >= 7

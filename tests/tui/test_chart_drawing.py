import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textual.geometry import Size

from runwatch.model.smoothing import mean_up_to
from runwatch.model.steps import Series
from runwatch.tui.charts import braille, curves
from runwatch.tui.charts.data import ChartData
from runwatch.tui.charts.panel_stack import ChartOptions, PanelStack
from runwatch.tui.charts.scale import Scale
from runwatch.tui.metrics import folded_metrics, ordered_metrics
from tests.support.snapshots import run_of, table


def noise(count):
    return Series(np.arange(count), np.random.default_rng(1).normal(3, 0.1, count))


def test_thinning_keeps_a_spike_and_a_dip():
    series = noise(100_000)
    series.y[[31_337, 31_338]] = 50, -50
    thin = curves.thinned(series, np.linspace(0, 99_999, 141))
    assert len(thin) <= 280
    assert (thin.y.min(), thin.y.max()) == (-50, 50)


def test_a_line_is_cut_where_it_leaves_the_picture():
    thin = curves.thinned(Series(np.array([0, 100]), np.array([0.0, 1])), np.linspace(25, 75, 9))
    assert (thin.x.tolist(), thin.y.tolist()) == ([25, 75], [0.25, 0.75])


@pytest.mark.parametrize(("count", "records"), [(101, 100), (500, 100), (500, 5), (200_000, 100)])
def test_the_smoothed_curve_is_what_the_cursor_reads(count, records):
    series = noise(count)
    smooth = curves.smoothed(series, records, count // 3, count)
    seen = smooth.x >= count // 3
    read = [mean_up_to(series.y, step, records) for step in smooth.x[seen]]
    assert smooth.y[seen] == pytest.approx(read)


def test_a_flat_noisy_series_does_not_fall_at_the_left_edge():
    for seed in range(50):
        values = np.random.default_rng(seed).normal(3, 1, 1000)
        values[0] = 6
        smooth = curves.smoothed(Series(np.arange(1000), values), 100, 0, 999)
        assert np.abs(smooth.y[:100] - 3).max() < 0.4  # four standard errors


@pytest.mark.parametrize("count", [1000, 300_000])
def test_nothing_rises_before_a_spike(count):
    calm, spiked, at = noise(count), noise(count), count // 2 + 7
    spiked.y[at] = 500
    without, smooth = (curves.smoothed(each, 100, 0, count) for each in (calm, spiked))
    assert (smooth.y == without.y)[smooth.x < at].all()
    assert smooth.y[smooth.x >= at][0] > 7


def picture_of(loss, **options):
    data = ChartData(run_of(table(loss=loss.tolist())), ["loss"])
    chosen = ChartOptions(**options)
    stack = PanelStack(data.panels, (), data.axis(False), data.whole, chosen, Size(80, 30))
    return [row.plain for row in stack.rows(1, cursor=False)]


def test_the_scale_fits_the_smoothed_curve_and_marks_what_lies_outside():
    loss = np.random.default_rng(1).normal(3, 1, 5000)
    loss[[2000, 4000]] = 25, np.nan
    _, *rows, axis, _ = picture_of(loss, raw=False)
    assert 17 <= sum(any("⠀" < cell <= "⣿" for cell in row) for row in rows) < len(rows)
    assert "▲ 25.00" in rows[0]
    assert "x" in axis


def test_metrics_are_listed_once_and_those_that_say_nothing_last():
    moving = [3, 1, 4, 1, 5, 9]
    printed = {"took": moving, "samples": [8, 16, 24, 32, 40, 48], "job_id": moving[::-1]}
    steps = table(loss=[2] * 6, lr=[0.1] * 6, step_time_s=moving, z=[1, 2, 3, 5, 8, 9], **printed)
    assert folded_metrics(run_of(steps)) == ("lr", "job_id", "samples")
    assert ordered_metrics(run_of(steps))[:-3] == ["loss", "step_time_s", "z"]


def test_a_vast_spike_does_not_spoil_the_means_after_it():
    series = noise(1000)
    series.y[10] = 1e30
    assert curves.smoothed(series, 100, 0, 999).y[-1] == pytest.approx(3, abs=0.1)


def test_a_window_is_counted_in_steps():
    assert curves.records_in(Series(np.arange(0, 500, 10), np.ones(50)), 100) == 10


def test_a_zigzag_is_filled_between_its_extremes():
    x = np.linspace(0, 1, 4000)
    bits = braille.line(x, np.resize([0.26, 0.74], 4000), 10, 4)
    assert bits.tolist() == [[0] * 10, [255] * 10, [255] * 10, [0] * 10]


@pytest.mark.parametrize(
    ("metric", "scale", "labels"),
    [
        ("loss", Scale(1.93, 3.71), ["2.0", "2.5", "3.0", "3.5"]),
        ("lr", Scale(0, 3.1e-4), ["0", "1e-4", "2e-4", "3e-4"]),
        ("mfu", Scale(0.28, 0.52), ["30%", "40%", "50%"]),
        ("mem_allocated_bytes", Scale(0, 64 * 2**30), ["0 GiB", "20 GiB", "40 GiB", "60 GiB"]),
        ("loss", Scale(-1.2, 2.1, log=True), ["0.1", "1", "10", "100"]),
    ],
)
def test_labels_are_round(metric, scale, labels):
    assert list(scale.ticks(metric, 4).values()) == labels


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.floats() | st.none(), min_size=1, max_size=12),
    st.builds(ChartOptions, st.sampled_from([1, 5, 100]), st.booleans(), st.booleans()),
    st.builds(Size, st.integers(1, 40), st.integers(4, 12)),
)
def test_any_values_fill_the_room_they_are_given(values, chosen, size):
    subject = ChartData(run_of(table(loss=values, eval_loss=values[::-1])), ["loss", "eval_loss"])
    axis = subject.axis(chosen.by_time)
    picture = PanelStack(subject.panels, (), axis, subject.whole, chosen, size)
    assert len(picture.rows(1, cursor=True)) == size.height

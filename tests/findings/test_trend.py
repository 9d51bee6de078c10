import numpy as np
import pytest

from runwatch.findings.trend import trend_of
from tests.support.curves import Watcher, falling, noise, table_of


def trend(**metrics):
    table = table_of(**metrics)
    return trend_of(table, Watcher().findings(table), "reward" in metrics)


def test_a_few_dozen_records_are_too_early():
    assert trend(loss=falling(40)).verdict == "too_early"


def test_a_run_that_fell_and_levelled_out_is_improving_and_lately_flat():
    found = trend(
        loss=np.r_[np.full(200, 4), np.linspace(4, 2, 800), np.full(1000, 2)] * noise(2000, 0.02)
    )
    assert (found.verdict, found.first_step, found.last_step) == ("improving", 0, 1999)
    assert found.change_percent == pytest.approx(-50, abs=1)
    assert (found.recent.verdict, found.recent.first_step) == ("flat", 1500)


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_flat_whenever_it_is_asked(seed):
    table = table_of(loss=0.1 * noise(3000, 0.9, seed))
    verdicts = {trend_of(table.rows(slice(n)), (), False).verdict for n in range(100, 3000, 50)}
    assert verdicts == {"flat"}


def test_a_fall_that_the_eye_would_miss_in_the_noise_is_found():
    assert trend(loss=np.linspace(1, 0.8, 20_000) * noise(20_000, 0.5)).verdict == "improving"


def test_a_steady_fall_shows_in_a_short_stretch():
    assert trend(loss=np.linspace(3, 2.85, 200) * noise(200, 0.03)).verdict == "improving"


@pytest.mark.parametrize("count", [60, 300])
def test_a_steep_fall_in_the_first_records_is_not_taken_for_noise(count):
    loss = (2 + 9 / np.arange(1, count + 1)) * noise(count, 0.01)
    assert trend(loss=loss).verdict == "improving"


def test_a_diverged_run_is_worsening_though_it_ends_below_its_start():
    assert (
        trend(loss=falling(1000) + np.maximum(np.arange(1000) - 700, 0) / 200).verdict
        == "worsening"
    )


def test_a_run_that_turned_nan_is_not_lately_improving():
    found = trend(loss=np.r_[np.linspace(4, 2, 400), np.full(10, np.nan)])
    assert (found.verdict, found.recent) == ("worsening", None)


def test_the_reward_carries_the_trend_and_a_policy_loss_has_none():
    loss = noise(400, 0.1) - 1
    found = trend(loss=loss, reward=np.linspace(0.2, 0.6, 400) * noise(400, 0.1, seed=1))
    assert (found.metric, found.verdict) == ("reward", "improving")
    assert found.change_percent > 100
    assert trend(loss=loss) is None


def test_a_slice_is_judged_by_its_own_steps():
    loss = np.r_[np.linspace(4, 2, 600), np.full(20, np.nan)]
    table = table_of(loss=loss)
    findings = Watcher().findings(table)
    found = trend_of(table.rows(slice(100, 500)), findings, False)
    assert (found.verdict, found.first_step, found.last_step) == ("improving", 100, 499)
    assert trend_of(table.rows(slice(0)), findings, False) is None

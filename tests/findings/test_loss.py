import numpy as np
import pytest

from tests.support.curves import alarms_on, falling, findings_on, noise

COUNT = 1500
STEPS = np.arange(COUNT)


def with_gradient(loss, seed):
    return {"loss": loss, "grad_norm": 5 * loss * noise(COUNT, 0.2, seed + 100)}


def chance(seed):
    return np.random.default_rng(seed + 100)


HEALTHY = {
    "pre-training": lambda seed: with_gradient(falling(COUNT, seed=seed), seed),
    "diffusion": lambda seed: {"loss": 0.1 * noise(COUNT, 0.9, seed)},
    "hard batches lift the gradient": lambda seed: with_gradient(noise(COUNT, 0.4, seed), seed),
    "a mix of tasks": lambda seed: {
        "loss": np.where((STEPS % 23 == 0) | (STEPS % 200 > 196), 3.5, 1) * noise(COUNT, 0.04, seed)
    },
    "epoch stairs": lambda seed: {"loss": 0.5 ** (STEPS // 500) * noise(COUNT, 0.08, seed)},
    "sawtooth": lambda seed: {"loss": (1.5 - STEPS % 50 / 50) * noise(COUNT, 0.05, seed)},
    "sinks out of its decimals": lambda seed: {
        "loss": (np.exp(-STEPS / 100) * noise(COUNT, 0.5, seed)).round(4)
    },
    "policy loss": lambda seed: {"loss": chance(seed).standard_t(3, COUNT) / 50},
    "mostly zero": lambda seed: {
        "loss": (chance(seed).random(COUNT) > 0.8) * noise(COUNT, 1, seed)
    },
    "a growing KL term": lambda seed: {"loss": STEPS / 1e5 * noise(COUNT, 0.3, seed)},
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_curve_raises_no_alarm(name, seed):
    assert alarms_on(**HEALTHY[name](seed)) == []


def test_a_running_average_that_wanders_is_no_divergence():
    wandering = 2 + 0.3 * np.sin(STEPS / 9) + 0.3 * np.sin(STEPS / 37)
    assert alarms_on(loss=wandering) == []


def test_a_spike_is_open_until_the_loss_is_back():
    loss = falling(600)
    loss[400:408] *= 2
    (during,) = alarms_on(loss=loss[:405])
    (after,) = alarms_on(loss=loss)
    assert (during.kind, during.step, during.active) == ("loss_spike", 400, True)
    assert (after.kind, after.step, after.active) == ("loss_spike", 400, False)
    assert "has not come back" in during.summary
    assert "back after 8 steps" in after.summary


def test_one_high_record_needs_the_gradient_to_agree_or_a_towering_height():
    loss, norm = falling(600), noise(600, 0.1, seed=1)
    loss[400] *= 1.8
    assert alarms_on(loss=loss, grad_norm=norm) == []
    norm[400] = 30
    assert [each.step for each in alarms_on(loss=loss, grad_norm=norm)] == [400]
    loss[400] *= 3
    assert [each.step for each in alarms_on(loss=loss)] == [400]


def test_a_jump_that_stays_is_one_divergence():
    loss = falling(800)
    loss[400:] *= 3
    (finding,) = alarms_on(loss=loss)
    assert (finding.kind, finding.severity, finding.step) == ("loss_divergence", "critical", 400)


def test_a_slow_climb_is_dated_near_its_beginning():
    (finding,) = alarms_on(loss=falling(COUNT) + np.maximum(STEPS - 800, 0) / 400)
    assert (finding.kind, finding.active) == ("loss_divergence", True)
    assert 800 <= finding.step <= 900


def test_a_divergence_that_swings_wildly_after_a_spike_is_not_called_recovered():
    loss = falling(400)
    loss[200:210] *= 4
    loss[222:] *= 1.8 + 3 * noise(178, 0.6)
    assert any(each.kind == "loss_divergence" and each.active for each in alarms_on(loss=loss))


def test_a_blow_up_in_the_first_records_is_a_divergence_but_an_overshoot_is_not():
    (finding,) = alarms_on(loss=np.r_[2, 1.9, 1.8, 1.9, 9 * noise(20, 0.03)])
    assert (finding.kind, finding.step) == ("loss_divergence", 4)
    assert alarms_on(loss=np.r_[2, 1.9, 1.8, 6, 5, 1.7 * noise(20, 0.03)]) == []


def test_a_rise_when_the_schedule_restarts_is_information():
    loss = falling(900)
    loss[600:] *= 1.5
    (finding,) = findings_on(loss=loss, lr=1e-4 * (1 - STEPS[:900] % 600 / 610))
    assert (finding.severity, finding.step) == ("info", 600)


def test_with_a_reward_the_loss_may_jump_or_be_zero():
    loss = np.r_[falling(200), np.zeros(50), 40 * noise(100, 0.02)]
    assert alarms_on(loss=loss) != []
    assert alarms_on(loss=loss, reward=noise(350, 0.1)) == []


@pytest.mark.parametrize("step", [2, 300])
def test_a_collapse_to_zero(step):
    (finding,) = alarms_on(loss=np.r_[falling(step), np.zeros(12)])
    assert (finding.kind, finding.severity, finding.step) == ("loss_zero", "critical", step)


def test_a_zero_beside_a_nan_gradient_stands_for_nan():
    norm = np.r_[np.ones(50), np.full(8, np.nan)]
    (finding,) = alarms_on(loss=np.r_[falling(50), np.zeros(8)], grad_norm=norm)
    assert (finding.kind, finding.step) == ("nan", 50)


def test_a_plateau_is_information_and_ends_when_the_loss_falls_again():
    loss = np.r_[3 * noise(1500, 0.05), np.linspace(3, 2, 1500) * noise(1500, 0.05)]
    (finding,) = findings_on(loss=loss[:1500])
    assert (finding.kind, finding.severity, finding.active) == ("loss_plateau", "info", True)
    assert [each.active for each in findings_on(loss=loss)] == [False]

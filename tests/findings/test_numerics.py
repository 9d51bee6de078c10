import numpy as np
import pytest

from runwatch.model.readings import LogId
from tests.support.curves import alarms_on, falling, findings_on, noise
from tests.support.scene import Scene, device, megatron_log, process


def test_nan_comes_with_its_first_step_and_what_led_to_it():
    (finding,) = alarms_on(
        loss=np.r_[falling(100), np.full(5, np.nan)],
        grad_norm=np.r_[np.ones(99), 412, np.full(5, np.nan)],
        loss_scale=np.r_[np.full(98, 4096), 2048, np.full(6, 1024)],
        lr=np.full(105, 3e-4),
    )
    assert (finding.kind, finding.severity, finding.step) == ("nan", "critical", 100)
    for fact in ("rose from 1 to 412", "fell from 4096 to 1024", "rate was 0.0003"):
        assert fact in finding.summary
    assert "bf16" in finding.advice


def test_one_infinite_loss_is_a_past_warning_that_asks_about_the_precision():
    loss = falling(100)
    loss[60] = np.inf
    (finding,) = alarms_on(loss=loss)
    assert (finding.severity, finding.active) == ("warning", False)
    assert "infinite at step 60" in finding.summary
    assert "Is it training in fp16?" in finding.advice


@pytest.mark.parametrize(
    ("name", "has_bf16"),
    [
        ("Tesla V100-SXM2-32GB", False),
        ("Tesla T4", False),
        ("Tesla P100-PCIE-16GB", False),
        ("910A", False),
        ("910ProB", False),
        ("310P3", False),
        ("910B3", True),
        ("NVIDIA A100-SXM4-80GB", True),
    ],
)
def test_bf16_is_suggested_only_where_the_device_has_it(name, has_bf16):
    scene, log = Scene(), LogId("node01", "/t.log")
    scene.ranks("node01", process(0, world_size=1, log=log, command="python t.py --fp16"))
    scene.devices("node01", device(0, (4000, 20), name=name))
    scene.write(megatron_log([2.0, 1.9, None, None]), log.path, log.host)
    (finding,) = (each for each in scene.run().findings if each.kind == "nan")
    assert "fp16" in finding.advice
    assert ("bf16" in finding.advice) == has_bf16


def test_a_gradient_norm_must_stay_high_to_be_an_explosion():
    norm = noise(500, 0.2)
    norm[200] = 900
    assert alarms_on(grad_norm=norm) == []
    norm[400:420] = 900
    (finding,) = alarms_on(grad_norm=norm)
    assert (finding.kind, finding.step, finding.active) == ("grad_explosion", 400, False)


@pytest.mark.parametrize(("overflows", "kinds"), [(16, []), (60, ["grad_explosion"])])
def test_a_scaler_may_overflow_while_it_finds_its_level(overflows, kinds):
    norm = np.r_[np.full(overflows, np.inf), np.ones(100 - overflows)]
    assert [each.kind for each in alarms_on(loss=falling(100), grad_norm=norm)] == kinds


def test_a_loss_scale_driven_to_its_floor():
    (finding,) = alarms_on(loss_scale=np.r_[np.full(50, 65536), 2.0 ** np.arange(15, -1, -1), 1])
    assert (finding.kind, finding.severity, finding.step) == ("loss_scale_collapse", "critical", 50)


@pytest.mark.parametrize(
    "scale",
    [
        np.ones(50),
        np.r_[2.0 ** np.arange(32, 12, -1), np.full(30, 8192)],
        np.r_[np.full(20, 65536), np.ones(30)],
    ],
    ids=["bf16", "finding its level", "resumed in bf16"],
)
def test_a_healthy_loss_scale(scale):
    assert findings_on(loss=falling(50), loss_scale=scale) == []


@pytest.mark.parametrize(
    ("lr", "steps"),
    [
        (np.r_[np.zeros(15), np.linspace(0, 1e-4, 185)], []),
        (np.r_[np.linspace(1e-4, 0, 150), np.zeros(50)], []),
        (np.zeros(200), [0]),
        (np.r_[np.full(100, 1e-4), np.zeros(100)], [100]),
    ],
    ids=["warm-up", "end of decay", "never starts", "drops"],
)
def test_a_learning_rate_of_zero(lr, steps):
    found = alarms_on(loss=noise(200, 0.02), lr=lr)
    assert [(each.kind, each.step) for each in found] == [("lr_zero", step) for step in steps]


def test_a_rate_of_zero_is_a_frozen_groups_while_the_loss_falls():
    assert alarms_on(loss=falling(200), lr=np.zeros(200)) == []

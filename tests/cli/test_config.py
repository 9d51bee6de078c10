import pytest

from runwatch.locations import config_folder
from tests.support.program import runwatch, snapshot_of
from tests.support.scene import megatron_log


@pytest.fixture
def log(tmp_path):
    calm = [2 + step % 5 / 100 for step in range(60)]
    path = tmp_path / "train.log"
    path.write_text(megatron_log([*calm, 4, 4, 4, 4, *calm]))
    return path


def configure(text):
    config_folder().mkdir(exist_ok=True)
    (config_folder() / "config.toml").write_text(text)


def kinds(log):
    return [finding["kind"] for finding in snapshot_of(log)["runs"][0]["findings"]]


@pytest.mark.parametrize("setting", ["enabled = false", "spreads = 5000"])
def test_a_finding_can_be_switched_off_or_made_duller(log, setting):
    assert "loss_spike" in kinds(log)
    configure(f"[findings.loss_spike]\n{setting}\n")
    assert "loss_spike" not in kinds(log)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[findings.los_spike]", "findings.los_spike: unknown key; use one of"),
        ("[findings.hang]\npatience = 5", "findings.hang.patience: unknown key"),
        ("[findings.hang]\npatience_s = '5m'", "findings.hang.patience_s: must be a number"),
        ("[findings.hang]\npatience_s = 0", "findings.hang.patience_s: must be above 0"),
        ("[findings", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_by_its_key(log, text, said):
    configure(text)
    done = runwatch(log)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert f"config.toml: {said}" in done.stderr

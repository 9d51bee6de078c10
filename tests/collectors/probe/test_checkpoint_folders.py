"""Which checkpoints in a folder are complete, and whose they are."""

import os
import time

import pytest

import runwatch
from runwatch.collectors.probe.checkpoints import checkpoints_in
from tests.support.scene import megatron_log, traceback


def write(folder, at, *names, text="x"):
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for each in (path, path.parent):
            os.utime(each, (at, at))


@pytest.mark.parametrize(
    ("name", "part", "sign"),
    [
        ("checkpoint-{}", "model.safetensors", "checkpoint-{}/trainer_state.json"),
        ("checkpoint/step-{}", "__0_0.distcp", "checkpoint/step-{}/.metadata"),
        ("iter_{:07d}", "common.pt", "latest_checkpointed_iteration.txt"),
        ("global_step_{}", "data.pt", "latest_checkpointed_iteration.txt"),
        ("global_step{}", "model_states.pt", "latest"),
    ],
)
def test_a_half_written_checkpoint_is_left_out_and_order_is_by_number(tmp_path, name, part, sign):
    for step in (900, 1000):
        write(tmp_path, step, f"{name.format(step)}/{part}", sign.format(step))
    write(tmp_path, 1100, f"{name.format(1100)}/{part}")
    found = checkpoints_in([str(tmp_path)])
    assert [each.step for each in found] == [900, 1000]
    assert found[-1].path == str(tmp_path / name.format(1000))


def test_each_saved_log_gets_only_what_was_written_while_it_ran(tmp_path):
    start, crash = time.time() - 90_000, traceback(0, "RuntimeError: boom")
    write(tmp_path, start - 50_000, "out/step-600/.metadata")  # an older training's
    write(tmp_path, start + 1000, "out/step-500/.metadata")
    write(tmp_path, start + 1300, "first.log", text=megatron_log([2.5] * 650) + crash)
    write(tmp_path, start + 9000, "second.log", text=megatron_log([2.4] * 50, first=501) + crash)
    (first,), (second,) = (runwatch.load(tmp_path / name) for name in ("first.log", "second.log"))
    assert (first.checkpoint.step, first.steps_lost, first.resumed_from) == (500, 150, None)
    assert (second.resumed_from.step, second.steps_lost) == (500, 50)

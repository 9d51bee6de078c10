"""Which checkpoint a log says was saved, and which was loaded."""

import pytest

import runwatch

CRASH = """Traceback (most recent call last):
  File "train.py", line 9, in <module>
RuntimeError: CUDA error: an illegal memory access was encountered
"""


def steps(first, last):
    return "".join(f"step {n}/1000 | loss {3 - n / 1000:.3f}\n" for n in range(first, last + 1, 10))


@pytest.fixture
def read(tmp_path):
    def load(*parts):
        path = tmp_path / "train.log"
        path.write_text("".join(part if part.endswith("\n") else part + "\n" for part in parts))
        (run,) = runwatch.load(path)
        return run

    return load


def place(checkpoint):
    return checkpoint and (checkpoint.step, checkpoint.path)


@pytest.mark.parametrize(
    ("lines", "path"),
    [
        ("  successfully saved checkpoint from iteration     100 to /c [ t 1/2, p 1/1 ]", "/c"),
        ("  successfully saved checkpoint at iteration     100 to /c", "/c"),
        ("[INFO:swift] Saving model checkpoint to /c/checkpoint-100", "/c/checkpoint-100"),
        (
            "[Rank 0] Saving model checkpoint: /c/global_step100/mp_rank_00_model_states.pt",
            "/c/global_step100",
        ),
        (
            "Epoch 0, global step 100: 'v' reached 1.0 (best 1.0), saving model to '/c/a.ckpt'",
            "/c/a.ckpt",
        ),
        (
            "INFO - Saving the checkpoint.\nINFO - Finished saving the checkpoint in 2.1 seconds.",
            None,
        ),
        ("local_global_step_folder: /c/global_step_100", "/c/global_step_100"),
        ("Saving actor checkpoint to /c/actor/global_step_100", "/c/actor/global_step_100"),
        ("INFO - ** Saving trained model to /c/checkpoint-3. **", "/c/checkpoint-3"),
        ("INFO - ......Saving ckpt......", None),
        ("mmengine - INFO - Saving checkpoint at 100 iterations", None),
        (
            "Async checkpoint save for step 100 (/c/step=99.ckpt) finalized successfully.",
            "/c/step=99.ckpt",
        ),
        ("Saved checkpoint c/last.pt (epoch 2 @ 100 updates, score 1.0)", "c/last.pt"),
        ("INFO - __main__ - Saved state to out/checkpoint-100", "out/checkpoint-100"),
        ("saved checkpoint to out/last.pt.", "out/last.pt"),
        ("Checkpoint saved at step 100: 'out/last.pt'", "out/last.pt"),
        ("INFO train.py:88 saved ckpt/step_100.pt", "ckpt/step_100.pt"),
    ],
)
def test_a_save_is_read_with_its_step_and_path(read, lines, path):
    run = read(steps(10, 100), lines, steps(110, 150), CRASH)
    assert (place(run.checkpoint), run.steps_lost) == ((100, path), 50)


@pytest.mark.parametrize(
    "line",
    [
        "Checkpoints will be saved to /c",
        "No checkpoint saved to /c",
        "Saving best checkpoint to /c/best.pt",
        "Saving model to /c/export",
        "Error saving model to /c/checkpoint-100",
        "Error saving checkpoint to /c/last.pt",
        "Loading the saved checkpoint from /c/base.pt",
        "zero checkpoint saved /c/optim_states.pt",
        "saving checkpoint at iteration     100 to /c in torch_dist format",
        "Scheduled async checkpoint save for /c/step=99.ckpt",
        "INFO - Saving the checkpoint (or staging if async is enabled).",
    ],
)
def test_a_line_that_proves_no_complete_save(read, line):
    run = read(steps(10, 100), line, steps(110, 150), CRASH)
    assert (run.checkpoint, run.steps_lost) == (None, None)


def test_a_save_that_the_crash_cut_short_does_not_count(read):
    save = "Saving model checkpoint to out/checkpoint-{}".format
    buffered = steps(200, 200)
    run = read(steps(10, 100), save(100), steps(110, 190), save(200), CRASH, buffered)
    assert place(run.checkpoint) == (100, "out/checkpoint-100")


def test_a_background_save_keeps_the_step_at_which_it_began(read):
    begun = "saving checkpoint at iteration     {} to /c in torch_dist format".format
    saved = "  successfully saved checkpoint from iteration     100 to /c"
    run = read(
        steps(10, 100),
        begun(100),
        steps(110, 120),
        saved,
        steps(130, 200),
        begun(200),
        steps(210, 220),
    )
    assert (place(run.checkpoint), run.steps_lost) == ((100, "/c"), None)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("  successfully loaded checkpoint from /c [ t 1/2, p 1/1 ] at iteration 500", (500, "/c")),
        (
            "Loading model from c/checkpoint-500.\n  Continuing training from global step 500",
            (500, "c/checkpoint-500"),
        ),
        (
            "Setting global step to 500\nResuming from /c/global_step_500",
            (500, "/c/global_step_500"),
        ),
        ("INFO - Loading the checkpoint from ./c/step-500.", (500, "./c/step-500")),
        ("Restored all states from the checkpoint at /c/last.ckpt", (None, "/c/last.ckpt")),
        (
            "Load checkpoint from c/iter_500.pth\nresumed epoch: 0, iter: 500",
            (500, "c/iter_500.pth"),
        ),
        ("Loaded checkpoint c/last.pt (epoch 2 @ 500 updates)", (500, "c/last.pt")),
        ("Resuming from checkpoint checkpoint-500", (500, "checkpoint-500")),
        ("resumed from step 500", (500, None)),
        ("resumed from ckpt.pt", (None, "ckpt.pt")),
    ],
)
def test_a_resume_is_read_and_its_checkpoint_stands_until_the_next_save(read, lines, expected):
    run = read(lines, steps(510, 550))
    assert place(run.resumed_from) == place(run.checkpoint) == expected


@pytest.mark.parametrize(
    "line",
    [
        "  successfully loaded checkpoint from /base [ t 1/2, p 1/1 ] at iteration 0",
        "Loading model from /pretrained/checkpoint-9000.",
        "Loading checkpoint from /models/base.pt",
        "Resume training from step 0",
        "Resuming from scratch",
        "No checkpoint to resume from in out/run",
    ],
)
def test_loading_a_base_model_is_no_resume(read, line):
    run = read(line, steps(10, 50))
    assert (run.resumed_from, run.checkpoint) == (None, None)


def test_a_restart_within_the_log_is_not_where_the_run_began(read):
    run = read(
        steps(10, 100),
        "saved checkpoint to c/a.pt",
        steps(110, 150),
        "resumed from step 100",
        steps(110, 120),
    )
    assert (run.resumed_from, place(run.checkpoint)) == (None, (100, "c/a.pt"))


def test_a_number_that_counts_epochs_is_not_taken_for_the_step(read):
    run = read(steps(10, 100), "Saved checkpoint to out/checkpoint-2", steps(110, 150), CRASH)
    assert (place(run.checkpoint), run.steps_lost) == ((100, "out/checkpoint-2"), 50)


def test_a_checkpoint_that_failed_to_load_is_not_one_to_resume_from(read):
    resume = "Resuming from checkpoint: c/checkpoint-500"
    missing = "FileNotFoundError: No such file or directory: 'c/checkpoint-500/state.json'"
    run = read(resume, CRASH[: CRASH.index("RuntimeError")], missing)
    assert (run.state, run.checkpoint) == ("failed", None)
    assert place(read(resume, CRASH).checkpoint) == (500, "c/checkpoint-500")

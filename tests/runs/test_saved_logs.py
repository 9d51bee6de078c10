from datetime import datetime

import pytest

from tests.support.scene import Scene, megatron, megatron_log, read_log, rows, traceback

DAY = 86400
OOM = traceback(None, "torch.OutOfMemoryError: CUDA out of memory.")


def logs_by_run(files):
    scene = Scene()
    for path, text in files.items():
        scene.write(text, path)
    return sorted(sorted(log.path for log in run.logs) for run in scene.snapshot().runs)


@pytest.mark.parametrize(
    "files",
    [
        {"node0.log": "using world size: 16, \n", "node1.log": megatron_log([3, 2])},
        {"log/workerlog.0": megatron_log([3, 2]), "log/workerlog.1": megatron_log([4, 5])},
        {"master.log": megatron_log([3, 2]), "other.log": megatron_log([3, 2])},
        {"t_20260301_120000.log": "setting up\n", "t_20260301_120003.log": megatron(1)},
        {"train.log.1": megatron_log([3, 2]), "train.log": megatron(3)},
        {"log.txt": megatron(1), "log.txt.rank1": OOM},
        {"train_parallel0/log": megatron(1), "train_parallel1/log": megatron(1, 2.7, at=50)},
        {"job.err": OOM, "job.out": megatron(1)},
        {"error.log": OOM, "train.log": megatron(1)},
        {"notes.log": "python 3.11\n", "train.log": megatron(1)},
        {"sft-81234_0.out": megatron(1), "sft-81234_1.out": OOM},
        {"20260301_120000/crash.log": OOM, "20260301_120000/train.log": megatron(1)},
        {"alpha.log": megatron(1) + traceback(0, "KeyError"), "beta.log": traceback(9, "KeyError")},
        {"node0.log": megatron(1), "node1.log": megatron(1, 2.7, at=5000)},
        {"node0_20260301_120000.log": megatron(1), "node1_20260301_171300.log": OOM},
        {"gpu0.log": megatron_log([3, 2]), "gpu1.log": megatron_log([4, 5])},
    ],
)
def test_the_pieces_of_one_launch_are_one_run(files):
    assert logs_by_run(files) == [sorted(files)]


@pytest.mark.parametrize(
    "files",
    [
        {"t_20260301_120000.log": megatron(1), "t_20260302_093000.log": megatron(1)},
        {"t_20260301_120000.log": traceback(0, "KeyError"), "t_20260301_121000.log": megatron(1)},
        {"slurm-4001.out": megatron(1), "slurm-4002.out": megatron(1)},
        {"lr_low.log": megatron_log([3, 2]), "lr_high.log": megatron_log([3, 9])},
        {"first.log": megatron_log([3, 2]), "resumed.log": megatron(3)},
        {"old.log": "2026-02-20 08:00:00 starting\n", "new.log": megatron(1)},
        {"a.log": megatron(1), "b.log": megatron(1, at=3 * DAY)},
        {"a.log": megatron(1), "same_seed.log": megatron(1, at=600)},
        {"a.log": megatron(1, 2.12345), "similar.log": megatron(1, 2.12391)},
        {"a.log": megatron_log([0.0007, 0.0002]), "small.log": megatron_log([0.0004, 0.0001])},
        {
            "a.log": megatron_log([0.3, 0, 0]),
            "sparse.log": megatron(2, 0.0008) + megatron(3, 0.001),
        },
        {"a.log": megatron_log([0, 0]), "zero.log": megatron_log([0, 0])},
        {"train_parallel4/log": megatron(1), "train_parallel8/log": megatron(1, 2.9, at=600)},
        {"rank16.log": megatron(1), "rank8.log": megatron(1, 2.9, at=600)},
        {"lora_rank1.log": megatron(1), "lora_rank4.log": OOM},
        {"lr1e-3.log": OOM, "lr1e-4.log": megatron(1)},
        {"slurm-4001_0.out": megatron(1), "slurm-4001_1.out": OOM},
        {"sweep/0/train.log": megatron(1), "sweep/1/train.log": OOM},
        {"fork.log": megatron_log([3] * 9), "parent.log": megatron_log([3] * 5)},
        {"2026-03-01/12-00-00/train.log": OOM, "2026-03-01/16-00-00/train.log": megatron(1)},
        {"20260301_120000/a.log": megatron(1), "20260301_120000/b.log": megatron(1, 2.9)},
    ],
)
def test_each_launch_with_its_own_log_is_a_run(files):
    assert logs_by_run(files) == [[path] for path in sorted(files)]


def test_experiments_with_one_seed_are_told_apart_by_their_folders():
    launches = [[f"{name}/node01.log", f"{name}/node02.log"] for name in ("first", "second")]
    files = {
        path: megatron(1) if "node02" in path else "ready\n" for paths in launches for path in paths
    }
    assert logs_by_run(files) == launches


def test_each_nodes_dated_logs_are_paired_by_launch():
    launches = [
        ["node0_20260301_120000.log", "node1_20260301_200007.log"],
        ["node0_20260301_123000.log", "node1_20260301_203004.log"],
    ]
    assert logs_by_run({path: OOM for paths in launches for path in paths}) == launches


@pytest.mark.parametrize(
    "newest_first",
    [
        {"a.log": megatron(9, at=DAY), "b.log": megatron(1)},
        {"slurm-10001.out": OOM, "slurm-9999.out": megatron(1)},
        {"t_20260302_120000.log": OOM, "t_20260301_120000.log": megatron(1)},
        {"again.log": "step 9 | loss 2.0\n", "first.log": "step 1 | loss 3.0\n"},
        {"z.log": megatron(1), "test.log": "2026-03-05 08:00:00 accuracy is fine\n"},
    ],
)
def test_a_copied_folder_has_its_latest_launch_first(newest_first):
    scene = Scene()
    scene.now = datetime(2026, 6, 1).timestamp()
    for path, text in newest_first.items():
        scene.write(text, path)
        scene.now += 1
    assert [run.id for run in scene.snapshot().runs] == list(newest_first)


def test_after_a_resume_the_later_record_wins_and_no_step_is_lost():
    run = read_log(megatron_log([5.0] * 10) + megatron_log([4.0] * 2, first=6))
    assert [row["loss"] for row in rows(run).values()] == list("5555544555")
    assert (run.step, run.restarts, run.latest["loss"]) == (7, (6,), 4.0)


def test_an_earlier_snapshot_is_not_changed_by_a_resume():
    scene = Scene().write(megatron_log([5.0] * 10))
    before = scene.run()
    scene.write(megatron_log([4.0] * 200, first=3)).run()
    assert before.table.series("loss").y.tolist() == [5.0] * 10


def test_a_late_evaluation_is_no_restart():
    late = " validation loss at iteration 2 | lm loss value: 7.0E+00 | \n"
    run = read_log(megatron_log([5.0] * 9) + late)
    assert (run.step, run.restarts, rows(run)[2]["eval_loss"]) == (9, (), "7")


def test_rotation_loses_no_step():
    scene = Scene().write(megatron_log([3.0] * 5))
    scene.rotate()
    run = scene.write(megatron_log([2.0] * 5, first=6)).run()
    assert (list(rows(run)), run.restarts) == (list(range(1, 11)), ())


def test_a_step_time_is_derived_from_time_stamps_and_marked():
    run = read_log("".join(f"2026-03-01 12:00:{3 * n:02} step {n} | loss 2.0\n" for n in range(9)))
    assert (run.latest["step_time_s"], run.derived) == (3.0, {"step_time_s"})


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "empty"), (bytes(range(256)) * 4, "not a text log"), (b"hello\n", "no training steps")],
)
def test_a_file_that_gives_nothing_gets_one_line(content, words):
    (problem,) = Scene().write(content).snapshot().problems
    assert problem.startswith("train.log: ")
    assert words in problem

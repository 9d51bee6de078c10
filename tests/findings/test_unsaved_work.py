"""Overdue checkpoints, Slurm's limit, and what is said of a failed run's checkpoint."""

from datetime import datetime, timezone

import pytest

from runwatch.collectors.slurm.job import job_from_record
from runwatch.model.readings import CheckpointReading, FoundCheckpoint, JobReading, LogId
from runwatch.outputs.reports.recovery import recovery_sentence
from tests.support.scene import START, Scene, megatron, megatron_log, process, traceback

SAVED = "  successfully saved checkpoint from iteration {} to /ckpt\n"
STATED = "  save_interval ................................... 100\n"
EVALUATED = " validation loss at iteration {} | lm loss value: 2.5E+00 | lm loss PPL: 1.2E+01 |\n"


def training(last, saves, after_save=SAVED, head="", seconds=60.0, nan_from=None):
    lines = [head]
    for step in range(1, last + 1):
        loss = float("nan") if nan_from and step >= nan_from else 3 - step / 1000
        lines.append(megatron(step, loss, seconds=seconds, at=seconds * step))
        if step in saves:
            lines.append(after_save.format(step, step))
    return Scene().write("".join(lines))


def found(scene, kind):
    return [finding for finding in scene.run().findings if finding.kind == kind]


@pytest.mark.parametrize(
    ("options", "is_overdue"),
    [
        ({"last": 600, "saves": (100, 200, 300)}, True),
        ({"last": 400, "saves": (100,), "head": STATED}, True),
        ({"last": 500, "saves": (100, 200, 300)}, False),
        ({"last": 900, "saves": (10, 30, 200)}, False),
        ({"last": 900, "saves": (), "head": STATED}, False),
        ({"last": 900, "saves": (100, 200, 300), "seconds": 0.1}, False),
        ({"last": 900, "saves": (100, 200, 300), "after_save": EVALUATED + SAVED}, False),
    ],
)
def test_saves_are_overdue_only_by_a_known_interval(options, is_overdue):
    assert bool(found(training(**options), "checkpoint_overdue")) == is_overdue


@pytest.mark.parametrize(
    ("last", "saves", "left_s", "severities"),
    [
        (350, (100, 200, 300), 1200, ["warning"]),
        (390, (100, 200, 300), 1200, []),  # the next save comes first
        (302, (100, 200, 300), 600, []),  # little is lost
        (350, (100, 200, 300), 7200, []),
        (990, (), 1200, []),  # it finishes in time
        (350, (), 1200, ["info"]),
    ],
)
def test_the_time_limit_is_told_when_it_would_cost_work(last, saves, left_s, severities):
    scene = training(last, saves)
    scene.monitor.update(JobReading("7", START, "running", ends_at=START + left_s))
    assert [finding.severity for finding in found(scene, "time_limit")] == severities


def test_the_limit_is_worked_out_from_durations(monkeypatch):
    monkeypatch.setattr("time.time", lambda: START)
    record = {"JobState": "RUNNING", "TimeLimit": "1-00:00:00", "RunTime": "23:30:00"}
    assert job_from_record(record).ends_at == START + 1800
    assert job_from_record(record | {"TimeLimit": "UNLIMITED"}).ends_at is None


def last_words(scene):
    scene.snapshot()
    scene.now += 2
    scene.write(traceback(0, "RuntimeError: boom"))
    scene.now += 3600
    return recovery_sentence(scene.run(), scene.now).split("; ")


def test_a_failure_ends_with_where_to_resume():
    died, *rest = last_words(training(330, (100, 200)))
    assert died.startswith("died at ")
    assert rest == ["resume from step 200 in /ckpt", "130 steps (2h 10m) lost"]
    assert len(last_words(training(330, ()))) == 1


@pytest.mark.parametrize(("copied_after_s", "is_said"), [(0, True), (1000, False), (9e6, False)])
def test_a_saved_log_has_a_time_of_death_only_if_its_stamps_agree(copied_after_s, is_said):
    scene = Scene()
    scene.now = datetime(2026, 3, 1, 12, 0, 2, tzinfo=timezone.utc).timestamp() + copied_after_s
    scene.write(megatron(1) + traceback(0, "RuntimeError: boom"))
    scene.now += 3600
    assert scene.run().state == "failed"
    assert bool(recovery_sentence(scene.run(), scene.now)) == is_said


def test_a_saved_log_with_no_stamps_has_no_time_of_death():
    scene = Scene().write("step 1 loss 2.5\n" + traceback(0, "RuntimeError: boom"))
    scene.now += 3600
    assert scene.run().state == "failed"
    assert recovery_sentence(scene.run(), scene.now) is None


def test_a_checkpoint_saved_after_the_loss_turned_nan_is_not_offered():
    assert last_words(training(330, (100, 200), nan_from=150))[1].startswith(
        "resume from before step 150"
    )


def test_a_live_job_is_not_credited_with_an_earlier_launchs_checkpoint():
    scene = Scene()
    scene.ranks("node01", process(0, log=LogId("node01", "train.log")))
    scene.write(megatron_log([2.5] * 250), host="node01")
    old = FoundCheckpoint(900, "/out/checkpoint-900", START - 9000, True)
    own = FoundCheckpoint(200, "/out/checkpoint-200", START - 100, True)
    scene.monitor.update(CheckpointReading("node01", START, "/out", (own, old), 3999))
    assert (scene.run().checkpoint.path, scene.run().resumed_from) == (own.path, None)

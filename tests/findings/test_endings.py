"""How a run ended, and what is told of it. Good news needs evidence."""

import json

import pytest

from runwatch.cli.modes.watch_loop import DoneCheck
from runwatch.model.readings import JobReading, LogId, ProcessReading
from runwatch.outputs.alerts.grouping import AlertGrouper
from runwatch.outputs.alerts.message import compose_message
from runwatch.outputs.event_detector import EventDetector
from runwatch.outputs.reports.json import render
from runwatch.outputs.reports.wording import verdict
from tests.support.scene import START, Scene, megatron_log, process, read_log, traceback

LOG = LogId("node01", "train.log")


def steps(numbers, total=None):
    of = f"/{total}" if total else ""
    return "".join(f"step {n}{of} | loss {3 - n % 7 / 100:.3f}\n" for n in numbers)


class Watched(Scene):
    """Two ranks on one node, with the alerts and the end of `--until-done`."""

    def __init__(self, text):
        super().__init__()
        self.boot_id, self.alerts, self.done = "first", [], False
        self._events, self._groups = EventDetector(), AlertGrouper()
        self._done_check = DoneCheck(2, ends_at_hang=False)
        self.launch(4000).write(text, host="node01").wait(2)

    def launch(self, pid, logs=(LOG,)):
        facts = {"world_size": 2, "launcher_pid": pid - 1, "shared_logs": logs}
        self.present = tuple(process(rank, pid=pid + rank, **facts) for rank in range(2))
        self._report()
        return self

    def end(self):
        self.present = ()
        return self.wait(20)

    def wait(self, seconds, in_contact=True):
        for _ in range(seconds // 2):
            self.now += 2
            if in_contact:
                self._report()
            snapshot = self.snapshot()
            self._groups.add(self._events.events(snapshot), self.now)
            self.alerts += [compose_message(group, None) for group in self._groups.due(self.now)]
            self.done = self._done_check.reached(snapshot, self.now)
        return self.snapshot().runs[0]

    def _report(self):
        self.host("node01")
        self.monitor.update(ProcessReading("node01", self.now, self.present, boot_id=self.boot_id))


def test_a_kill_just_after_a_checkpoint_is_a_failure():
    job = Watched(steps(range(1, 143), 100_000) + "Saving checkpoint ... done\n")
    run = job.end()
    assert (run.state, run.cause.kind, run.findings[0].severity) == ("failed", "killed", "critical")
    [alert] = job.alerts
    assert alert.title.endswith("failed: Its ranks vanished at step 142 of 100,000")


def test_a_kill_with_no_total_is_an_end_that_nothing_explains():
    job = Watched(steps(range(1, 143)))
    assert job.run().ended_at is None
    run = job.end()
    assert (run.state, run.started_at, run.ended_at) == ("unknown", START - 600, START + 4)
    assert verdict(run, job.snapshot()) == ("warning", "Ended, and nothing tells how")
    [alert] = job.alerts
    assert (alert.tone, job.done) == ("warning", True)
    assert alert.title == "runwatch: node01:6000 ended, and nothing tells how"
    [document] = json.loads(render(job.snapshot()))["runs"]
    assert document["ended_at"] == json.loads(alert.json)["ended_at"] == "2027-01-15T08:00:04+00:00"


@pytest.mark.parametrize(("boot_id", "state"), [("second", "failed"), ("first", "unknown")])
def test_a_reboot_is_a_failure_and_a_lost_connection_is_none(boot_id, state):
    job = Watched(steps(range(1, 143)))
    job.host("node01", "unreachable", "no route")
    run = job.wait(60, in_contact=False)
    assert (run.state, run.ended_at, job.done) == ("unknown", None, False)
    job.boot_id = boot_id
    run = job.end()
    assert (run.state, job.done) == (state, True)
    assert any("failed: node01 rebooted" in a.title for a in job.alerts) == (state == "failed")
    assert any("nothing tells how" in a.title for a in job.alerts) == (state == "unknown")


def test_a_reboot_after_the_last_step_is_no_failure():
    job = Watched(steps(range(1, 101), 100))
    job.boot_id = "second"
    assert job.end().state == "finished"


@pytest.mark.parametrize(
    ("numbers", "total", "state"),
    [
        (range(1, 101), 100, "finished"),
        (range(100), 100, "finished"),
        (range(0, 1000, 50), 1000, "finished"),
        (range(50, 1001, 50), 1020, "finished"),
        (range(1, 100), 100, "unknown"),
        (range(50, 951, 50), 1000, "unknown"),
        (range(50, 801, 50), 1000, "failed"),
    ],
)
def test_the_last_step_allows_for_how_the_log_counts(numbers, total, state):
    assert Watched(steps(numbers, total)).end().state == state


@pytest.mark.parametrize(
    "line",
    [
        "Training finished",
        "Finished Training",
        "Training complete in 12m 3s",
        "2026-03-01 12:00:00,120 - train - INFO - Training completed successfully!",
        "2026-03-01 12:00:00 Training is done. Best epoch: 4",
        "[rank0]: ===== TRAINING COMPLETE =====",
        "✅ Training finished after 10 epochs",
        "Early stopping",
        "Epoch 12: early stopping",
        "INFO:root:Early stopping triggered after 7 epochs",
        "No improvement for 5 epochs, stopping early.",
        "Early stopping at epoch 9",
        "训练完成！",
        "[INFO] 模型训练结束, 用时 3 小时",
    ],
)
def test_a_line_that_ends_the_training_counts_in_any_format(line):
    assert read_log(steps(range(1, 9), 100) + line + "\n").state == "finished"
    assert Watched(megatron_log([2.5] * 9) + line + "\n").end().state == "finished"


@pytest.mark.parametrize(
    "line",
    [
        "done",
        "Evaluation complete",
        "Epoch 3 finished",
        "Epoch 3 training finished",
        "[Fold 2] Training complete",
        "Training finished for epoch 3",
        "Finished training epoch 3",
        "Training complete: 45%",
        "Training done: False",
        "Training finished with errors",
        "Waiting until training is done",
        '    print("Training finished")',
        "EarlyStopping counter: 3 out of 5",
        "Early stopping counter: 3/5",
        "Early stopping: no improvement for 2/5 epochs",
        "Early stopping patience: 5",
        "Early stopping triggered: False",
        "Using early stopping",
        "early_stopping=True",
        "第3轮训练完成",
        "Epoch 3 训练结束",
        "训练完成后将保存模型",
        "*** Best metric: 71.2 (epoch 3)",
        "peak memory allocated: 30000 MiB",
    ],
)
def test_other_lines_do_not(line):
    run = read_log(steps(range(1, 9), 100) + line + "\n")
    assert (run.state, run.ended_at) == ("unknown", None)


def test_an_earlier_stages_finish_covers_no_later_death():
    first = steps(range(1, 51), 50) + "Training finished\n"
    job = Watched(first + steps(range(1, 20), 900))
    job.end()
    assert [run.state for run in job.snapshot().runs] == ["failed", "finished"]
    assert read_log(first + "***** Running training *****\n").state == "unknown"


def test_nor_does_one_in_another_log():
    job = Watched("Training finished\n")
    job.launch(4000, (LOG, LogId("node01", "second.log")))
    job.write("", "second.log", "node01").wait(120)
    job.write(steps(range(1, 20), 900), "second.log", "node01")
    assert job.end().state == "failed"


@pytest.mark.parametrize(("more", "state"), [("", "unknown"), ("Training finished\n", "finished")])
def test_a_later_launch_needs_a_finish_of_its_own(more, state):
    job = Watched(steps(range(1, 51), 900) + "Early stopping\n")
    assert job.end().state == "finished"
    job.launch(5000).wait(4)
    assert job.write(more, host="node01").end().state == state


@pytest.mark.parametrize(
    "words",
    [
        traceback(0, "KeyboardInterrupt") + "Training finished\n",
        "Received 2 death signal, shutting down workers\n",
        traceback(None, "api.SignalException: Process 3999 got signal: 2"),
    ],
)
def test_ctrl_c_is_called_that(words):
    job = Watched(steps(range(1, 9)))
    run = job.write(words, host="node01").end()
    assert (run.state, run.cause.kind) == ("failed", "killed")
    assert "Ctrl-C" in verdict(run, job.snapshot())[1]
    assert "Ctrl-C" in job.alerts[0].title


def test_slurms_completed_well_before_the_total_says_both():
    scene = Scene().write(steps(range(1, 31), 1000))
    scene.monitor.update(JobReading("7", scene.now, "completed"))
    run = scene.run()
    assert run.ended_unexplained
    assert "has completed, but its log ends at step 30 of 1,000" in run.notes[0]

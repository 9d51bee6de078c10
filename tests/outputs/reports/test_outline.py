from dataclasses import replace

from runwatch.model.findings import Cause, Finding
from runwatch.model.snapshot import Run
from runwatch.model.steps import StepRange
from runwatch.outputs.reports.formats import render
from tests.support import snapshots


def text_of(*runs):
    return render(replace(snapshots.healthy(), runs=runs), "text")


def failed(summary, from_error=True):
    brief = summary.partition(": ")[0] if from_error else None
    finding = Finding("exception", "critical", summary, "", brief=brief, is_cause=True)
    return Run("broken", "failed", findings=(finding,), cause=Cause("exception", summary))


def test_a_long_error_is_quoted_once():
    error = "the sizes of two tensors must match " * 3
    report = text_of(failed(f"Rank 3 raised RuntimeError: {error}"))
    assert "X Failed: Rank 3 raised RuntimeError\n" in report
    assert report.count(error.strip()) == 1


def test_a_verdict_that_quotes_no_error_stays_whole():
    summary = "No step for 1m 37s: rank 13 on a-node-with-a-rather-long-name is asleep with no I/O"
    assert f"X Failed: {summary}\n" in text_of(failed(summary, from_error=False))


def test_many_runs_get_an_index_with_the_troubled_first():
    runs = Run("lark", "finished"), Run("wren", "running", step=7), failed("Rank 3 raised")
    total, *index = text_of(*runs).split("\n\n")[1].splitlines()
    assert total == "3 runs: 1 failed, 1 running, 1 finished"
    assert [line[2:].split()[0] for line in index] == ["Run", "broken", "wren", "lark"]
    assert text_of(*runs[:1]).split("\n\n")[1].startswith("== Run lark")


def test_a_failure_that_was_resumed_follows_the_run_that_goes_on():
    report = text_of(failed("Rank 3 raised"), Run("wren", "running", continues="broken"))
    assert report.index("== Run wren") < report.index("== Run broken")


def test_chosen_steps_without_a_step_time_say_so():
    def report(**columns):
        return text_of(snapshots.run_of(snapshots.table(**columns), chosen_steps=StepRange(1, 2)))

    assert "step time unknown" in report(loss=[2.0, 1.0])
    assert "step time unknown" not in report(loss=[2.0, 1.0], step_time_s=[1.0, 1.0])

"""A Markdown report always fits a comment, and keeps what matters most."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from runwatch.model.findings import Cause, Evidence, Finding
from runwatch.outputs.reports.formats import render
from runwatch.outputs.reports.markdown import MAX_CHARS
from tests.support import snapshots

NOTICE = "Shortened to fit"


def fitting(snapshot):
    report = render(snapshot, "markdown")
    assert len(report.replace("\n", "\r\n").encode("utf-16-le")) // 2 <= MAX_CHARS
    assert not any("```" in token.content for token in MarkdownIt().parse(report))
    return report


def failed(run, words):
    findings = tuple(
        Finding("oom", "critical", f"fault{n} {words}", words, (Evidence(words),) * 9, (n,))
        for n in range(40)
    )
    findings = tuple(replace(each, symptoms=findings[:9]) for each in findings)
    return replace(run, state="failed", findings=findings, cause=Cause("oom", "fault0", rank=0))


def test_8192_ranks_need_no_shortening():
    snapshot = snapshots.healthy(ranks=8192, per_host=8)
    report = fitting(replace(snapshot, runs=(failed(snapshot.runs[0], "no memory left"),)))
    assert NOTICE not in report
    assert "8,152 ranks" in report


@pytest.mark.parametrize("word", ["long ", "<b> ", "|", "\N{FIRE}", "@ "])
def test_long_findings_are_cut_and_the_cause_stays(word):
    snapshot = snapshots.healthy(ranks=64)
    report = fitting(replace(snapshot, runs=(failed(snapshot.runs[0], word * 5000),)))
    for kept in (NOTICE, "#### out of memory", "### Setup"):
        assert kept in report


@pytest.mark.parametrize("count", [30, 300])
def test_of_many_runs_the_failed_one_stays_whole(count):
    snapshot = snapshots.healthy(steps=5)
    runs = [replace(snapshot.runs[0], id=f"job{n}-{'x' * 200}") for n in range(count)]
    runs[-1] = failed(runs[-1], "no memory left " * 100)
    report = fitting(replace(snapshot, runs=tuple(runs)))
    assert NOTICE in report
    assert "**Advice:**" in report.partition(f"## Run job{count - 1}-")[2]
    assert report.count("## Run job") <= 10
    assert report.count("| running |") == min(count, 200) - 1


def test_a_long_note_without_any_run_fits():
    assert NOTICE in fitting(replace(snapshots.no_runs(), notes=("@ " * 40_000,) * 20))

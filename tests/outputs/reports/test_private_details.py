"""Tracebacks and differing settings quote much of a log, and must give nothing away."""

import pytest

from runwatch.findings.comparison.compare import compare
from runwatch.findings.comparison.finding import misaligned
from runwatch.outputs.redaction.redactor import Redactor
from runwatch.outputs.reports.formats import render
from tests.support import snapshots
from tests.support.scene import megatron_log, read_log

FORMATS = ("text", "markdown", "json")
TRACEBACK = f"""\
Traceback (most recent call last):
  File "/home/alice/train.py", line 9, in <module>
    login(password="hunter2hunter2")
  File "/home/alice/store.py", line 5, in login
    connect("10.1.2.3", "node07", "hf_{"Ab1" * 10}")
  File "/home/alice/store.py", line 3, in connect
    send({"x, " * 328}api_key="{"Zq9" * 20}")
  File "/home/alice/store.py", line 1, in send
    raise RuntimeError(reply)
RuntimeError: the store refused
"""


def snapshot_with(run, **changes):
    return snapshots.with_run(snapshots.saved_log(), **{"findings": run.findings, **changes})


def failed():
    run = read_log(megatron_log([2.0] * 5) + TRACEBACK)
    return snapshot_with(run, state=run.state, cause=run.cause)


def compared(ours, theirs):
    run = read_log(f"dropout: 0.1\n{ours}\n" + megatron_log([3.0] * 30))
    baseline = read_log(f"dropout: 0.0\n{theirs}\n" + megatron_log([2.0] * 30))
    comparison = compare(run, baseline, {"loss": 2})
    return snapshot_with(run, comparison=comparison, findings=(misaligned(comparison),))


@pytest.mark.parametrize("format", FORMATS)
def test_secrets_are_masked_in_every_line_of_a_traceback(format):
    report = render(failed(), format)
    assert "login(password=" in report
    assert [each for each in ("hunter2", "Ab1", "Zq9") if each in report] == []


@pytest.mark.parametrize("format", FORMATS)
def test_redaction_covers_every_line_of_a_traceback(format):
    report = render(Redactor()(failed()), format)
    assert "/home/USER-1/train.py" in report
    assert [each for each in ("alice", "10.1.2.3", "node07") if each in report] == []


@pytest.mark.parametrize(
    "line",
    [
        "hub_token: {}",
        "passphrase: {}",
        "HFTOKEN={}",
        "WANDBKEY={}",
        "login: hf_{}",
        "Namespace(lr=1, accesstoken='{}')",
        "  db_password .......... {}",
    ],
)
def test_a_secret_is_no_difference(line):
    snapshot = compared(line.format("Zq9" * 8), line.format("None"))
    assert [each.name for each in snapshot.runs[0].comparison.differences] == ["dropout"]
    assert not any("Zq9" in render(snapshot, format) for format in FORMATS)


@pytest.mark.parametrize("format", FORMATS)
def test_redaction_covers_the_differences(format):
    redactor = Redactor()
    redactor.add_targets("ibis", user="alice")
    report = render(redactor(compared("tag: alice-ibis", "tag: node07")), format)
    assert "USER-1-HOST-1" in report
    assert [each for each in ("alice", "ibis", "node07") if each in report] == []

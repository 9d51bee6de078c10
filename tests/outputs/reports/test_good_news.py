"""Evaluations are shown, and no sentence reassures beyond what was checked."""

import json
from dataclasses import replace

import pytest

from runwatch.cli.doctor.host_checks import check_host
from runwatch.cli.doctor.observations import HostObservations
from runwatch.model.comparison import Comparison
from runwatch.model.events import FindingEvent
from runwatch.model.findings import Finding
from runwatch.model.snapshot import EvalResult, Trend
from runwatch.outputs.reports import json as json_report
from runwatch.outputs.reports import markdown, text
from runwatch.outputs.reports.comparison import comparison_facts
from runwatch.outputs.reports.events import describe
from tests.support.curves import falling, findings_on
from tests.support.snapshots import NOW, healthy, with_run

EVALS = (
    EvalResult("eval_loss", 120, 1.5, 40, 1.02),
    EvalResult("eval_code_loss", 120, 0.9, 120, 0.9),
)


def test_the_json_has_the_best_evaluation_and_every_set():
    (run,) = json.loads(json_report.render(with_run(healthy(), evals=EVALS)))["runs"]
    assert run["best_eval"] == {"metric": "eval_loss", "step": 40, "value": 1.02}
    assert [each["value"] for each in run["evals"]] == [1.5, 0.9]


@pytest.mark.parametrize("report", [text, markdown])
def test_reports_give_the_latest_and_the_best(report):
    printed = report.render(with_run(healthy(), evals=EVALS))
    assert "evaluation loss 1.500 at step 120; best 1.020 at step 40" in printed
    assert "at step 120, its best" in printed


def test_a_loss_that_is_finite_again_is_not_said_to_have_recovered():
    loss = falling(300)
    loss[100] = float("nan")
    (finding,) = findings_on(loss=loss)
    assert "at step 100, then finite again" in finding.summary


def test_the_doctor_does_not_pass_over_a_faulty_device():
    host = healthy().hosts[0]
    faulty = replace(host.devices[0], health="critical", health_reason="ECC errors")
    checks = check_host(replace(host, devices=(faulty,)), HostObservations(), set())
    assert "device 0 reports a fault: ECC errors" in [check.result for check in checks]


def test_the_table_of_runs_does_not_hide_a_bad_finish():
    bad = replace(healthy().runs[0], state="finished", trend=Trend("worsening"))
    index = text.render(replace(healthy(), runs=(bad,) * 3)).split("Run node01")[0]
    assert "finished  loss worsening" in index


@pytest.mark.parametrize(
    ("shared", "words"), [(2, "only 2 shared steps, too few"), (50, "no lasting gap")]
)
def test_a_comparison_claims_only_what_it_checked(shared, words):
    comparison = Comparison("old", healthy().runs[0].table, shared_steps=shared)
    assert next(comparison_facts(comparison)).startswith(words)


@pytest.mark.parametrize(("state", "word"), [("running", "resolved"), ("failed", "closed")])
def test_a_finding_that_ends_with_its_run_is_not_called_resolved(state, word):
    run = replace(healthy().runs[0], state=state)
    finding = Finding("straggler", "warning", "Rank 1 is slow", "Look", active=False)
    assert describe(FindingEvent(NOW, run, finding, 1, resolved=True)).startswith(word)

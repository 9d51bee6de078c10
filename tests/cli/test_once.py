import json
import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.support.program import runwatch, snapshot_of
from tests.support.scene import megatron_log


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "train.log"
    path.write_text(megatron_log([3.0, 2.5, 2.0]))
    return path


def test_a_pipe_implies_once_and_gets_plain_text(log):
    done = runwatch(log)
    assert (done.returncode, done.stderr) == (0, "")
    assert "step 3 of 1,000" in done.stdout
    assert "\x1b" not in done.stdout


def test_the_format_follows_the_output_file(log, tmp_path):
    assert runwatch(log, "-o", tmp_path / "out.json").stdout == ""
    assert json.loads((tmp_path / "out.json").read_text())["runs"][0]["step_count"] == 3


def test_standard_input_is_a_log(log):
    assert snapshot_of("-", input=log.read_bytes())["runs"][0]["latest"]["loss"] == 2.0


def test_fail_on_counts_past_findings_of_that_severity_only():
    assert runwatch("--demo", "spike", "--fail-on", "warning").returncode == 1
    assert runwatch("--demo", "spike", "--fail-on", "critical").returncode == 0
    assert runwatch("--demo", "healthy", "--fail-on", "warning").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--formt", "json"], 2, "--format"),
        (["--interval", "0"], 2, "--interval"),
        (["--demo", "nope"], 2, "choose from"),
        (["node[1-"], 2, "node[1-"),
        (["--demo", "-o", "/nowhere/x.md"], 2, "cannot write"),
        (["logs/missing.log"], 3, "no such file"),
    ],
)
def test_bad_input_gets_one_line_and_its_status(arguments, status, words):
    done = runwatch(*arguments)
    assert (done.returncode, done.stdout) == (status, "")
    (line,) = done.stderr.splitlines()
    assert words in line


def test_one_missing_file_leaves_the_others(log):
    snapshot = snapshot_of(log, "gone.log")
    assert snapshot["runs"][0]["step"] == 3
    assert "gone.log" in snapshot["problems"][0]


def test_the_report_never_replaces_a_log(log):
    assert runwatch(log, "-o", log).returncode == 2
    assert log.read_text() == megatron_log([3.0, 2.5, 2.0])


@pytest.mark.parametrize(
    ("scenario", "kind"),
    [("spike", "loss_spike"), ("nan", "nan"), ("oom", "oom"), ("unreachable", "unreachable")],
)
def test_each_demo_is_labelled_and_has_its_finding(scenario, kind):
    snapshot = snapshot_of("--demo", scenario)
    (run,) = snapshot["runs"]
    assert snapshot["simulated"]
    assert run["findings"][0]["kind"] == kind
    assert (len(run["ranks"]), run["step_count"] > 400) == (16, True)


def test_an_interrupt_gives_130(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    command = [sys.executable, "-m", "runwatch", "--once", pipe]
    # A shell starts its background jobs with this signal ignored, and children inherit that.
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    child = subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=listen)
    with child, open(pipe, "w"):
        child.send_signal(signal.SIGINT)  # the pipe opened, so it is past start-up
        assert child.wait(30) == 130
        assert b"Traceback" not in child.stderr.read()


def test_once_loads_no_heavy_library(log):
    imports = runwatch(log, "--once", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    modules = (line.rpartition("| ")[2].strip() for line in imports.splitlines())
    loaded = {name.partition(".")[0] for name in modules}
    assert "numpy" in loaded
    assert not loaded & {"textual", "pandas", "plotext", "paramiko"}

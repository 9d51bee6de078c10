"""Each kind of addition takes one new file and at most one line elsewhere, as the docs say."""

import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import runwatch
from tests.support.watching import eventually, shell_job

pytestmark = pytest.mark.slow

FORMAT = """
[[line]]
needle = "@@ beat"
match = '@@ beat (?P<step>\\d+) ~(?P<loss>{number})'

[[example]]
text = "@@ beat 1 ~2.5"
steps.1 = { loss = 2.5 }
"""
EVIDENCE_KIND = """
import re
from runwatch.evidence.kind import EvidenceKind, Files
from runwatch.evidence.report import Fault, Identity, RankReport
from runwatch.model.findings import Evidence

class Confession(EvidenceKind):
    name = "confession"
    place = Files((("{home}/{pid}.confession",),))
    gathered_path = re.compile("[.]confession$")

    def read(self, reading):
        fault = Fault("storage", "dropped the tape", Evidence(reading.data.decode()))
        return [RankReport(Identity(rank=5), faults=(fault,))]
"""
SIGNATURE = """
[[error]]
kind = "storage"
title = "lost the tape robot"
needle = "TapeRobotLost"
advice = "Find the robot."
final = true
example = "TapeRobotLost: arm 2"
"""
DETECTOR = """
from dataclasses import dataclass
from runwatch.findings.detector import Detector
from runwatch.model.findings import Finding

@dataclass
class Brevity(Detector):
    kind = "brevity"

    def check(self, run, now):
        yield Finding(self.kind, "info", f"It made {run.step} steps", "Go on.")
"""
VENDOR = """
from runwatch.collectors.vendors.tool import Report, VendorSpec
from runwatch.model.devices import Device

class AbacusSmi:
    program = "abacus-smi"

    def read(self):
        output = yield ("--name",)
        return Report(tuple(Device(n, "abacus", output.stdout.strip()) for n in range(4)))

ABACUS = VendorSpec("abacus", AbacusSmi, (("ABACUS_VISIBLE",),), tool_folders=(FOLDER,))
"""
METRIC_FILE = """
import struct
from runwatch.logs.format import Format
from runwatch.logs.metrics.reader import MetricReader, step_record
from runwatch.logs.rows import rows_by_writer
from runwatch.model.records import Parsed

class TallyReader(MetricReader):
    format = Format("tally", "Tally sticks", ())
    binary = True

    @classmethod
    def detect(cls, path, start):
        return cls(path) if start.startswith(b"TALY") else None

    def feed(self, data):
        records = struct.iter_unpack("<Bf", data.removeprefix(b"TALY"))
        steps = [step_record(n, n, self._namer.values("train/loss", x)) for n, x in records]
        yield Parsed(rows_by_writer(steps))
"""
SHOW_A_FAN = """
from runwatch.outputs.prometheus.families import families
from runwatch.outputs.reports.formats import render
from runwatch.tui.widgets.device_text import describe
from runwatch.tui.views.overview.rank_columns import available_columns
from tests.support.machine import Machine, gpus

machine = Machine().work(10, gpus(fan_percent=40.0))
snapshot = machine.monitor.snapshot(machine.now)
ranks = snapshot.runs[0].ranks
print(render(snapshot, "json"), render(snapshot, "text"), describe(ranks[0].device).plain)
print([column.heading for column in available_columns(ranks)])
print([family.name for family in families(snapshot, machine.now)])
print("history", ranks[0].history("fan_percent").y.tolist())
"""
VIEW = """
from textual.widgets import Static
from runwatch.tui.views.base import View

class StepView(View):
    def compose(self):
        yield Static()

    def draw(self, snapshot):
        self.query_one(Static).update(f"a view of step {self.run.step}")
"""
PRESS_THE_KEY = """
import asyncio
from runwatch.model.options import Options
from runwatch.tui.app import RunwatchApp
from runwatch.cli.build_watch import build_watch
from tests.support.terminal import Terminal

async def main():
    watch = build_watch(Options(("train.log",)), previews=False)
    async with RunwatchApp(watch).run_test() as pilot:
        terminal = Terminal(pilot)
        await terminal.sees("step 7")
        await terminal.press("u")
        await terminal.sees("a view of step 7")
        print(terminal.text)

asyncio.run(main())
"""


class Fork:
    """A copy of the package in the working folder, where Python finds it first."""

    def __init__(self, folder):
        self.folder = folder
        self._package = folder / "runwatch"
        shutil.copytree(Path(runwatch.__file__).parent, self._package)

    def add(self, path, text):
        (self._package / path).write_text(text)

    def add_line(self, path, after, line):
        file = self._package / path
        file.write_text(file.read_text().replace(after, f"{after}\n    {line}", 1))

    def python(self, *arguments):
        paths = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "PYTHONPATH": str(Path(__file__).parents[1]),
        }
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=os.environ | paths, text=True)

    def snapshot(self, *targets):
        return json.loads(self.python("-m", "runwatch", "--format", "json", *targets))


@pytest.fixture
def fork(tmp_path):
    return Fork(tmp_path)


def test_a_format_a_signature_and_a_detector_are_a_file_each(fork):
    fork.add("logs/formats/beats.toml", FORMAT)
    fork.add("logs/errors/tapes.toml", SIGNATURE)
    fork.add("findings/detectors/brevity.py", DETECTOR)
    (fork.folder / "train.log").write_text("@@ beat 1 ~2.5\n@@ beat 2 ~2.4\nTapeRobotLost: arm 1\n")

    (run,) = fork.snapshot("train.log")["runs"]

    assert (run["formats"], run["cause"]["kind"]) == (["beats"], "storage")
    assert "It made 2 steps" in [finding["summary"] for finding in run["findings"]]


def test_a_device_metric_is_a_field_and_a_row(fork):
    fork.add_line("model/devices.py", "# its version", "fan_percent: float | None = None")
    row = 'DeviceMetric("fan_percent", "fan", _PERCENT, Export("fan", "."), Gauge(0, 100, 30)),'
    fork.add_line("model/metrics.py", "DEVICE_METRICS = (", row)

    shown = fork.python("-c", SHOW_A_FAN)

    for words in ('"fan_percent": 40', "Fan", "FAN", "40% fan", "runwatch_fan", "history [40.0]"):
        assert words in shown


def test_a_vendor_is_a_file_and_a_line(fork):
    (folder := fork.folder / "opt").mkdir()
    fork.add("collectors/vendors/abacus.py", VENDOR.replace("FOLDER", repr(str(folder))))
    fork.add_line("collectors/vendors/registry.py", "_SPECS = (", '"abacus:ABACUS",')
    tool = folder / "abacus-smi"
    tool.write_text("#!/bin/sh\necho Beads 9\n")
    tool.chmod(0o755)
    rank = "RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 MASTER_ADDR=abacus MASTER_PORT=1 ABACUS_VISIBLE=2"
    script = fork.folder / "rank.py"
    script.write_text("import time; open('up', 'w'); time.sleep(600)")

    with shell_job(f"{rank} {sys.executable} {script}; true", fork.folder):
        eventually((fork.folder / "up").exists)
        snapshot = fork.snapshot()

    (host,) = snapshot["hosts"]
    assert ("abacus", "Beads 9") in [(each["vendor"], each["name"]) for each in host["devices"]]
    (run,) = (run for run in snapshot["runs"] if "abacus:1" in json.dumps(run))
    assert [rank["device"] for rank in run["ranks"]] == [2]


def test_a_kind_of_metric_file_is_a_file_and_a_line(fork):
    fork.add("logs/metrics/tally.py", METRIC_FILE)
    kind = r'FileKind(r"\.tally", "tally:TallyReader", b"TALY"),'
    fork.add_line("model/metric_files.py", "KINDS = (", kind)
    (fork.folder / "out").mkdir()
    records = b"".join(struct.pack("<Bf", step, 8 / step) for step in range(1, 5))
    (fork.folder / "out/run.tally").write_bytes(b"TALY" + records)

    (run,) = fork.snapshot("out")["runs"]

    assert (run["formats"], run["step"], run["latest"]["loss"]) == (["tally"], 4, 2.0)


def test_a_kind_of_side_evidence_is_a_file(fork):
    fork.add("evidence/kinds/confession.py", EVIDENCE_KIND)
    (fork.folder / "collected").mkdir()
    (fork.folder / "collected/7.confession").write_text("it slipped")

    (run,) = fork.snapshot("collected")["runs"]

    assert (run["cause"]["kind"], run["cause"]["rank"]) == ("storage", 5)


def test_a_view_is_a_file_and_a_line(fork):
    fork.add("tui/views/step_view.py", VIEW)
    fork.add_line(
        "tui/views/registry.py",
        "_VIEW_SPECS = {",
        '"step": ("u", "step_view:StepView", "The step"),',
    )
    (fork.folder / "train.log").write_text("".join(f"step {n} loss 2.{n}\n" for n in range(1, 8)))

    assert "a view of step 7" in fork.python("-c", PRESS_THE_KEY)

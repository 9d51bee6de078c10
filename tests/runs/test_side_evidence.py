"""Side evidence on its way to a run: gathered, fetched, scheduled and recorded."""

import pickle
import re

import pytest

from runwatch.collectors.local import FileSource
from runwatch.engine.evidence_schedule import EvidenceSchedule
from runwatch.evidence.kind import EvidenceKind, Files, all_kinds
from runwatch.evidence.report import Identity, RankReport
from runwatch.logs.catalog import built_in_catalog
from runwatch.model.problem import Problem
from runwatch.model.readings import (
    CaughtUp,
    EvidenceReading,
    EvidenceSearch,
    HostStatus,
    ProcessReading,
)
from runwatch.model.snapshot import Snapshot
from runwatch.outputs.recording.entries import from_frame, to_frame
from runwatch.outputs.recording.masking import masked_evidence
from runwatch.outputs.redaction.redactor import Redactor
from runwatch.runs.cluster import Cluster
from tests.support.scene import START, megatron_log, process


class Note(EvidenceKind):
    name = "note"
    place = Files((("note-{pid}.log",),))
    gathered_path = re.compile(r"note-(?P<pid>\d+)\.log$")

    def read(self, reading):
        if reading.data != b"whole":
            raise Problem("it is damaged")
        return [RankReport(Identity())]


@pytest.fixture(autouse=True)
def note_kind(monkeypatch):
    monkeypatch.setitem(all_kinds(), "note", Note())


def gathered(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    cluster, readings = Cluster(built_in_catalog(), 2), []
    FileSource([str(folder)], 2, previews=False).read_once(readings.append)
    for reading in readings:
        if not isinstance(reading, CaughtUp):
            cluster.update(reading)
    assert not cluster.unreadable
    return cluster.runs()


def live(*processes):
    cluster = Cluster(built_in_catalog(), 2)
    cluster.update(HostStatus("node01", START, "ok"))
    cluster.update(ProcessReading("node01", START, processes))
    return cluster


def test_a_folder_of_evidence_is_one_run_whose_nodes_are_its_folders(tmp_path):
    files = {"gpu-a/a/b/c/d/e/note-7.log": "whole", "gpu-b/note-7.log": "whole"}

    (run,) = gathered(tmp_path, files | {"gpu-a/env.txt": "x\n", "gpu-b/uptime.txt": "y\n"})

    assert run.id == str(tmp_path)
    assert {(each.host, each.pid) for each in run.evidence.reports} == {("gpu-a", 7), ("gpu-b", 7)}
    assert not any("note" in log.id.path.rpartition("/")[2] for log in run.logs)


def test_evidence_joins_the_launch_that_lies_nearest(tmp_path):
    logs = {"a/train.log": megatron_log([2, 1]), "b/train.log": megatron_log([5, 4, 3])}

    runs = gathered(tmp_path, logs | {"a/cann/note-1.log": "whole"})

    assert {run.step: len(run.evidence.reports) for run in runs} == {2: 1, 3: 0}


def test_files_that_are_damaged_alike_get_one_line(tmp_path):
    (run,) = gathered(tmp_path, {"note-1.log": "whole", "note-2.log": "?", "note-3.log": "?"})

    assert len(run.evidence.reports) == 1
    assert list(run.evidence.problems.values()) == ["it is damaged (and 1 more like it)"]


def test_only_a_rank_that_was_searched_and_has_no_file_is_missing():
    cluster = live(*(process(rank, per_host=4) for rank in range(4)))
    for pid, data in ((4000, b"whole"), (4001, b"?")):
        cluster.update(EvidenceReading("node01", START, "note", f"/{pid}", data, pid, START))
    cluster.update(EvidenceSearch("node01", START, {"note": (4000, 4001, 4002)}))

    evidence = cluster.runs()[0].evidence

    assert [(each.host, each.rank) for each in evidence.reports] == [("node01", 0)]
    assert evidence.missing == {"note": {2}}
    assert cluster.runs()[0].evidence is evidence


def test_a_restarted_rank_leaves_its_evidence_behind():
    cluster = live(process(0))
    cluster.update(EvidenceReading("node01", START, "note", "/n", b"whole", 4000, START))
    assert cluster.runs()[0].evidence.reports

    cluster.update(ProcessReading("node01", START + 9, (process(0, pid=5000),)))

    assert not cluster.runs()[0].evidence.reports


def test_a_healthy_run_is_never_asked_about_and_a_stalled_one_a_few_times():
    (run,), schedule = live(process(0)).runs(), EvidenceSchedule()

    def asked_at(state):
        return [now for now in range(0, 9000, 5) if schedule.due({run: state}, now)]

    assert asked_at("running") == []
    assert asked_at("stalled") == [0, 5, 20, 80, 320, 920, 2120]
    assert asked_at("failed")[0] == 0


def test_redaction_hides_the_nodes_folders():
    redactor = Redactor()
    for node in ("zebra7", "okapi8"):
        redactor.add_reading(EvidenceReading(None, START, "note", f"c/{node}/n", b"", folder="c"))

    redacted = redactor(Snapshot(START, notes=("zebra7 waits, says c/okapi8/n",)))

    assert redacted.notes == ("HOST-2 waits, says c/HOST-1/n",)


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_recording_masks_a_pickles_secrets_and_keeps_it_whole(protocol):
    data = pickle.dumps({"file": "api_key=abcdef", "state": ["began", 3]}, protocol)
    reading = EvidenceReading("node01", START, "note", "/n", data, 4000, START)

    replayed = from_frame(to_frame(masked_evidence(reading)))

    assert pickle.loads(replayed.data) == {"file": "api_key=******", "state": ["began", 3]}

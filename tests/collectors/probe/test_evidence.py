"""The probe's search for side evidence, with this process as the rank."""

import os
import time

import pytest

from runwatch.collectors.probe import evidence
from runwatch.collectors.probe.device_tools import ChildProcesses
from runwatch.collectors.probe.evidence import EvidenceFetcher
from runwatch.collectors.probe.evidence_files import read_evidence
from runwatch.collectors.probe.mount_timeout import MountTimeout
from runwatch.collectors.probe.procfs import Image, Process

PID = os.getpid()
CHOICES = [["{DUMPS}/*/dump_{rank}"], ["{home}/dump_{pid}"]]


class Node:
    def __init__(self, folder, head_bytes=None, container_pid=None, **environ):
        self.sent = []
        kind = {"name": "dump", "form": "files", "choices": CHOICES}
        kind |= {"max_bytes": 20, "head_bytes": head_bytes}
        self.fetcher = EvidenceFetcher(
            lambda *frame: self.sent.append(frame), {"dump": kind}, ChildProcesses([])
        )
        rank = {"pid": PID, "started": 1, "age_s": 100, "rank": 3, "launcher_pid": 0}
        rank |= {"container_pid": container_pid, "working_folder": str(folder)}
        image = Image([], {"HOME": str(folder), **environ})
        self.fetcher.memory.update([rank], {PID: Process(PID, 0, "python", "S", 1, image)})

    def fetch(self):
        """Each file's data or error by its name, and whether the rank was searched."""
        self.sent.clear()
        self.fetcher.fetch({"pids": [PID], "kinds": ["dump"]})
        *files, (search, _) = self.sent
        found = {os.path.basename(file["path"]): file.get("error", data) for file, data in files}
        return found, search["searched"]["dump"] == [PID]


def test_a_variable_replaces_the_default_and_is_taken_literally(tmp_path):
    for folder in ("o*[1]/a", "other1/a"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "dump_3").write_text(folder)
    (tmp_path / f"dump_{PID}").write_text("default")

    assert Node(tmp_path, DUMPS="o*[1]").fetch() == ({"dump_3": b"o*[1]/a"}, True)


def test_a_dead_ranks_file_is_found_by_its_id_in_the_container_and_sent_once(tmp_path):
    node = Node(tmp_path, container_pid=7)
    node.fetcher.memory.update([], {})
    assert node.fetch() == ({}, True)

    (tmp_path / "dump_7").write_text("late")

    assert node.fetch() == ({"dump_7": b"late"}, True)
    assert node.fetch() == ({}, True)


def test_an_earlier_jobs_file_counts_as_none(tmp_path):
    (tmp_path / f"dump_{PID}").write_text("old")
    os.utime(tmp_path / f"dump_{PID}", (time.time() - 200,) * 2)

    assert Node(tmp_path).fetch() == ({}, True)


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(__file__, path)])
def test_what_is_no_regular_file_is_neither_read_nor_called_missing(tmp_path, make):
    make(tmp_path / f"dump_{PID}")

    assert Node(tmp_path).fetch() == ({}, False)


def test_a_rank_whose_container_has_gone_is_not_called_missing(tmp_path):
    node = Node(tmp_path)
    ranks = node.fetcher.memory.ranks
    ranks[PID] = ranks[PID]._replace(mounts="mnt:[1]")

    assert node.fetch() == ({}, False)


def test_a_mount_that_does_not_answer_leaves_the_rank_unknown(tmp_path, monkeypatch):
    def time_out(path):
        raise MountTimeout("the mount", 1)

    monkeypatch.setattr(evidence, "_status", time_out)

    assert Node(tmp_path).fetch() == ({}, False)


def test_a_large_file_gives_its_ends_or_else_a_reason(tmp_path):
    name = f"dump_{PID}"
    (tmp_path / name).write_text("".join(f"{number:03}\n" for number in range(100)))

    assert Node(tmp_path, head_bytes=10).fetch()[0] == {name: b"000\n001\n098\n099\n"}
    assert "larger than" in Node(tmp_path).fetch()[0][name]


def test_a_file_swapped_for_another_users_is_not_read(tmp_path):
    (path := tmp_path / "dump").write_text("secret")
    with pytest.raises(PermissionError):
        read_evidence(str(path), 100, None, owner=path.stat().st_uid + 1)


def test_a_forgotten_ranks_files_are_forgotten(tmp_path):
    (tmp_path / f"dump_{PID}").write_text("sent")
    node = Node(tmp_path)
    node.fetch()
    assert len(node.fetcher._sent) == 1

    node.fetcher.memory.ranks = {}
    node.fetch()

    assert node.fetcher._sent == {}

import os
import select
from types import SimpleNamespace

import pytest

from runwatch.collectors.probe import evidence_answers, rank_sockets
from runwatch.collectors.probe.device_tools import ChildProcesses
from runwatch.collectors.probe.evidence import EvidenceFetcher
from runwatch.collectors.probe.evidence_answers import ToolAsker, ask_socket
from runwatch.collectors.probe.procfs import Image, Process
from runwatch.collectors.remote.evidence import evidence_settings
from runwatch.evidence.kinds.hccn_tool import HccnTool
from runwatch.evidence.kinds.nccl_ras import NcclRas
from tests.support.ras import listen, serving_rank


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr(evidence_answers, "BETWEEN_ANSWERS_S", 0)


def ask(pid, port, max_bytes=1000, **environ):
    rank = SimpleNamespace(pid=pid, image=SimpleNamespace(environ=environ))
    return ask_socket([rank], NcclRas.place.requests, port, "NCCL_RAS_ADDR", max_bytes)


def was_contacted(listener):
    return bool(select.select([listener], [], [], 0)[0])


def test_a_rank_is_asked_twice_and_in_text_when_json_is_too_long(tmp_path):
    (tmp_path / "json").write_text("j" * 50)
    (tmp_path / "text").write_text("text")
    with serving_rank(tmp_path) as (pid, port), listen() as usual:
        assert ask(pid, port).data == b"j" * 50 + b"\0" + b"j" * 50
        assert (tmp_path / "asked").read_text() == "set format json\nverbose status\n" * 2
        moved = ask(pid, usual.getsockname()[1], 10, NCCL_RAS_ADDR=f"localhost:{port}")
        assert moved.data == b"text\0text"
        assert "too long" in ask(pid, port, 2).error
        assert not was_contacted(usual)


def test_a_socket_that_no_rank_owns_is_never_contacted(tmp_path):
    with serving_rank(tmp_path) as (pid, port), listen() as other:
        others_port = other.getsockname()[1]
        assert ask(pid, others_port) is None
        assert ask(pid, port, NCCL_RAS_ADDR=f"localhost:{others_port}") is None
        assert ask(pid, port, NCCL_RAS_ADDR="nonsense") is None
        assert not was_contacted(other)
        with listen(port=port) as sharing:
            assert ask(pid, port) is None
            assert not was_contacted(sharing)
    assert not (tmp_path / "asked").exists()


def test_a_rank_that_does_not_answer_is_given_up(monkeypatch):
    monkeypatch.setattr(rank_sockets, "ANSWER_TIMEOUT_S", 0.01)
    with listen() as frozen:
        assert "did not answer" in ask(os.getpid(), frozen.getsockname()[1]).error


@pytest.fixture
def tool(tmp_path, monkeypatch):
    monkeypatch.setattr(evidence_answers, "search_path", list)
    return tmp_path / "hccn_tool"


def ask_tool(asker, tool):
    return asker.ask([(str(tool), *command[1:]) for command in HccnTool.place.commands], 3)


def test_the_tool_gets_only_queries(tool):
    asker = ToolAsker(ChildProcesses([]))
    assert ask_tool(asker, tool) is None
    tool.write_text('#!/bin/sh\necho "got $*"\n')
    assert ask_tool(asker, tool).error == "this user may not run it"
    tool.chmod(0o755)
    got = [line for line in ask_tool(asker, tool).data.splitlines() if line.startswith(b"got")]
    assert got == [b"got -i 3 -link -g", b"got -i 3 -link_stat -g"]


def test_a_tool_that_hangs_is_given_up(tool, monkeypatch):
    monkeypatch.setattr(evidence_answers, "TOOL_TIMEOUT_S", 0.05)
    tool.write_text("#!/bin/sh\nexec sleep 60\n")
    tool.chmod(0o755)
    assert "did not answer" in ask_tool(ToolAsker(ChildProcesses([])), tool).error


def test_a_request_reaches_the_socket_and_the_tool(tmp_path, tool, monkeypatch):
    monkeypatch.setattr(evidence_answers, "search_path", lambda: [str(tmp_path)])
    tool.write_text("#!/bin/sh\necho link status: UP\n")
    tool.chmod(0o755)
    (tmp_path / "json").write_text("{}")
    sent, kinds = {}, evidence_settings()["evidence_kinds"]
    fetcher = EvidenceFetcher(
        lambda message, data: sent.update({message.get("name"): data}), kinds, ChildProcesses([])
    )
    with serving_rank(tmp_path) as (pid, port):
        image = Image([], {"NCCL_RAS_ADDR": f"localhost:{port}"})
        rank = {"pid": pid, "started": 1, "age_s": 1, "rank": 0, "launcher_pid": 0}
        rank |= {"container_pid": None, "working_folder": None}
        fetcher.memory.update([rank], {pid: Process(pid, 0, "python", "S", 1, image)})
        fetcher.fetch({"pids": [pid], "devices": [5], "kinds": ["nccl_ras", "hccn_tool"]})
    assert sent["nccl_ras"] == b"{}\0{}"
    assert sent["hccn_tool"].startswith(b"hccn_tool -i 5 -link -g\nlink status: UP")

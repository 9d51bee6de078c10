"""Files planted under this process's id are found where CANN and torch_npu put them."""

import os

import pytest

from runwatch.collectors.probe.device_tools import ChildProcesses
from runwatch.collectors.probe.evidence import EvidenceFetcher
from runwatch.collectors.probe.procfs import Image, Process
from runwatch.evidence.kinds.hccl_status import HcclStatus
from runwatch.evidence.kinds.plog import Plog

PID = os.getpid()


@pytest.mark.parametrize(
    ("kind", "variable", "path"),
    [
        (Plog, "HOME", "ascend/log/debug/plog/plog-{}_2027.log"),
        (Plog, "ASCEND_WORK_PATH", "log/run/plog/plog-{}_2027.log"),
        (Plog, "ASCEND_PROCESS_LOG_PATH", "debug/device-3/device-{}_2027.log"),
        (HcclStatus, "TORCH_HCCL_STATUS_SAVE_PATH", "torch_hccl_status-3_node1_3_8_{}_18.log"),
    ],
)
def test_a_ranks_own_file_is_fetched(tmp_path, kind, variable, path):
    for pid in (PID, f"{PID}0"):
        file = tmp_path / path.format(pid)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(str(pid))
    sent = []
    described = {"name": kind.name, "form": "files", "choices": kind.place.choices}
    described |= {"max_bytes": kind.max_bytes, "head_bytes": kind.head_bytes}
    fetcher = EvidenceFetcher(
        lambda *frame: sent.append(frame), {kind.name: described}, ChildProcesses([])
    )
    rank = {"pid": PID, "started": 1, "age_s": 100, "rank": 3, "launcher_pid": 0}
    rank |= {"container_pid": None, "working_folder": str(tmp_path)}
    image = Image([], {variable: str(tmp_path)})
    fetcher.memory.update([rank], {PID: Process(PID, 0, "python", "S", 1, image)})

    fetcher.fetch({"pids": [PID], "kinds": [kind.name]})

    assert [data for _, data in sent[:-1]] == [str(PID).encode()]
    assert kind.gathered_path.search(path.format(PID))["pid"] == str(PID)

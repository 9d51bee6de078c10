import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from runwatch.collectors.probe.log_inventory import LogInventory
from runwatch.collectors.remote.host_session import HostPlan
from runwatch.collectors.remote.remembered_logs import RememberedLogs, RememberedLogStore
from runwatch.collectors.remote.source import HostSource
from runwatch.collectors.transports.command import CommandTransport
from runwatch.engine.monitor import Monitor
from runwatch.logs.catalog import built_in_catalog
from runwatch.model.readings import LogChunk, LogProblem
from tests.support.needs import missing
from tests.support.scene import megatron_log, traceback
from tests.support.watching import append, eventually, listening

UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


@pytest.fixture
def store(tmp_path):
    return RememberedLogStore(tmp_path / "state")


@pytest.fixture
def node(tmp_path):
    """A host with a process table of its own, and a rank in it if it is given a log."""
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode:
        missing("user namespaces", "allow unprivileged user namespaces")
    (tmp_path / "train.py").write_text("import sys, time; open(sys.argv[1], 'w'); time.sleep(600)")

    def plan(name, log=None, rank=0):
        place = f"RANK={rank} LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=a MASTER_PORT=1"
        job = (
            f"({place} {sys.executable} train.py {log}.up >> {log} 2>&1; true) >/dev/null 2>&1 & "
            f"until [ -e {log}.up ]; do sleep 0.05; done; "
        )
        script = f"cd {tmp_path}; {job if log else ''}sh; true"
        return HostPlan(name, CommandTransport([*UNSHARE, "sh", "-c", script]))

    return plan


def look(store, *plans, **options):
    source = HostSource(
        plans, extra_logs=(), interval_s=0.1, previews=False, store=store, **options
    )
    with listening(source) as heard:
        return heard.caught_up()


def read(heard):
    return {os.path.basename(chunk.log.path) for chunk in heard.of(LogChunk)}


@pytest.mark.cluster
def test_a_job_that_died_on_two_hosts_is_one_run_in_the_morning(node, store, tmp_path):
    look(store, node("a", "node0.log"), node("b", "node1.log", rank=1))
    append(tmp_path / "node0.log", megatron_log([2.5, 2.4, 2.3]).encode())
    append(tmp_path / "node1.log", traceback(1, "ValueError: bad batch").encode())
    heard = look(store, node("a"), node("b"))
    monitor = Monitor(built_in_catalog())
    for reading in heard[:]:
        monitor.update(reading)
    [run] = monitor.snapshot(time.time()).runs
    assert list(run.table.steps) == [1, 2, 3]
    assert read(heard) == {"node0.log", "node1.log"}


@pytest.mark.cluster
def test_a_job_that_died_is_read_beside_a_running_one(node, store, tmp_path):
    (tmp_path / "old.log").write_text("step 1\n")
    store.save("a", {str(tmp_path / "old.log"): None})
    assert read(look(store, node("a", "new.log"))) == {"new.log", "old.log"}
    assert list(store.load("a")) == [str(tmp_path / "new.log"), str(tmp_path / "old.log")]
    (tmp_path / "old.log").unlink()
    (tmp_path / "new.log").unlink()
    heard = look(store, node("a"))
    assert (read(heard), heard.of(LogProblem)) == (set(), [])
    eventually(lambda: store.load("a") == {})


@pytest.mark.cluster
def test_a_check_sees_only_a_hosts_latest_job(node, store, tmp_path):
    (tmp_path / "old.log").write_text("step 1\n")
    store.save("a", {str(tmp_path / "old.log"): None})
    assert read(look(store, node("a", "new.log"), latest_only=True)) == {"new.log"}
    assert read(look(store, node("a"), latest_only=True)) == {"new.log"}
    assert read(look(store, node("a"))) == {"new.log", "old.log"}


def test_the_newest_checkpoints_state_is_recalled(tmp_path):
    for step in (90, 200):
        (tmp_path / f"checkpoint-{step}").mkdir()
        (tmp_path / f"checkpoint-{step}/trainer_state.json").touch()
    path, inventory = f"{tmp_path}/checkpoint-*/trainer_state.json", LogInventory([], bool)
    assert inventory.add_remembered([path, str(tmp_path)]) == [str(tmp_path)]
    assert inventory.sources == {path: f"{tmp_path}/checkpoint-200/trainer_state.json"}


def test_an_ended_job_is_kept_for_a_day_and_then_until_a_later_one_is_known(store):
    last_logs, kept = RememberedLogs("a", store), []
    for hour, launchers in [
        (1, [1]),
        (2, [2]),
        (25, [2]),
        (27, [2]),
        (28, []),
        (99, []),
        (99, [3]),
    ]:
        ranks = [
            {"launcher_pid": n, "launcher_started": 0, "own_logs": [f"/{n}"], "shared_logs": ["/c"]}
            for n in launchers
        ]
        logs = [{"path": f"/{name}", "lasting": name != "c"} for name in "123c"]
        last_logs.update({"ranks": ranks, "logs": logs, "gone": []}, hour * 3600)
        kept.append("".join(store.load("a")))
    assert kept == ["/1", "/1/2", "/1/2", "/2", "/2", "/2", "/3"]


def test_a_file_without_the_times_of_endings_is_read_however_old(store, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/a.json").write_text('{"version": 1, "logs": ["/a.log", "/b.log"]}')
    assert RememberedLogs("a", store).paths_to_read(now=2e9) == ["/a.log", "/b.log"]


@pytest.mark.parametrize(
    "content",
    [
        b"\xff\x00",
        b'{"version": 1, "logs": ["/a',
        b'{"version": 2, "logs": ["/a"]}',
        b'{"version": 1, "logs": [1, "a", "/\\u0000", "/\\ud800"]}',
        b"[]",
    ],
)
def test_a_damaged_file_is_an_empty_one(store, tmp_path, content):
    store.save("me@a/b", {"/a": None})
    [file] = (tmp_path / "state").iterdir()
    file.write_bytes(content)
    assert store.load("me@a/b") == {}


def test_a_folder_that_cannot_be_made_is_no_error(store, tmp_path):
    (tmp_path / "state").touch()
    store.save("a", {"/a": None})
    assert store.load("a") == {}


def test_writers_at_once_never_leave_half_a_file(store, tmp_path):
    def save_and_load(number):
        store.save("a", {f"/{number}/{index}": None for index in range(500)})
        return len(store.load("a"))

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(save_and_load, range(20))) == {500}
    assert os.listdir(tmp_path / "state") == ["a.json"]

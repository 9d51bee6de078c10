"""A job's memory limit and its kills: from the cgroup's files to the finding."""

import shutil
from dataclasses import replace

import pytest

from runwatch.collectors.probe.cgroup import CgroupMeter, memory_cgroup
from runwatch.model.readings import SystemReading
from runwatch.model.system import CgroupKill, MemoryLimit
from tests.support.machine import HOST, Machine, system
from tests.support.recordings import readings_in, record
from tests.support.scene import GIB, START

RANKS = (4000, 4001, 4002, 4003)


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def meter(tmp_path, listed, kind):
    write(tmp_path / "proc/self", {"mountinfo": f"1 0 0:9 / {tmp_path}/cg rw - {kind}"})
    write(tmp_path / "proc/7", {"cgroup": listed})
    return CgroupMeter(str(tmp_path / "proc"))


def test_version_2_counts_a_kill_even_if_the_ranks_cgroup_is_gone(tmp_path):
    job, task = tmp_path / "cg/job", tmp_path / "cg/job/task"
    stat = "anon 50\nactive_file 10\ninactive_file 20"
    write(job, {"memory.max": 100, "memory.current": 90, "memory.stat": stat})
    write(job, {"memory.events": "oom_kill 4"})
    write(task, {"memory.max": "max", "memory.events": "oom_kill 1"})
    cgroups = meter(tmp_path, "0::/job/task", "cgroup2 cgroup2 rw")
    limits = [{"used_bytes": 60, "limit_bytes": 100, "pids": [7]}]
    assert cgroups.read([7], 1000) == {"memory_limits": limits, "oom_kills": []}
    write(job, {"memory.events": "oom_kill 5"})  # in another task
    assert cgroups.read([7], 1000)["oom_kills"] == []
    shutil.rmtree(task)
    write(job, {"memory.events": "oom_kill 6"})
    assert cgroups.read([], 1000)["oom_kills"] == [{"count": 1, "pids": [7], "limit_bytes": 100}]
    write(job, {"memory.events": "oom_kill 7"})
    assert cgroups.read([], 1000)["oom_kills"] == []
    shutil.rmtree(job)
    assert cgroups.read([], 1000) == {"memory_limits": [], "oom_kills": []}


def test_version_1_without_a_limit_still_counts_kills(tmp_path):
    job = tmp_path / "cg/job"
    write(job, {"memory.limit_in_bytes": 2**63 - 4096, "memory.oom_control": "oom_kill 0"})
    cgroups = meter(tmp_path, "4:memory:/job\n0::/", "cgroup cgroup rw,memory")
    assert cgroups.read([7], 1000) == {"memory_limits": [], "oom_kills": []}
    write(job, {"memory.oom_control": "under_oom 0\noom_kill 2"})
    assert cgroups.read([7], 1000)["oom_kills"] == [{"count": 2, "pids": [7], "limit_bytes": None}]


@pytest.mark.parametrize(
    ("path", "folder"),
    [("/box/a", "/cg"), ("/box/a/b", "/cg/b"), ("/box/ab", None), ("/../x", None), ("", None)],
)
def test_a_container_mounts_only_its_own_cgroup(path, folder):
    found = memory_cgroup(f"0::{path}", "1 0 0:9 /box/a /cg ro - cgroup2 cgroup2 rw")
    assert (found and found.folder) == folder


def count_kill(machine, pids=RANKS):
    kills = (CgroupKill(1, pids, 64 * GIB),)
    machine.monitor.update(SystemReading(HOST, machine.now, system(), oom_kills=kills))
    return machine


def end(machine, *survivors):
    machine.processes = [machine.processes[rank] for rank in survivors]
    machine.now += 1
    machine.ranks(HOST, *machine.processes)
    return machine


@pytest.mark.parametrize(("survivors", "rank"), [((0, 1, 3), 2), ((), None)])
def test_a_kill_explains_the_ranks_that_went_with_it(survivors, rank):
    machine = end(count_kill(Machine().work(30)), *survivors)
    run = end(machine).work(20, stepping=False).run()
    assert (run.state, run.cause.kind, run.cause.rank) == ("failed", "host_oom", rank)
    assert "its limit is 64" in machine.found("host_oom")[0].evidence[0].text


@pytest.mark.parametrize(("pids", "later_s"), [(RANKS, 60), ((777,), 0)])
def test_an_earlier_kill_or_another_jobs_explains_nothing(pids, later_s):
    machine = count_kill(Machine().work(30), pids).work(later_s)
    assert end(machine).work(20, stepping=False).found("host_oom") == []


def test_a_kill_is_past_once_the_rank_is_restarted():
    machine = count_kill(Machine().work(30))
    again = replace(machine.processes[3], pid=5003, started_at=machine.now + 2)
    end(machine, 0, 1, 2).processes.append(again)
    (finding,) = machine.work(20).found("host_oom")
    assert (finding.active, finding.ranks) == (False, (3,))


@pytest.mark.parametrize(("pids", "count"), [(RANKS, 1), ((777,), 0)])
def test_the_jobs_own_limit_counts_on_a_roomy_host(pids, count):
    machine = Machine().work(10)
    limits = (MemoryLimit(63 * GIB, 64 * GIB, pids),)
    for _ in range(8):
        machine.now += 10
        machine.monitor.update(SystemReading(HOST, machine.now, system(), memory_limits=limits))
        found = machine.found("memory_pressure")
    assert ["the job's limit of 64" in each.summary for each in found] == [True] * count


def test_limits_and_kills_survive_a_recording(tmp_path):
    reading = SystemReading(
        HOST, START, system(), None, (MemoryLimit(1, 2, RANKS),), (CgroupKill(1, RANKS),)
    )
    assert readings_in(record(tmp_path / "r", [reading])) == [reading]

from dataclasses import replace

import pytest

from runwatch.findings.policy import Policy
from tests.support.machine import HOST, Machine, gpu, gpus
from tests.support.scene import Scene

ALARM = {"health": "critical", "health_reason": "Alarm 80E01801: multi-bit ECC error"}
KILL = "Out of memory: Killed process {} (python) total-vm:91000000kB, anon-rss:80000000kB"


def xid(code, address="9c", words="pid=4002, name=python"):
    return f"NVRM: Xid (PCI:0000:{address}:00): {code}, {words}"


def test_an_alarm_has_its_code_and_its_rank_and_can_clear():
    machine = Machine().work(30).work(10, gpus(2, **ALARM))
    (finding,) = machine.found("hardware")
    assert (finding.ranks, finding.host) == ((2,), HOST)
    assert "80E01801" in finding.summary
    assert machine.work(100).course("hardware") == ["critical", "past"]


def test_one_failed_health_query_is_nothing_but_several_are_a_fault():
    unknown = gpus(2, health="critical", health_reason="UNKNOWN")
    machine = Machine().work(30).work(10, unknown).work(100)
    assert not any(f.at_least("warning") for told in machine.told for f in told)
    assert machine.work(30, unknown).course("hardware")[-1] == "critical"


def test_old_ecc_errors_are_a_warning_and_a_new_one_is_critical():
    machine = Machine().work(30, gpus(1, uncorrected_ecc_errors=2, health="warning"))
    machine.work(30, gpus(1, uncorrected_ecc_errors=3, health="warning"))
    assert machine.course("hardware") == ["warning", "critical"]
    assert [each.ranks for each in machine.found("hardware")] == [(1,)]


def test_a_vanished_device_is_known_by_its_address_when_the_others_move_up():
    rest = [replace(gpu(own), index=index) for index, own in enumerate((0, 2, 3))]
    machine = Machine().work(30).work(10, rest).work(100)
    assert machine.course("hardware") == []
    (finding,) = machine.work(30, rest).found("hardware")
    assert finding.summary == "Device 1 on node01 (rank 1) vanished from the list of devices"


def test_a_tool_that_fails_is_no_vanished_device():
    machine = Machine().work(30)
    for _ in range(5):
        machine.now += 2
        machine.devices(HOST, error="nvidia-smi gave no answer")
    assert machine.found("hardware") == []


def test_an_xid_is_tied_to_its_rank_and_is_past_once_training_goes_on():
    machine = Machine().work(30).kernel(xid(94))
    (finding,) = machine.found("hardware")
    assert finding.ranks == (2,)
    assert xid(94) in finding.evidence[0].text
    assert machine.work(100).course("hardware") == ["critical", "past"]


@pytest.mark.parametrize(
    ("line", "ago_s"),
    [
        pytest.param(xid(79), 5000, id="older than the run"),
        pytest.param(xid(31), 0, id="the program's own"),
        pytest.param(xid(63), 0, id="a remapped row"),
        pytest.param(xid(145, words="RLW Nonfatal XC0"), 0, id="not fatal"),
        pytest.param("nvidia-nvswitch0: SXid (PCI:0000:9c:00.0): 79, link", 0, id="a switch's"),
    ],
)
def test_kernel_lines_that_are_no_alarm(line, ago_s):
    snapshot = Machine().work(30).kernel(line, ago_s).snapshot()
    assert not any(f.at_least("warning") for f in (*snapshot.findings, *snapshot.runs[0].findings))


def test_an_xid_of_a_device_outside_the_container_is_not_the_runs():
    snapshot = Machine().work(30).kernel(xid(79, address="1b")).snapshot()
    assert snapshot.runs[0].findings == ()
    assert [(f.kind, f.host, f.ranks) for f in snapshot.findings] == [("hardware", HOST, ())]


def test_a_fault_of_an_idle_device_belongs_to_the_host():
    snapshot = Machine().work(30, [*gpus(), gpu(4, **ALARM)]).snapshot()
    assert snapshot.runs[0].findings == ()
    assert [each.summary[:18] for each in snapshot.findings] == ["Device 4 on node01"]


@pytest.mark.parametrize(("switched_off", "count"), [((), 1), (("hardware",), 0)])
def test_a_host_with_no_run_is_examined_too(switched_off, count):
    scene = Scene(policy=Policy(switched_off=frozenset(switched_off)))
    scene.ranks(HOST)
    scene.devices(HOST, *gpus(0, **ALARM))
    assert len(scene.snapshot().findings) == count


def test_a_rank_that_the_kernel_killed_is_past_once_it_is_restarted():
    machine = Machine().work(30).kernel(KILL.format(4001))
    (finding,) = machine.work(10).found("host_oom")
    assert (finding.ranks, finding.host) == ((1,), HOST)
    machine.processes[1] = replace(machine.processes[1], pid=5001)
    assert machine.work(20).course("host_oom") == ["critical", "past"]


@pytest.mark.parametrize(("pid", "ago_s"), [(777, 0), (4001, 5000)])
def test_the_kill_of_another_process_is_not_the_runs(pid, ago_s):
    assert Machine().work(30).kernel(KILL.format(pid), ago_s).found("host_oom") == []


@pytest.mark.parametrize(("line", "kind"), [(xid(79), "hardware"), (KILL.format(4002), "host_oom")])
def test_the_kernel_explains_a_death_that_the_log_does_not(line, kind):
    machine = Machine().work(30).kernel(line)
    machine.processes = []
    run = machine.work(20, stepping=False).run()
    assert (run.state, run.cause.kind, run.cause.rank) == ("failed", kind, 2)

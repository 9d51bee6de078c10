from dataclasses import replace

import pytest

from runwatch.model.links import Links, Port, RankSetup
from runwatch.model.readings import LogId, SystemReading
from runwatch.model.system import System
from tests.support.scene import START, Scene, device, megatron, process, traceback

HOSTS = ("node01", "node02", "node03")
LOG = LogId("node01", "/work/train.log")
NAMES = ("mlx5_0:1", "mlx5_1:1", "mlx5_2:1")  # the last is open, but carries nothing
TIMEOUT = (
    "[rank0]:[E ProcessGroupNCCL.cpp:607] [Rank 0] Watchdog caught collective operation timeout: "
    "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for "
    "600001 milliseconds before timing out.\n"
)


class Job(Scene):
    """One rank on each host. Changes are to node02, and last."""

    def __init__(self, hosts=HOSTS):
        super().__init__()
        self.names, self.step = hosts, 0
        sound = Port("", "0x1021", "ACTIVE", 400.0, 16, 3, {"symbol_error": 5000}, 0, 0)
        self.ports = {host: [replace(sound, name=name) for name in NAMES] for host in hosts}
        self.settings = {host: {"NCCL_IB_TIMEOUT": "22"} for host in hosts}
        self.widths, self.drivers = dict.fromkeys(hosts, 16), dict.fromkeys(hosts, "24.1")
        self.work(3)

    def change(self, number, host="node02", **changes):
        self.ports[host][number] = replace(self.ports[host][number], **changes)
        return self

    def work(self, readings=1, stepping=True):
        for _ in range(readings):
            self.now += 30
            self.step += stepping
            for rank, host in enumerate(self.names):
                self._read(rank, host)
            if stepping:
                self.write(megatron(self.step, seconds=30, at=self.now - START), LOG.path, LOG.host)
            self.run()
        return self

    def _read(self, rank, host):
        own = process(rank, per_host=1, world_size=len(self.names), log=LOG)
        self.ranks(host, own)
        chip = device(0, (own.pid, 30), bus_id="0000:C1:00.0", driver=self.drivers[host])
        self.devices(host, chip)
        for number in (0, 1):
            self.change(number, host, sent_bytes=self.step << 30)
        setup = RankSetup((own.pid,), NAMES, settings=dict(self.settings[host]))
        widths = {"0000:c1:00.0": self.widths[host]}
        links = Links(self.now, tuple(self.ports[host]), widths, (setup,))
        self.monitor.update(SystemReading(host, self.now, System(), links=links))

    def fail(self, text=TIMEOUT):
        self.write(text, LOG.path, LOG.host)
        for _ in range(2):
            self.now += 10
            for host in self.names:
                self.ranks(host)
            run = self.run()
        return run

    def told(self, kind="link_fault"):
        found = (each for each in self.run().findings if each.kind == kind)
        return [(f.severity if f.active else "past", f.host, f.summary) for f in found]


def test_old_counts_resets_and_unused_ports_are_no_fault():
    job = Job().change(2, state="DOWN", times_down=9, rate_gbit_per_s=10.0, pcie_width=1)
    job.change(0, times_down=0, errors={"symbol_error": 0}).work(3)
    assert job.told() == job.told("node_differs") == []
    assert job.fail().cause.kind == "collective_timeout"


def test_a_flap_that_the_run_survives_passes_and_explains_nothing():
    job = Job().change(1, times_down=5).work()
    assert job.told() == [("warning", "node02", "Port mlx5_1:1 on node02 went down 2 times")]
    assert job.work(21).told()[0][0] == "past"
    assert job.fail().cause.kind == "collective_timeout"


@pytest.mark.parametrize("change", [{"state": "DOWN"}, {"times_down": 4}])
def test_a_port_that_went_down_explains_a_timeout(change):
    run = Job().change(1, **change).work(20, stepping=False).fail()
    assert (run.cause.kind, run.cause.host, run.cause.rank) == ("network", "node02", None)
    assert run.findings[0].kind == "link_fault"
    assert "collective_timeout" in [each.kind for each in run.findings[0].symptoms]


def test_it_explains_neither_a_bug_nor_an_earlier_stall():
    job = Job().change(1, state="DOWN").work(stepping=False)
    assert job.fail(traceback(0, "KeyError: 'x'")).cause.kind == "exception"
    job = Job().work(15, stepping=False).change(1, state="DOWN").work(stepping=False)
    assert job.fail().cause.kind == "collective_timeout"


def test_errors_count_once_they_keep_coming():
    job = Job().change(0, errors={"symbol_error": 5200}).work()
    assert job.told() == []
    [(severity, _, summary)] = job.change(0, errors={"symbol_error": 5300}).work().told()
    assert (severity, "300 symbol_error" in summary) == ("warning", True)


def test_a_slow_port_unless_every_host_has_it():
    job = Job().change(0, rate_gbit_per_s=200.0).work()
    assert job.told()[0][2] == "Port mlx5_0:1 on node02 runs at 200 Gb/s, and its peers at 400"
    assert job.change(0, "node03", rate_gbit_per_s=200.0).work().told() == []


def test_a_narrow_pcie_link():
    job = Job()
    job.widths["node02"] = 8
    summary = "The PCIe link of device 0 on node02 is x8, and those of its peers x16"
    assert job.work().told() == [("warning", "node02", summary)]


@pytest.mark.parametrize(
    ("error", "severity"), [(TIMEOUT, "warning"), (traceback(0, "KeyError: 'x'"), "info")]
)
def test_a_node_that_differs_is_a_warning_only_beside_what_it_could_explain(error, severity):
    job = Job()
    job.settings["node02"] = {}
    summary = "NCCL_IB_TIMEOUT is unset on node02, and 22 on 2 other nodes"
    assert job.work().told("node_differs") == [("info", "node02", summary)]
    job.fail(error)
    assert job.told("node_differs") == [(severity, "node02", summary)]


@pytest.mark.parametrize("hosts", [HOSTS, HOSTS[:2]])
def test_interfaces_may_all_differ_but_drivers_may_not(hosts):
    job = Job(hosts)
    for number, host in enumerate(hosts):
        job.settings[host]["NCCL_SOCKET_IFNAME"] = f"eth{number}"
    assert job.work().told("node_differs") == []
    job.drivers["node02"] = "23.0"
    [(_, host, summary)] = job.work().told("node_differs")
    assert "23.0 on node02" in summary
    assert host == ("node02" if len(hosts) > 2 else None)

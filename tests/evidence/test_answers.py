"""NCCL's RAS and hccn_tool, from an answer to a finding."""

import pytest

from runwatch.model.readings import EvidenceReading, LogId
from tests.support.hccn import transcript
from tests.support.ras import RasRank, as_json, as_text, twice
from tests.support.scene import START, Scene, device, megatron, process, traceback

LOG = LogId("node01", "/work/train.log")
HOSTS = {"node01": (0, 1), "node02": (2, 3)}
TIMEOUT = traceback(0, "RuntimeError: EI0002: The wait execution of the Notify register times out.")
BEHIND = {"AllReduce": 11}
FORMS = pytest.mark.parametrize("form", [as_json, as_text])


class StalledJob(Scene):
    def __init__(self, vendor="nvidia", in_containers=False):
        super().__init__()
        self.vendor, self.in_containers = vendor, in_containers
        for step in range(1, 50):
            self.now += 30
            self.read_hosts()
            if step < 20:
                self.write(megatron(step, seconds=30, at=self.now - START), LOG.path, LOG.host)
            self.run()

    def pid(self, rank):
        return 70 + rank % 2 if self.in_containers else 4000 + rank

    def read_hosts(self):
        for host, ranks in HOSTS.items():
            self.ranks(host, *(process(r, log=LOG, container_pid=self.pid(r)) for r in ranks))
            self.devices(host, *(device(r % 2, (4000 + r, 30), vendor=self.vendor) for r in ranks))

    def world(self, **last):
        ranks = [RasRank(self.pid(rank), f"10.0.0.{rank // 2}") for rank in range(3)]
        return [*ranks, RasRank(self.pid(3), "10.0.0.1", **last)]

    def answer(self, data, kind="nccl_ras", rank=0):
        host = f"node0{rank // 2 + 1}"
        self.monitor.update(EvidenceReading(host, self.now, kind, kind, data, 4000 + rank))
        return self.run()

    def asked(self, kind):
        return [each for each in self.monitor.evidence_due(self.now) if kind in each.kinds]

    def fail(self, text=TIMEOUT):
        self.write(text, LOG.path, LOG.host)
        for _ in range(2):
            self.now += 10
            for host in HOSTS:
                self.ranks(host)
            self.run()
        return self


def blamed(run):
    return {rank for finding in run.findings if "RAS" in str(finding) for rank in finding.ranks}


@FORMS
@pytest.mark.parametrize("in_containers", [False, True])
def test_the_rank_that_lags_is_named(form, in_containers):
    job = StalledJob(in_containers=in_containers)
    finding = job.answer(twice(form(job.world(counts=BEHIND)))).findings[0]
    assert "Ranks 0-2 wait in all_reduce 12; rank 3 on node02 never began it" in finding.summary


@FORMS
def test_answers_that_differ_blame_nobody(form):
    job = StalledJob()
    first, second = form(job.world(counts={"AllReduce": 10})), form(job.world(counts=BEHIND))
    assert blamed(job.answer(first + b"\0" + second)) == set()


@FORMS
def test_a_number_in_a_communicator_is_no_rank(form):
    job = StalledJob()
    assert blamed(job.answer(twice(form(job.world(counts=BEHIND)[2:])))) == {3}


@FORMS
@pytest.mark.parametrize(("state", "ranks"), [("dead", {3}), ("silent", {3}), ("left", set())])
def test_a_process_that_does_not_answer(form, state, ranks):
    job = StalledJob()
    assert blamed(job.answer(twice(form(job.world(state=state))))) == ranks


def test_text_blames_no_rank_that_may_wait_unnamed():
    job = StalledJob()
    one = job.world(counts=BEHIND)[1:]
    other = [RasRank(4002, "10.0.0.1", BEHIND), *job.world()[:2]]
    assert blamed(job.answer(twice(as_text(one, other)))) == set()


def test_the_hosts_take_turns_at_ras():
    job = StalledJob()
    assert [each.host for each in job.asked("nccl_ras")] == ["node01"]
    job.now += 5
    assert [each.host for each in job.asked("nccl_ras")] == ["node02"]


def test_the_tool_is_asked_once_and_only_after_a_failure_to_communicate():
    job = StalledJob("ascend")
    assert job.asked("hccn_tool") == []
    assert [each.devices for each in job.fail().asked("hccn_tool")] == [(0, 1), (0, 1)]
    assert job.asked("hccn_tool") == []
    bug = "[rank0]: Traceback (most recent call last):\n[rank0]: KeyError: 'a'\n"
    assert StalledJob("ascend").fail(bug).asked("hccn_tool") == []


def test_a_port_that_went_down_as_the_steps_ceased_is_the_cause():
    run = StalledJob("ascend").fail().answer(transcript(1, "UP", "11:45:00"), "hccn_tool", 3)
    assert (run.cause.kind, run.cause.host, run.cause.device) == ("network", "node02", 1)
    assert "11:45:00 2027 LINK DOWN" in str(run.findings[0].evidence)


@pytest.mark.parametrize("state", ["UP", "DOWN"])
def test_a_port_that_went_down_before_the_launch_is_no_fault(state):
    job = StalledJob("ascend").fail()
    job.answer(transcript(0, "UP"), "hccn_tool", 2)
    run = job.answer(transcript(1, state, "03:00:00"), "hccn_tool", 3)
    assert [each.kind for each in run.findings if each.kind == "link_fault"] == []
    assert run.cause.kind == "collective_timeout"

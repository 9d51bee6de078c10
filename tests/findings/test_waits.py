import pytest

from runwatch.evidence.report import Fault, Identity, Membership, Peer, RankReport, Wait
from runwatch.findings.waits.culprits import follow_waits
from runwatch.findings.waits.processes import Processes
from runwatch.findings.waits.wording import waits_finding
from runwatch.model.findings import Evidence
from runwatch.model.readings import EvidenceReading, EvidenceSearch, LogId
from tests.support.flight_dumps import dump, entry, gather
from tests.support.scene import Scene, megatron_log, process

LINE = Evidence("a line")


def member(number, *awaited, faults=()):
    """Known only by its node, its device and its number in a group."""
    waits = tuple(Wait("world", (Peer(each),), LINE) for each in awaited)
    report = RankReport(Identity(device=number % 2), (Membership("world", number),), waits, faults)
    return f"node{number // 2}", report


def finding_of(*reports):
    return waits_finding(follow_waits(Processes(reports), lambda rank: True))


def test_a_number_in_a_group_is_no_rank():
    finding = finding_of(member(0, 1), member(1, 3), member(2, 3), member(3))
    assert (finding.ranks, finding.host, finding.device) == ((), "node1", 1)


def test_a_cycle_is_told_without_those_who_wait_for_it():
    summary = finding_of(member(0, 2), member(1, 0), member(2, 0), member(3, 1)).summary
    assert summary.startswith("Device 0 on node0 and device 0 on node1 wait for each other")


def test_a_cycle_with_a_way_out_of_view_blames_nobody():
    finding = finding_of(member(0, 1), member(1, 0, 5))
    assert finding.host is None
    assert "nothing is in view of member 5 of world" in finding.summary


def test_a_fault_gives_the_kind():
    fault = Fault("hardware", "had an ECC error", LINE)
    finding = finding_of(member(0, 1), member(1, 0, faults=(fault,)), member(2, 1))
    assert (finding.kind, finding.host, finding.device) == ("hardware", "node0", 1)


def test_reports_of_one_process_are_merged():
    identities = (Identity(pid=7), Identity(3, addresses=frozenset("a")), Identity(4, device=1))
    link = Identity(pid=7, addresses=frozenset("a"))
    processes = Processes(("node", RankReport(each)) for each in (*identities, link))
    assert {(each.rank, each.pid) for each in processes.reporting} == {(3, 7), (4, None)}


def stalled_job():
    """Ranks 0 to 2 have left dumps, and rank 3 has not."""
    ranks = [process(rank, per_host=4, log=LogId("node01", "/train.log")) for rank in range(4)]
    scene = Scene()
    scene.ranks("node01", *ranks)
    scene.write(megatron_log([3, 2.5, 2.2]), "/train.log", "node01").run()
    scene.now += 200
    scene.ranks("node01", *ranks)
    for rank in ranks[:3]:
        path, now = f"/tmp/nccl_trace_rank_{rank.rank}", scene.now
        data = dump(entry(7))
        reading = EvidenceReading("node01", now, "flight_recorder", path, data, rank.pid, now)
        scene.monitor.update(reading)
    return scene, ranks


def test_a_missing_dump_counts_only_where_we_looked():
    scene, ranks = stalled_job()
    run = scene.run()
    assert (run.state, run.findings[0].ranks) == ("stalled", ())
    scene.monitor.update(EvidenceSearch("node01", scene.now, {"flight_recorder": (ranks[3].pid,)}))
    finding = scene.run().findings[0]
    assert (finding.kind, finding.ranks, finding.host) == ("stall", (3,), "node01")


def test_dumps_of_a_stall_that_passed_do_not_explain_the_next():
    scene, ranks = stalled_job()
    scene.now += 2
    scene.write(megatron_log([2.1], first=4), "/train.log", "node01").run()
    scene.now += 5000
    scene.ranks("node01", *ranks)
    run = scene.run()
    assert run.state == "stalled"
    assert "all_reduce" not in run.findings[0].summary


def test_members_out_of_view_are_named_by_their_numbers():
    assert "in view of members 1, 3, 5, 7 of world" in finding_of(member(0, 1, 3, 5, 7)).summary


def run_of_dumps(begun, idle_s, backend="nccl", name="all_reduce"):
    """Rank 0 has finished all that it began, and the others are in their last."""
    scene, dumps = Scene(), {}
    for rank, last in enumerate(begun):
        entries = [
            entry(number, name, done=number < last or rank == 0, backend=backend)
            | {"time_created_ns": int((scene.now - idle_s - (last - number) / 10) * 1e9)}
            for number in range(1, last + 1)
        ]
        dumps[rank] = dump(*entries)
    return gather(scene, dumps).run()


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
@pytest.mark.parametrize(("begun", "idle_s"), [((5, 7, 9, 11), 9000), ((5, 6, 6, 6), 0.1)])
def test_dumps_of_a_working_job_blame_nobody(backend, begun, idle_s):
    run = run_of_dumps(begun, idle_s, backend)
    assert (run.state, run.cause, run.findings) == ("unknown", None, ())


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_dumps_of_a_job_that_stood_still_blame_the_rank_behind(backend):
    assert run_of_dumps((5, 6, 6, 6), 600, backend).cause.rank == 0


def test_broadcasts_may_finish_before_a_peer_begins_them():
    assert run_of_dumps((5, 8, 8, 8), 600, name="broadcast").cause.rank == 0

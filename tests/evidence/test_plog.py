from datetime import datetime, timezone
from random import Random

import pytest

from runwatch.evidence.kinds.hccl_status import HcclStatus
from runwatch.evidence.kinds.plog import Plog
from runwatch.evidence.report import Identity, Operation, Peer
from runwatch.model.problem import Problem
from runwatch.model.readings import EvidenceReading
from tests.support import plogs
from tests.support.plogs import line


def read(text, path="debug/plog/plog-77_20270115.log", **fields):
    [report] = Plog().read(EvidenceReading(None, 0, "plog", path, text.encode(), **fields))
    return report


def read_status(text):
    return HcclStatus().read(EvidenceReading(None, 0, "hccl_status", plogs.STATUS, text.encode()))


def test_only_the_world_gives_a_rank():
    in_pair = plogs.joined(1, 2, "group_name_7", device=5, ip="203.0.113.5")
    identity = read(in_pair).identity
    assert (identity.rank, identity.pid, identity.device) == (None, 77, 5)
    assert identity.addresses == {"203.0.113.5", "192.0.2.1/5"}
    report = read(plogs.joined(13, 16) + in_pair)
    assert report.identity.rank == 13
    assert [(m.group, m.rank_in_group, m.size) for m in report.memberships] == [
        ("group_name_0", 13, 16),
        ("group_name_7", 1, 2),
    ]


@pytest.mark.parametrize(
    ("text", "rank"),
    [
        ("hcom init by file success, rankNum[8], rank[3],server[192.0.2.1], device[6]", 3),
        ("Entry-HcclCommInitRootInfo:ranks[8], rank[3], identifier[g], deviceLogicId[6]", None),
        ("nRanks[8], rank[3] identifier[hccl_world_group], deviceLogicId[0], devPhyId[6]", 3),
        ("commId[1-hccl_world_group], rank[3], totalRanks[8],logicDevId[6], identifier[g]", None),
    ],
)
def test_the_wordings_of_joining(text, rank):
    report = read(line(text, "INFO"))
    assert (report.identity.rank, report.identity.device) == (rank, 6)
    assert [(m.rank_in_group, m.size) for m in report.memberships] == [(3, 8)]


def test_the_path_names_the_process_of_a_device_log():
    assert read("", "rank_9/debug/device-11/device-55_2027.log").identity == Identity(9, 55, 11)
    assert read("", "rank_9/node2/debug/plog/plog-55_2027.log").identity.rank is None


def test_a_notify_wait_names_its_peer_and_not_its_own_streams():
    report = read(plogs.timed_out(1, 4, peer="local") + plogs.timed_out(1, 4, peer=2))
    [wait] = report.waits
    assert (wait.group, wait.peers) == ("group_name_0", (Peer(2),))
    assert wait.operation == Operation("all_reduce", 9, "64 of float32")
    assert (wait.evidence.line, report.faults) == (6, ())
    assert [(m.begun, m.completed) for m in report.memberships] == [(9, 8)]


def test_a_send_has_no_place_among_the_collectives():
    report = read(plogs.timed_out(1, 4, peer=2, name="Send"))
    assert (report.waits[0].operation, report.memberships[0].begun) == (Operation("send"), None)


def test_a_device_log_tells_a_wait_from_a_failed_copy():
    waiting = read(plogs.device_task("NOTIFY WAIT", 1, 2**32 - 1))
    assert [(w.group, w.peers) for w in waiting.waits] == [("group_name_4", ())]
    failed = read(plogs.device_task("SDMA", 1, 0))
    assert ([fault.kind for fault in failed.faults], failed.waits) == (["network"], ())


@pytest.mark.parametrize("ports", [True, False])
def test_the_link_table_names_the_peers_that_timed_out(ports):
    rows = {"203.0.113.2(2)": "connected", "203.0.113.3(3)": "time out", "::4(4)": "connecting"}
    report = read("".join(plogs.link_row(p, "203.0.113.1(1)", rows[p], ports) for p in rows))
    assert [wait.peers for wait in report.waits] == [(Peer(3, "203.0.113.3"),)]
    assert report.identity.addresses == {"203.0.113.1"}


def test_heartbeats_and_absent_members_name_peers():
    assert read(plogs.heartbeat("192.0.2.2/3")).waits[0].peers == (Peer(address="192.0.2.2/3"),)
    assert read(plogs.absent(4, 0, 2)).waits[0].peers == (Peer(1), Peer(3))


def test_an_error_counts_only_before_the_first_wait():
    assert [fault.kind for fault in read(plogs.cqe() + plogs.timed_out(1, 4)).faults] == ["network"]
    assert read(plogs.timed_out(1, 4) + plogs.cqe()).faults == ()
    assert read(plogs.out_of_memory() + plogs.timed_out(1, 4)).faults == ()


def test_other_arguments_are_a_fault():
    [fault] = read(line("CMD information count check fail. local[8], remote[9]")).faults
    assert ("other arguments" in fault.title, fault.survivable) == (True, False)


def test_errors_that_a_job_can_outlive():
    assert [(f.kind, f.survivable) for f in read(plogs.out_of_memory()).faults] == [("oom", True)]
    assert read(line("no such file", module="GE")).faults[0].survivable
    assert read(plogs.cqe() + line("HcclCommResume:success", "INFO")).faults == ()
    assert read(plogs.cqe() + line("going on", "INFO", time="12:00:00")).faults == ()


def test_a_faults_time_is_free_of_the_nodes_clock():
    written = datetime(2027, 1, 15, 2, tzinfo=timezone.utc).timestamp()
    [fault] = read(plogs.cqe(), pid=77, modified_at=written + 3).faults
    assert fault.at == pytest.approx(written + 3, abs=1)


@pytest.mark.parametrize("seed", range(20))
def test_routine_lines_and_torn_ones_change_no_verdict(seed):
    random = Random(seed)
    text = random.choice(plogs.samples()).decode()
    routine = [line("remote rank:[3] cqe err status[12]", "WARNING"), "\n", "[ERROR] HCCL(7\n"]
    noisy = "".join(random.choice(routine) + each for each in text.splitlines(keepends=True))

    def verdict(report):
        waits = [(wait.group, wait.peers, wait.operation) for wait in report.waits]
        return report.identity, waits, [fault.title for fault in report.faults]

    assert verdict(read(noisy)) == verdict(read(text))
    assert read(text[: random.randrange(len(text))]).identity.rank in (None, 1)


@pytest.mark.parametrize(
    ("name", "state", "completed", "operations"),
    [
        ("_ALLGATHER_BASE", "start", 6, {7: Operation("all_gather", 7)}),
        ("ALLREDUCE", "end", 7, {7: Operation("all_reduce", 7)}),
        ("RECV", "start", 7, {}),
    ],
)
def test_a_status_file_tells_how_far_a_rank_came(name, state, completed, operations):
    [report] = read_status(plogs.status(7, name, state, "1 5 "))
    [place] = report.memberships
    assert report.identity == Identity(5, 4005, 1)
    assert (place.rank_in_group, place.members, place.begun) == (1, (1, 5), 7)
    assert (place.completed, place.operations) == (completed, operations)


@pytest.mark.parametrize("text", ['{"last_comm_op": [', "[]", plogs.status("x"), "[" * 9999])
def test_a_damaged_status_file_is_one_problem(text):
    with pytest.raises(Problem):
        read_status(text)

"""From the plogs in a gathered folder to the run's cause."""

from random import Random

import pytest

from runwatch.model.node_folders import node_folders
from runwatch.model.readings import EvidenceReading
from tests.support import plogs
from tests.support.scene import Scene


def run_of(endings, size=4, more=()):
    """Two ranks to a node, each with a routine log, and a log of errors if it has an ending."""
    files = list(more)
    for rank in range(size):
        node, device = divmod(rank, 2)
        joined = plogs.joined(rank, size, device=device, server=f"192.0.2.{node}")
        files.append((f"node{node}/run/plog/plog-{100 + device}_1.log", joined))
        if rank in endings:
            files.append((f"node{node}/debug/plog/plog-{100 + device}_2.log", endings[rank]))
    scene = Scene()
    for path, text in files:
        data = text.encode()
        scene.monitor.update(EvidenceReading(None, 0, "plog", f"got/{path}", data, folder="got"))
    return scene.run()


def blamed(endings, **options):
    cause = run_of(endings, **options).cause
    return cause.kind, cause.ranks if cause.rank is None else (cause.rank,)


def all_but(absent, size=4, **options):
    return {rank: plogs.timed_out(rank, size, **options) for rank in range(size) if rank != absent}


@pytest.mark.parametrize("seed", range(15))
def test_the_rank_that_never_came_is_named_whoever_names_whom(seed):
    random = Random(seed)
    size = random.randrange(2, 20)
    absent, names_peers = random.randrange(size), random.random() < 0.5
    endings = {
        rank: plogs.timed_out(rank, size, peer=(rank - 1) % size if names_peers else None)
        for rank in range(size)
        if rank != absent
    }
    cause = run_of(endings, size).cause
    assert (cause.rank, cause.host, cause.device) == (absent, f"node{absent // 2}", absent % 2)


def test_waits_are_followed_from_one_communicator_to_another():
    def in_pair(number, device):
        return plogs.joined(number, 2, "group_name_5", device, server="192.0.2.1")

    endings = {
        0: plogs.timed_out(0, 4, peer=2),
        1: plogs.timed_out(1, 4, peer=2),
        2: in_pair(0, 0) + plogs.timed_out(0, 2, "group_name_5", peer=1),
        3: in_pair(1, 1),
    }
    assert blamed(endings) == ("collective_timeout", (3,))


@pytest.mark.parametrize("odd", [{"name": "AllGather"}, {"count": 65}])
def test_a_rank_in_another_operation_or_with_other_sizes(odd):
    assert blamed(all_but(2) | {2: plogs.timed_out(2, 4, **odd)}) == ("collective_timeout", (2,))


def test_nobody_is_blamed_when_all_agree():
    assert blamed(all_but(None)) == ("collective_timeout", ())


def test_two_devices_that_wait_for_each_others_link():
    endings = {
        0: plogs.link_row("203.0.113.2(2)", "203.0.113.0(0)"),
        2: plogs.link_row("203.0.113.0(0)", "203.0.113.2(2)"),
    }
    cause = run_of(endings).cause
    assert cause.ranks == (0, 2)
    assert "(device 0 on node0) and rank 2 (device 0 on node1) wait for each other" in cause.summary


def test_a_silent_peer_of_a_link_is_known_by_its_number():
    assert blamed({0: plogs.link_row("203.0.113.3(3)", "203.0.113.0(0)")})[1] == (3,)


def test_a_heartbeat_or_a_roll_call_names_the_rank():
    assert blamed({0: plogs.heartbeat("192.0.2.1/1")})[1] == (3,)
    assert blamed({0: plogs.absent(4, 0, 1, 3)})[1] == (2,)


def test_a_fault_outranks_the_waits():
    assert blamed(all_but(1) | {1: plogs.cqe()}) == ("network", (1,))


def test_a_failed_allocation_counts_only_in_the_rank_that_is_waited_for():
    assert run_of({1: plogs.out_of_memory()}).cause is None
    assert blamed(all_but(1) | {1: plogs.out_of_memory()}) == ("oom", (1,))


def test_an_earlier_launch_on_the_same_device_is_left_out():
    earlier = (plogs.joined(0, 4) + plogs.cqe()).replace("10:00:00", "08:00:00")
    assert run_of({}, more=[("node0/debug/plog/plog-55_0.log", earlier)]).cause is None


def test_status_files_name_the_rank_that_is_behind():
    scene = Scene()
    for rank in range(4):
        path = f"got/torch_hccl_status-{rank}_192.0.2.1_{rank}_4_{100 + rank}_1.log"
        text = plogs.status(6, state="end") if rank == 2 else plogs.status(7)
        scene.monitor.update(
            EvidenceReading(None, 0, "hccl_status", path, text.encode(), folder="got")
        )
    assert (scene.run().cause.rank, scene.run().cause.device) == (2, 2)


def test_a_rank_whose_plog_was_not_gathered_is_not_blamed():
    endings = {rank: plogs.joined(rank, 5) + plogs.timed_out(rank, 5, peer=4) for rank in range(4)}
    cause = run_of(endings).cause
    assert (cause.rank, cause.ranks) == (None, ())
    assert "nothing is in view of rank 4" in cause.summary


def test_the_drivers_error_cqe_is_a_cause_by_itself():
    text = plogs.line("hns_roce_lite_handle_error_cqe(630) : error cqe status: 0x15")
    assert blamed({1: text}) == ("network", (1,))


def test_a_folder_that_parts_two_kinds_of_file_is_no_node():
    kinds = {"got/cann/rank_1/plog-7_1.log": "plog", "got/checks/npu_info_after.txt": "hccn_tool"}
    assert set(node_folders(kinds).values()) == {None}

from runwatch.model.devices import DeviceProcess
from runwatch.model.readings import LogId
from tests.support.scene import GIB, Scene, device, megatron_log, process

FIRST, SECOND = LogId("node01", "/logs/train.log"), LogId("node02", "/logs/train.log")


def two_nodes():
    scene = Scene()
    scene.ranks("node01", process(0, log=FIRST), process(1, log=FIRST))
    scene.ranks("node02", process(2, log=SECOND), process(3, log=SECOND))
    return scene


def test_hosts_join_into_one_run_whose_loss_is_on_the_last_node():
    scene = two_nodes()
    scene.write("using world size: 4, data-parallel size: 4\n", FIRST.path, "node01")
    scene.write(megatron_log([3.0, 2.0]), SECOND.path, "node02")
    run = scene.run()
    assert (run.id, run.state, run.step, run.notes) == ("node01:6000", "running", 2, ())
    assert run.latest["loss"] == 2.0
    assert run.eta_s == 998 * 2.0
    assert [(rank.rank, rank.host) for rank in run.ranks] == list(
        enumerate(["node01", "node01", "node02", "node02"])
    )
    assert not any(rank.latest or len(rank.table) for rank in run.ranks)


def test_jobs_that_all_meet_at_localhost_are_separate_runs():
    scene = Scene()
    alone = {"rendezvous": "localhost:6000", "world_size": 1}
    scene.ranks("node01", process(0, **alone), process(0, pid=77, launcher_pid=76, **alone))
    scene.ranks("node02", process(0, **alone))
    ids = sorted(run.id for run in scene.snapshot().runs)
    assert ids == ["node01:6000", "node01:6000-2", "node02:6000"]


def test_a_relaunch_with_a_new_log_is_a_new_run_and_comes_first():
    scene = two_nodes()
    again = {"launcher_pid": 5000, "launched_at": scene.now, "log": LogId("node01", "/logs/2.log")}
    scene.ranks("node01", process(0, pid=5001, **again), process(1, pid=5002, **again))
    scene.ranks("node02")
    new, old = scene.snapshot().runs
    assert [rank.pid for rank in new.ranks] == [5001, 5002]
    assert {rank.state for rank in old.ranks} == {"exited"}


def test_a_relaunch_into_the_same_log_is_the_same_run():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1, log=FIRST))
    scene.write(megatron_log([3.0] * 9), FIRST.path, "node01")
    scene.ranks("node01", process(0, world_size=1, log=FIRST, pid=9, launcher_pid=8))
    scene.write(megatron_log([2.0], first=5), FIRST.path, "node01")
    run = scene.run()
    assert (run.step, run.restarts, run.ranks[0].pid) == (5, (5,), 9)


def test_part_of_a_job_is_called_a_part():
    scene = Scene()
    scene.ranks("node01", *(process(n, per_host=8, world_size=64, log=FIRST) for n in range(8)))
    scene.write("using world size: 64, data-parallel size: 8\n", FIRST.path, "node01")
    (note,) = scene.run().notes
    assert note.startswith("8 of 64 ranks seen; the last rank prints the loss")
    assert scene.run().state != "starting"


def test_a_rank_gets_the_device_where_it_holds_most():
    scene = two_nodes()
    scene.devices("node01", device(0, (4001, 30), (4000, 1)), device(1, (4000, 20)))
    first, second, *_ = scene.run().ranks
    assert (first.device.index, first.mem_used_bytes) == (1, 20 * GIB)
    assert (second.device.index, second.mem_used_bytes) == (0, 30 * GIB)


def test_an_unlisted_rank_gets_its_visible_device_and_that_devices_use():
    scene = Scene()
    scene.ranks("node01", process(1, visible_devices={"ASCEND_RT_VISIBLE_DEVICES": "1,3"}))
    scene.devices("node01", device(0), device(1), device(2), device(3, (90001, 10)))
    (rank,) = scene.run().ranks
    assert (rank.device.index, rank.mem_used_bytes) == (3, 13 * GIB)


def test_inside_a_container_the_inner_id_matches():
    scene = Scene()
    scene.ranks("node01", process(0, seen_from_container=True))
    inner = (DeviceProcess(90001, 5 * GIB, container_pid=4000),)
    scene.devices("node01", device(0), device(1, processes=inner))
    assert scene.run().ranks[0].mem_used_bytes == 5 * GIB


def test_a_named_log_joins_the_only_job_on_its_host():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1))
    assert scene.write(megatron_log([3.0]), "/data/named.log", "node01").run().step == 1


def test_a_named_log_stays_with_its_job_when_the_launcher_writes_last():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1))
    scene.write(megatron_log([3.0]), "/data/named.log", "node01")
    scene.ranks("node01")
    scene.now += 5
    assert scene.write("the job has failed\n", "/data/named.log", "node01").run().step == 1


def test_a_job_with_steps_of_its_own_takes_only_a_named_log_that_matches_them():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1, log=FIRST))
    scene.write(megatron_log([3.0, 2.0]), FIRST.path, "node01")
    scene.write(megatron_log([3.0, 2.0]), "/data/copy.log", "node01")
    scene.write(megatron_log([7.0, 6.0]), "/data/other.log", "node01")
    logs = [[log.path for log in run.logs] for run in scene.snapshot().runs]
    assert logs == [[FIRST.path, "/data/copy.log"], ["/data/other.log"]]


def test_a_job_without_a_log_takes_none_of_two_that_it_may_have_written():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1))
    scene.write(megatron_log([3.0]), "/data/a.log", "node01")
    scene.write(megatron_log([7.0]), "/data/b.log", "node01")
    assert [len(run.logs) for run in scene.snapshot().runs] == [0, 1, 1]


def test_ranks_that_log_for_themselves_have_their_own_figures():
    scene = Scene()
    logs = [LogId("node01", f"/log/{name}.log") for name in "ab"]
    scene.ranks("node01", *(process(n, own=log) for n, log in enumerate(logs)))
    for number, log in enumerate(logs):
        scene.write(f"step 1/9 | loss {number + 2}.0\n", log.path, "node01")
    ranks = scene.run().ranks
    assert [rank.latest["loss"] for rank in ranks] == [2.0, 3.0]
    excerpt = scene.monitor.last_lines("node01:6000", ranks[1])
    assert (excerpt.lines, excerpt.own) == (("step 1/9 | loss 3.0",), True)


def test_memory_history_stays_bounded_and_keeps_its_peak():
    scene = two_nodes()
    for tick in range(5000):
        scene.now += 2
        scene.devices("node01", device(0, (4000, 50 if tick == 7 else 20)))
    memory = scene.run().ranks[0].memory
    assert len(memory) <= 512
    assert memory.y.max() == 50 * GIB


def test_with_no_job_it_says_where_it_looked():
    scene = Scene()
    scene.ranks("node01")
    assert "node01:/path/to/train.log" in " ".join(scene.snapshot().notes)


def test_a_ranks_lines_come_from_its_own_host_when_process_ids_coincide():
    scene = Scene()
    scene.ranks("node01", process(0, pid=14, log=FIRST))
    scene.ranks("node02", process(2, pid=14, log=SECOND))
    scene.write("first\n", FIRST.path, "node01").write("second\n", SECOND.path, "node02")
    assert scene.monitor.last_lines("node01:6000", scene.run().ranks[1]).lines == ("second",)


def test_a_log_with_no_clock_is_timed_by_its_growth():
    scene = two_nodes()
    for step in (10, 20, 30):
        scene.write(f"step {step}/50 | loss 2.0\n", SECOND.path, "node02")
        scene.now += 5
    run = scene.run()
    assert (run.latest["step_time_s"], run.derived, run.eta_s) == (0.5, {"step_time_s"}, 10)

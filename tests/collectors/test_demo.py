import queue
import re
import threading
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from runwatch.collectors.demo.megatron import Megatron
from runwatch.collectors.demo.scenarios import DEFAULT_SCENARIO, SCENARIOS
from runwatch.collectors.demo.source import DemoSource
from runwatch.config.user_formats import load_catalog
from runwatch.engine.monitor import Monitor
from runwatch.model.readings import (
    CaughtUp,
    DeviceReading,
    HostStatus,
    LogChunk,
    ProcessReading,
    StackReading,
    SystemReading,
)

pytestmark = pytest.mark.slow

NOW = 1_800_000_000.0
GIB = 1 << 30
# At its full size it is for the benchmarks, and for one test.
SMALL_HUGE = replace(SCENARIOS["huge"], hosts=4, opens_at_step=10_000, total_steps=12_000)
QUICK = {**SCENARIOS, "huge": SMALL_HUGE}


class Demo:
    """A scenario, folded into snapshots on a clock that the test moves."""

    def __init__(self, scenario):
        self.now = NOW
        self.source = DemoSource(scenario, interval_s=1, clock=lambda: self.now)
        self.monitor = Monitor(load_catalog(())[0])

    def look(self, after_s=0):
        self.now += after_s
        for reading in self.source.poll():
            self.monitor.update(reading)
        return self.monitor.snapshot(self.now)


def watch(scenario, *later):
    """The readings at the opening, and then at each of these many seconds after it."""
    moments = [NOW + seconds for seconds in (0, *later)]
    source = DemoSource(scenario, interval_s=1, clock=iter(moments).__next__)
    return [reading for _ in moments for reading in source.poll()]


def of(kind, readings, host=None):
    return [r for r in readings if isinstance(r, kind) and (host is None or r.host == host)]


def logs(readings):
    texts = defaultdict(str)
    for chunk in of(LogChunk, readings):
        texts[chunk.log] += chunk.data.decode()
    return list(texts.values())


@pytest.mark.parametrize("name", SCENARIOS)
def test_readings_keep_the_promises_of_a_source(name):
    scenario = QUICK[name]
    readings = watch(scenario, 1, 30)
    assert {status.state for status in readings[: scenario.hosts]} == {"connecting"}
    assert of(CaughtUp, readings) == [CaughtUp(NOW)]
    assert [r.at for r in readings] == sorted(r.at for r in readings)
    assert of(DeviceReading, readings)[0].at <= NOW - scenario.history_s
    assert len(of(SystemReading, readings)) == len(of(DeviceReading, readings))
    assert all(len(r.devices) == 8 and not r.error for r in of(DeviceReading, readings))
    sizes = {}
    for reading in readings:
        if isinstance(reading, ProcessReading):
            sizes = {log: 0 for r in reading.ranks for log in r.own_logs + r.shared_logs} | sizes
        elif isinstance(reading, LogChunk):
            assert reading.offset == sizes[reading.log]
            assert reading.modified_at <= reading.at
            sizes[reading.log] += len(reading.data)
    assert all(chunk.reaches_end for chunk in {c.log: c for c in of(LogChunk, readings)}.values())


@pytest.mark.parametrize("name", ["spike", "oom", "noisy", "rl"])
def test_the_logs_do_not_depend_on_how_often_they_are_read(name):
    scenario = SCENARIOS[name]
    assert logs(watch(scenario, 90)) == logs(watch(scenario, *range(2, 91, 2)))
    assert logs(watch(scenario)) != logs(watch(replace(scenario, seed=2)))


def test_by_default_each_rank_has_a_device_and_logs_a_spike_that_passed():
    readings = watch(SCENARIOS[DEFAULT_SCENARIO])
    ranks = of(ProcessReading, readings, "node01")[-1].ranks
    devices = of(DeviceReading, readings, "node01")[-1].devices
    assert [rank.pid for rank in ranks] == [device.processes[0].pid for device in devices]
    assert devices[0].mem_used_bytes > devices[7].mem_used_bytes
    texts = logs(readings)
    losses = [float(loss) for loss in re.findall(r" loss: ([\d.]+)", texts[-1])]
    assert (len(texts), len(losses)) == (16, 480)
    assert losses[411] > 1.8 * losses[410] > 1.8 * losses[-1]
    assert (texts[0].count("eval_loss"), texts[0].count("Saving model checkpoint")) == (4, 2)


def test_only_the_last_node_prints_steps_and_it_hides_a_nan():
    first, last = logs(watch(SCENARIOS["nan"]))
    assert "consumed samples" not in first
    assert (last.count("consumed samples"), last.count("lm loss")) == (480, 456)


def test_out_of_memory_ends_every_rank():
    readings = watch(SCENARIOS["oom"], 60)
    first, last = logs(readings)
    assert last.count("[rank11]: torch.OutOfMemoryError") == 1
    assert "DistBackendError" in first
    assert "Root Cause" in first
    assert [r.ranks for r in of(ProcessReading, readings)[-2:]] == [(), ()]
    assert not any(device.processes for device in of(DeviceReading, readings)[-1].devices)


def test_a_lost_host_reports_nothing_more():
    readings = watch(SCENARIOS["unreachable"], 30)
    lost = of(HostStatus, readings, "node02")[-1]
    assert lost.state == "unreachable"
    assert of(DeviceReading, readings, "node02")[-1].at < lost.at < NOW
    assert of(DeviceReading, readings, "node01")[-1].at == NOW + 30


def test_a_job_that_reaches_its_last_step_finishes():
    readings = watch(replace(SCENARIOS["healthy"], total_steps=490), 60, 120)
    first, last = logs(readings)
    assert (first.count("training is done"), last.count("consumed samples")) == (1, 490)
    assert of(ProcessReading, readings)[-1].ranks == ()


def test_it_goes_on_in_a_thread_until_stopped():
    readings = queue.Queue()
    before = set(threading.enumerate())
    source = DemoSource(SCENARIOS["healthy"], interval_s=0.01)
    source.start(readings.put)
    (thread,) = set(threading.enumerate()) - before
    while not isinstance(opened := readings.get(timeout=60), CaughtUp):
        pass
    assert readings.get(timeout=60).at > opened.at
    source.stop()
    thread.join(60)
    assert not thread.is_alive()


def test_stacks_wake_the_thread():
    readings = queue.Queue()
    source = DemoSource(SCENARIOS["hang"], interval_s=3600)
    source.start(readings.put)
    try:
        while not isinstance(readings.get(timeout=60), CaughtUp):
            pass
        assert source.take_stacks() == 2
        hosts = []
        while len(hosts) < 2:
            hosts += [r.host for r in of(StackReading, [readings.get(timeout=60)])]
        assert hosts == ["node01", "node02"]
    finally:
        source.stop()


@pytest.mark.parametrize(("name", "hosts"), [("unreachable", 1), ("oom", 0)])
def test_stacks_are_promised_only_for_hosts_with_ranks_in_view(name, hosts):
    source = DemoSource(SCENARIOS[name], interval_s=1, clock=lambda: NOW)
    list(source.poll())
    assert source.take_stacks() == len(of(StackReading, source.poll())) == hosts


def test_stacks_say_where_the_hung_rank_is():
    demo = Demo(SCENARIOS["hang"])
    demo.look()
    demo.source.take_stacks()
    (run,) = demo.look(1).runs
    assert run.stacks.summary == "15 ranks wait in all_reduce; rank 13 is in the data loader"
    assert run.cause.summary.endswith("in the data loader")


def test_lines_printed_in_bulk_are_those_printed_one_by_one():
    def words(scenario):
        return [text.split() for text in logs(watch(scenario))]

    assert words(SMALL_HUGE) == words(replace(SMALL_HUGE, trainer=Megatron()))


def test_a_long_log_does_not_seem_to_end_before_its_last_chunk():
    chunks = [chunk for chunk in of(LogChunk, watch(SMALL_HUGE)) if chunk.log.host == "node04"]
    assert [chunk.reaches_end for chunk in chunks] == [False] * 4 + [True]


def test_several_runs_leave_idle_devices_and_one_to_a_stranger():
    snapshot = Demo(SCENARIOS["several"]).look()
    places = [[rank.device.index for rank in run.ranks] for run in snapshot.runs]
    assert places == [[4, 5] * 2, [0, 1, 2, 3] * 2]
    idle, taken = snapshot.hosts[0].devices[6:]
    assert idle.processes == ()
    assert taken.processes[0].pid not in {rank.pid for run in snapshot.runs for rank in run.ranks}


def test_one_stage_holds_more_than_the_others():
    (run,) = Demo(SCENARIOS["imbalance"]).look().runs
    assert [round(rank.mem_used_bytes / GIB) for rank in run.ranks[::4]] == [41, 40, 40, 49]


def test_reinforcement_learning_has_a_reward_and_phases():
    (run,) = Demo(SCENARIOS["rl"]).look().runs
    rollout_s, train_s = run.latest["rollout_time_s"], run.latest["train_time_s"]
    assert train_s < rollout_s < run.latest["step_time_s"] - train_s
    assert 0.4 < run.latest["reward"] < 0.8


def test_the_leak_ends_as_its_description_says():
    demo = Demo(SCENARIOS["leak"])
    demo.look()
    (run,) = demo.look(3600).runs
    assert (run.state, run.cause.kind, run.cause.rank) == ("failed", "oom", 5)


# The state of each scenario's run, and the ranks of each of its findings above info.
VERDICTS = {
    "spike": ("running", {"loss_spike": ()}),
    "healthy": ("running", {}),
    "nan": ("running", {"nan": ()}),
    "oom": ("failed", {"oom": (11,)}),
    "unreachable": ("running", {"unreachable": tuple(range(8, 16))}),
    "hang": ("stalled", {"hang": (13,)}),
    "hardware": ("failed", {"hardware": (14,)}),
    "network": ("failed", {"network": (12,)}),
    "timeout": ("failed", {"collective_timeout": (12,)}),
    "divergence": ("running", {"loss_divergence": ()}),
    "port": ("running", {}),  # without its baseline
    "noisy": ("running", {}),
    "straggler": ("running", {"throttling": (6,), "slowdown": ()}),
    "leak": ("running", {"memory_creep": (5,)}),
    "imbalance": ("running", {}),
    "rl": ("running", {}),
    "several": ("running", {}),
    "finished": ("finished", {}),
    "huge": ("running", {}),
}
# Of the scenarios whose runs differ: how many runs end in each way, and the folder of each alarm.
MIXED_VERDICTS = {
    "shared": ({"running": 3, "oom": 1}, {("code-1b", "oom")}),
    "sweep": ({"running": 6}, {("lr0.003-bs32", "loss_divergence")}),
    "restarts": (
        {"running": 1, "hardware": 2, "scheduler": 2},
        {("gpt-70b", "hardware"), ("gpt-70b", "scheduler")},
    ),
}


def verdict(run):
    return run.state, sorted((f.kind, f.ranks) for f in run.findings if f.at_least("warning"))


@pytest.mark.parametrize("name", MIXED_VERDICTS)
def test_scenarios_of_many_runs_have_trouble_only_where_it_is_meant(name):
    demo = Demo(SCENARIOS[name])
    for after_s in (0, *[15] * 10):
        runs = demo.look(after_s).runs
        ends = Counter(run.cause.kind if run.cause else run.state for run in runs)
        alarms = {
            (run.logs[0].path.split("/")[-3], kind)
            for run in runs
            for kind, _ in verdict(run)[1]
            if kind != "repeated_failure"
        }
        assert (ends, alarms) == MIXED_VERDICTS[name]


def test_each_launch_loads_the_last_checkpoint_that_the_one_before_saved():
    first_nodes = [text for text in logs(watch(SCENARIOS["restarts"])) if "arguments" in text]
    saved = [re.findall(r"saved checkpoint from iteration +(\d+)", t)[-1] for t in first_nodes]
    loaded = re.findall(r"loaded checkpoint .* at iteration (\d+)", "".join(first_nodes))
    assert loaded == saved[:-1] == ["2250", "4500", "7000", "8750"]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in MIXED_VERDICTS])
def test_each_scenario_shows_its_point_at_once_and_nothing_else_later(name):
    state, alarms = VERDICTS[name]
    expected = [(state, sorted(alarms.items()))] * (1 + len(QUICK[name].beside))
    demo = Demo(QUICK[name])
    for after_s in (0, *[5] * 30):
        snapshot = demo.look(after_s)
        assert snapshot.problems == ()
        assert [verdict(run) for run in snapshot.runs] == expected


@pytest.mark.parametrize("name", [DEFAULT_SCENARIO, "healthy", "several", "finished", "rl"])
def test_scenarios_with_a_sound_machine_give_not_even_information(name):
    kinds = {each.kind for run in Demo(SCENARIOS[name]).look().runs for each in run.findings}
    assert kinds <= {"loss_spike", "loss_plateau"}


def test_hosts_read_on_either_side_of_a_rollouts_end_show_no_imbalance():
    demo = Demo(SCENARIOS["rl"])
    demo.look()
    demo.now += 10
    gaps = []
    for reading in demo.source.poll():
        demo.monitor.update(reading)
        (run,) = demo.monitor.snapshot(demo.now).runs
        used = [rank.mem_used_bytes for rank in run.ranks]
        gaps.append(max(used) - min(used))
        assert not run.findings
    assert max(gaps) > 10 * GIB


def test_an_imbalance_far_from_the_limit_is_information():
    (run,) = Demo(SCENARIOS["imbalance"]).look().runs
    (finding,) = (each for each in run.findings if each.kind == "memory_imbalance")
    assert (finding.severity, finding.ranks) == ("info", (12, 13, 14, 15))


def test_the_huge_run_is_whole_and_healthy_at_its_full_size():
    (run,) = Demo(SCENARIOS["huge"]).look().runs
    assert (len(run.ranks), len(run.table), verdict(run)) == (8192, 1_000_000, ("running", []))

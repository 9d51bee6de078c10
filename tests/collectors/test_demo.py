import queue
import re
import threading
from collections import defaultdict
from dataclasses import replace

import pytest

from runwatch.collectors.demo.scenarios import DEFAULT_SCENARIO, SCENARIOS
from runwatch.collectors.demo.source import DemoSource
from runwatch.model.readings import CaughtUp, DeviceReading, HostStatus, LogChunk, ProcessReading

NOW = 1_800_000_000.0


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
    readings = watch(SCENARIOS[name], 1, 30)
    assert [status.state for status in readings[:2]] == ["connecting"] * 2
    assert of(CaughtUp, readings) == [CaughtUp(NOW)]
    assert [r.at for r in readings] == sorted(r.at for r in readings)
    assert of(DeviceReading, readings)[0].at <= NOW - 100
    assert all(len(r.devices) == 8 and not r.error for r in of(DeviceReading, readings))
    sizes = {}
    for reading in readings:
        if isinstance(reading, ProcessReading):
            sizes = {log: 0 for r in reading.ranks for log in r.own_logs + r.shared_logs} | sizes
        elif isinstance(reading, LogChunk):
            assert reading.offset == sizes[reading.log]
            assert reading.modified_at <= reading.at
            sizes[reading.log] += len(reading.data)
    assert all(sizes.values())


@pytest.mark.parametrize("name", ["spike", "oom"])
def test_the_logs_do_not_depend_on_how_often_they_are_read(name):
    scenario = SCENARIOS[name]
    assert logs(watch(scenario, 20)) == logs(watch(scenario, *range(1, 21)))
    assert logs(watch(scenario)) != logs(watch(replace(scenario, seed=2)))


def test_by_default_each_rank_has_a_device_and_logs_a_spike_that_passed():
    readings = watch(SCENARIOS[DEFAULT_SCENARIO])
    ranks = of(ProcessReading, readings, "node01")[-1].ranks
    devices = of(DeviceReading, readings, "node01")[-1].devices
    assert [rank.pid for rank in ranks] == [device.processes[0].pid for device in devices]
    assert devices[0].mem_used_bytes > devices[7].mem_used_bytes
    texts = logs(readings)
    losses = [float(loss) for loss in re.findall(r"loss: ([\d.]+)", texts[-1])]
    assert (len(texts), len(losses)) == (16, 480)
    assert losses[411] > 1.8 * losses[410] > 1.8 * losses[-1]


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

"""Which devices are free, and which are held and idle."""

import pytest

from runwatch.collectors.vendors.nvidia_smi import NVIDIA
from runwatch.model.devices import Holder
from runwatch.model.readings import LogId, ProcessReading
from runwatch.outputs.reports.formats import render
from runwatch.outputs.reports.free_devices import availability
from tests.support.scene import GIB, Scene, device, megatron, process

GPU = {"vendor": "nvidia", "visibility_variables": NVIDIA.visibility_variables}


def host_with(*devices, ranks=()):
    scene = Scene()
    scene.host("node01")
    holders = (Holder(77, "alice", "python"),)
    scene.monitor.update(ProcessReading("node01", scene.now, ranks, holders=holders))
    scene.devices("node01", *devices)
    return scene


def watch(scene, minutes, *devices):
    for _ in range(minutes):
        scene.now += 60
        scene.devices("node01", *devices)
    return [finding.summary for finding in scene.snapshot().findings]


@pytest.mark.parametrize(
    ("reading", "free"),
    [
        (device(0), True),
        (device(0, mem_used_bytes=5 * GIB, mem_total_bytes=112 * GIB), True),
        (device(0, (77, 0)), False),
        (device(0, mem_used_bytes=30 * GIB), False),
        (device(0, **GPU), False),
        (device(0, **GPU, mem_used_bytes=2**20), True),
        (device(0, util_percent=90), False),
        (device(0, health="warning"), False),
        (device(0, mem_used_bytes=None), None),
        (device(0, health=None), None),
    ],
)
def test_a_device_is_free_only_if_healthy_and_unheld(reading, free):
    assert host_with(reading).snapshot().hosts[0].devices[0].free is free


def test_an_old_reading_tells_nothing():
    scene = host_with(device(0))
    scene.now += 300
    [host] = availability(scene.snapshot())
    assert (host.count, host.selection, host.rest) == ("- of 1", "", ("0 unknown",))


def test_the_rest_are_told_by_holder():
    starting = process(0, user="bob", run_name="sft")
    others = device(1, (77, 40)), device(2, (78, 40)), device(3), device(4)
    [host] = availability(host_with(device(0), *others, ranks=(starting,)).snapshot())
    assert host.selection == "ASCEND_RT_VISIBLE_DEVICES=3,4"
    assert host.rest == ("0 bob (sft)", "1 alice (python)", "2 held by a process out of sight")


def test_cuda_is_told_to_count_mixed_models_as_the_tool_does():
    gpus = (device(n, **GPU, name=name, mem_used_bytes=0) for n, name in enumerate(["T4", "H100"]))
    [host] = availability(host_with(*gpus).snapshot())
    assert host.selection == "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0,1"


def test_the_report_of_200_runs_lists_all_and_details_few():
    scene = host_with(device(0))
    for number in range(200):
        stated = {"launcher_pid": number, "rendezvous": None, "run_name": f"trial-{number}"}
        scene.ranks(f"gpu{number}", process(0, world_size=1, **stated))
    report = render(scene.snapshot(), "text")
    assert all(f" trial-{number} " in report for number in range(200))
    assert report.count("== Run ") == 10
    assert report.index("ASCEND_RT_VISIBLE_DEVICES=0") < report.index("== Run ")


def test_an_idle_holder_is_claimed_only_for_the_time_watched():
    idle = device(0, (77, 60), util_percent=0)
    scene = host_with(idle)
    assert watch(scene, 29, idle) == []
    assert watch(scene, 151, idle) == [
        "60.0 GiB held at 0% for at least 3h 0m by alice, on device 0 of node01"
    ]
    scene.now += 600
    assert watch(scene, 0) == watch(scene, 5, idle) == []


@pytest.mark.parametrize(
    "between", [device(0, (77, 60), util_percent=3), device(0, (78, 60), util_percent=0)]
)
def test_work_or_another_holder_starts_the_count_again(between):
    idle = device(0, (77, 60), util_percent=0)
    scene = host_with(idle)
    watch(scene, 25, idle)
    watch(scene, 1, between)
    assert watch(scene, 25, idle) == []


def test_a_run_that_makes_steps_is_not_idle():
    idle = device(0, (4000, 60), util_percent=0)
    scene = host_with(idle, ranks=(process(0, log=LogId("node01", "train.log")),))
    watch(scene, 40, idle)
    scene.write(megatron(1), host="node01")
    assert watch(scene, 1, idle) == []

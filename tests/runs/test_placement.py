import json

import pytest

from runwatch.collectors.vendors.registry import with_visibility_variables
from runwatch.model.devices import Device
from runwatch.model.readings import RankProcess
from runwatch.outputs.recording.entries import from_frame
from runwatch.outputs.recording.frames import RecordingFrame
from runwatch.runs.device_placement import place_rank
from tests.support.scene import GIB, Scene, device, megatron_log, process, traceback


def live(devices):
    return with_visibility_variables(Device(**fields) for fields in devices)


def from_an_old_recording(devices):
    fields = json.dumps({"host": "a", "devices": devices}).encode()
    return from_frame(RecordingFrame("devices", 0.0, fields)).devices


@pytest.mark.parametrize("read", [live, from_an_old_recording])
@pytest.mark.parametrize(
    ("vendor", "variables", "expected"),
    [
        ("nvidia", "", 1),
        ("nvidia", "CUDA_VISIBLE_DEVICES=3,2", 2),
        ("nvidia", "CUDA_VISIBLE_DEVICES=3", 3),
        ("nvidia", "CUDA_VISIBLE_DEVICES=GPU-2,GPU-0ab", 0),
        ("nvidia", "CUDA_VISIBLE_DEVICES=", None),
        ("nvidia", "CUDA_VISIBLE_DEVICES=-1,2,3", None),
        ("nvidia", "CUDA_VISIBLE_DEVICES=MIG-0ab", None),
        ("nvidia", "CUDA_VISIBLE_DEVICES=1,2,3 FLAGS_selected_gpus=2", 3),
        ("ascend", "ASCEND_RT_VISIBLE_DEVICES=2,3 CUDA_VISIBLE_DEVICES=0", 3),
        ("amd", "CUDA_VISIBLE_DEVICES=2,3", 3),
        ("amd", "HIP_VISIBLE_DEVICES=1,0 CUDA_VISIBLE_DEVICES=2,3", 0),
        ("amd", "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1,0", 2),
    ],
)
def test_local_rank_1_gets_the_device_that_its_variables_leave_it(
    read, vendor, variables, expected
):
    devices = read([{"index": n, "vendor": vendor, "uuid": f"GPU-{n}abc"} for n in range(4)])
    visible = dict(pair.split("=") for pair in variables.split())
    rank = RankProcess(9, 8, 0, local_rank=1, visible_devices=visible)
    found = place_rank(rank, devices, same_pids=True).device
    assert (found and found.index) == expected


def index_of(rank, devices):
    found = place_rank(rank, devices, same_pids=True).device
    return found and found.index


def test_a_tie_leaves_it_to_the_local_rank_among_the_tied():
    devices = [device(0), device(1, (4000, 9)), device(2, (4000, 9))]
    placed = [index_of(process(0, local_rank=local), devices) for local in (None, 0, 2)]
    assert placed == [None, None, 2]


@pytest.mark.parametrize(
    ("granted", "visible", "local_rank", "table", "expected"),
    [
        ((4, 5), "0,1", 1, 8, 5),  # confined
        ((4, 5), "4,5", 1, 8, 5),  # not confined
        ((1, 2), "0,1", 1, 8, 2),
        ((1, 2), "1,2", 0, 8, 1),
        ((6,), "0", 3, 8, 6),
        ((4, 5), "1", 1, 8, 5),  # a wrapper chose among its own
        ((1, 2), "1", 1, 8, None),  # either
        ((0, 1, 2, 3), "0", 2, 8, None),  # --gpus-per-task=1
        ((), "0", 2, 8, None),
        ((), "3", 2, 8, 3),
        ((4, 5), "0,1", 1, 2, 1),  # the table was read inside the job
        ((4, 5), "GPU-4", 0, 8, 4),
        ((8, 9), "0,1", 0, 4, None),
    ],
)
def test_slurms_numbers_are_turned_into_the_hosts(granted, visible, local_rank, table, expected):
    devices = live({"index": n, "vendor": "nvidia", "uuid": f"GPU-{n}a"} for n in range(table))
    variables = {"CUDA_VISIBLE_DEVICES": visible}
    rank = process(0, local_rank=local_rank, visible_devices=variables, slurm_gpus=granted)
    assert index_of(rank, devices) == expected


def test_a_local_rank_counts_in_hips_order():
    devices = live({"index": n, "vendor": "amd", "runtime_index": (n + 1) % 3} for n in range(3))
    assert [index_of(process(n, per_host=3), devices) for n in range(3)] == [2, 0, 1]


def test_verls_workers_are_placed_only_if_they_fill_the_node():
    rank = process(5, local_rank=None, ray_local_size=4)
    assert [index_of(rank, [device(n) for n in range(size)]) for size in (4, 8)] == [1, None]


def two_ranks_on_swapped_devices():
    scene = Scene()
    scene.ranks("node01", *(process(n, world_size=2) for n in range(2)))
    scene.devices("node01", device(0, (4001, 9)), device(1, (4000, 9)))
    scene.write(megatron_log([3.0, 2.0]), "/logs/train.log", "node01")
    scene.now += 2
    return scene


def test_a_dead_rank_keeps_its_device_and_the_cause_names_it():
    scene = two_ranks_on_swapped_devices()
    scene.devices("node01", device(0, (4001, 9)), device(1))
    scene.write(traceback(0, "KeyError: 'x'"), "/logs/train.log", "node01")
    scene.ranks("node01")
    run = scene.run()
    assert [rank.device.index for rank in run.ranks] == [1, 0]
    assert (run.cause.rank, run.cause.ranks, run.cause.device) == (0, (), 1)


def test_a_cause_names_all_the_ranks_at_fault():
    scene = two_ranks_on_swapped_devices()
    for number in range(2):
        scene.write(traceback(number, "KeyError: 'x'"), "/logs/train.log", "node01")
    scene.ranks("node01")
    assert scene.run().cause.ranks == (0, 1)


def test_a_faulty_device_that_ranks_share_is_the_causes():
    scene = two_ranks_on_swapped_devices()
    scene.devices("node01", device(0), device(1, (4000, 9), (4001, 9), health="critical"))
    scene.ranks("node01")
    cause = scene.run().cause
    assert (cause.kind, cause.ranks, cause.host, cause.device) == ("hardware", (0, 1), "node01", 1)


@pytest.mark.parametrize("held", [[(77, 30)], []], ids=["hidepid", "container"])
def test_work_for_a_process_out_of_sight_gets_a_note(held):
    scene = Scene()
    scene.devices("node01", device(0), device(1, *held, util_percent=90, mem_used_bytes=33 * GIB))
    scene.ranks("node01")
    (note,) = scene.snapshot().hosts[0].notes
    assert "out of sight works on device 1: another user's" in note


def test_a_job_that_has_just_ended_is_not_out_of_sight():
    scene = Scene()
    scene.devices("node01", device(0, (4000, 30), util_percent=90))
    scene.ranks("node01", process(0))
    scene.ranks("node01")
    assert scene.snapshot().hosts[0].notes == ()

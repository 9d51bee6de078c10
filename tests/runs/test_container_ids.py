from runwatch.model.devices import DeviceProcess
from tests.support.scene import GIB, Scene, device, process


def placed(processes, *devices):
    scene = Scene()
    scene.ranks("node01", *processes)
    scene.devices("node01", *devices)
    return [(rank.device and rank.device.index, rank.mem_used_bytes) for rank in scene.run().ranks]


def test_a_hosts_id_that_equals_a_ranks_by_chance_is_not_that_rank():
    ranks = [process(n, seen_from_container=True) for n in range(2)]
    first, second = device(0, (4001, 10)), device(1, (4002, 20))
    assert placed(ranks, first, second) == [(0, first.mem_used_bytes), (1, second.mem_used_bytes)]


def test_a_driver_that_lists_the_containers_ids_is_believed():
    ranks = [process(n, seen_from_container=True) for n in range(2)]
    swapped = device(0, (4001, 10)), device(1, (4000, 20))
    assert placed(ranks, *swapped) == [(1, 20 * GIB), (0, 10 * GIB)]


def test_on_the_host_another_containers_inner_id_is_not_a_rank():
    own, other = device(0), device(1, processes=(DeviceProcess(90001, GIB, container_pid=4000),))
    assert placed([process(0)], own, other) == [(0, own.mem_used_bytes)]


def test_from_the_host_a_containers_device_is_not_guessed():
    assert placed([process(0, container_pid=7)], device(0, (90001, 50))) == [(None, None)]

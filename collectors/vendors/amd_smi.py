"""`amd-smi`, in the JSON of ROCm 5.7 to 7. Where a field has several names, the newest is first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from runwatch.collectors.vendors.amd_json import (
    field,
    number,
    parse_document,
    percent,
    size,
    text,
    why_no_devices,
)
from runwatch.collectors.vendors.cells import parse_int
from runwatch.collectors.vendors.tool import Conversation, Output, Report
from runwatch.model.devices import Device, DeviceProcess

_METRICS = ("metric", "--usage", "--power", "--temperature", "--mem-usage", "--json")
_NAMES = ("static", "--asic", "--bus", "--json")
_HIP_IDS = ("list", "-e", "--json")  # older releases refuse it
_PROCESSES = ("process", "--json")
_ALIKE = 0.9  # each GPU's list is read at its own moment, while a process may grow
_MIN_TELLING_BYTES = 1 << 30  # less may hide in what the driver takes


class AmdSmi:
    program = "amd-smi"

    def __init__(self) -> None:
        self._static: dict[int, object] = {}
        self._hip_ids: dict[int, int | None] = {}

    def read(self) -> Conversation:
        output = yield _METRICS
        metrics = dict(_records(output))
        if not metrics:
            return Report(error=why_no_devices(output))
        if metrics.keys() != self._static.keys():
            # Set first: a query that never answers must not be asked again.
            self._static = dict.fromkeys(metrics)
            answer = dict(_records((yield _NAMES)))
            self._static = {index: answer.get(index) for index in metrics}
            self._hip_ids = {
                index: parse_int(str(field(record, "hip_id")))
                for index, record in _records((yield _HIP_IDS))
            }
        processes = _processes((yield _PROCESSES))
        gpus = [
            replace(
                _gpu(index, metrics[index], self._static[index]),
                runtime_index=self._hip_ids.get(index),
                processes=processes.get(index),
            )
            for index in sorted(metrics)
        ]
        if _repeats_one_list(gpus):
            gpus = [replace(g, processes=None, unplaced_processes=g.processes or ()) for g in gpus]
        return Report(tuple(gpus))


def _repeats_one_list(gpus: Sequence[Device]) -> bool:
    """ROCm 7.2 lists each process under every GPU, with all that it holds on the node."""
    lists = [{each.pid: each.mem_bytes or 0 for each in gpu.processes or ()} for gpu in gpus]
    if len(lists) < 2 or not lists[0] or any(each.keys() != lists[0].keys() for each in lists):
        return False
    for pid in lists[0]:
        sizes = [each[pid] for each in lists]
        if min(sizes) < _ALIKE * max(sizes):
            return False
    # One process can really take the same on each, as JAX does. Then each GPU's use shows it.
    listed = sum(lists[0].values())
    least_used = min(gpu.mem_used_bytes or 0 for gpu in gpus)
    return listed < _MIN_TELLING_BYTES or least_used < _ALIKE * listed


def _records(output: Output) -> Iterator[tuple[int, object]]:
    top = parse_document(output)
    records = field(top, "gpu_data") or top
    for record in records if isinstance(records, list) else [records]:
        if (index := parse_int(str(field(record, "gpu")))) is not None:
            yield index, record


def _gpu(index: int, metrics: object, static: object) -> Device:
    memory, power = field(metrics, "mem_usage"), field(metrics, "power")
    total = size(field(memory, "total_vram"), "MB") or None
    return Device(
        index=index,
        vendor="amd",
        name=text(field(field(static, "asic"), "market_name")),
        mem_used_bytes=size(field(memory, "used_vram"), "MB") if total else None,
        mem_total_bytes=total,
        util_percent=percent(field(field(metrics, "usage"), "gfx_activity", "gfx_usage")),
        temp_c=number(field(field(metrics, "temperature"), "hotspot", "edge")) or None,
        power_w=number(field(power, "socket_power", "current_power")) or None,
        bus_id=text(field(field(static, "bus"), "bdf")),
    )


def _processes(output: Output) -> dict[int, tuple[DeviceProcess, ...]]:
    """Up to ROCm 6.1 each process has a record of its own; later, each GPU has a list."""
    found: dict[int, tuple[DeviceProcess, ...]] = {}
    for index, record in _records(output):
        listed = field(record, "process_list")
        entries = listed if isinstance(listed, list) else [record]
        processes = (_process(field(entry, "process_info") or entry) for entry in entries)
        found[index] = (*found.get(index, ()), *filter(None, processes))
    return found


def _process(details: object) -> DeviceProcess | None:
    pid = parse_int(str(field(details, "pid")))
    held = size(field(field(details, "memory_usage"), "vram_mem"), "B")
    # A process that holds nothing on a GPU has only opened it, and does not run there.
    return DeviceProcess(pid, held) if pid and held != 0 else None

"""NVIDIA GPUs, through `nvidia-smi`."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from runwatch.collectors.vendors.cells import (
    error_message,
    mib_to_bytes,
    no_output_message,
    parse_float,
    parse_int,
)
from runwatch.collectors.vendors.tool import Conversation, Output, Report, VendorSpec
from runwatch.model.devices import Device, DeviceProcess, Health, Recovery, strongest_recovery
from runwatch.model.text import sanitize

Record = Mapping[str, str]

_ECC = "ecc.errors.uncorrected.volatile.total"
_CLOCK = "clocks.current.sm"
# Old drivers know only the first name. New ones take both, and answer with the second.
_THROTTLE_REASONS = "clocks_throttle_reasons.active"
_EVENT_REASONS = "clocks_event_reasons.active"
_RECOVERY_ACTION = "gpu_recovery_action"
_REMAP_PENDING = "remapped_rows.pending"
_REMAP_FAILURE = "remapped_rows.failure"
_RECENT_FIELDS = (_RECOVERY_ACTION, _REMAP_PENDING, _REMAP_FAILURE)
_VITAL_FIELDS = ("memory.used", "utilization.gpu", "temperature.gpu")
_REFUSAL_STATUSES = (2, 3)  # a bad argument; not supported
_FIELDS = (
    "index",
    "uuid",
    "name",
    "pci.bus_id",
    "memory.used",
    "memory.total",
    "utilization.gpu",
    "temperature.gpu",
    "power.draw",
    _CLOCK,
    _THROTTLE_REASONS,
    _ECC,
    "driver_version",
    *_RECENT_FIELDS,
)
_PROCESS_QUERY = ("--query-compute-apps=gpu_uuid,pid,used_gpu_memory", "--format=csv")
# The other bits, the power cap among them, are normal in training.
_HARMFUL_CLOCK_BITS = {
    0x08: "hardware slowdown",
    0x20: "software thermal slowdown",
    0x40: "hardware thermal slowdown",
    0x80: "power brake",
}
_REMEDIES = {
    "version mismatch": "the driver was updated while loaded: reload it or reboot the node",
    "Unable to determine the device handle": "a GPU is lost: look for an Xid in the kernel log",
    "Insufficient Permissions": "check this user's rights to /dev/nvidia*",
}
_SICK_DEVICE_ERRORS = ("No devices were found", "GPU is lost")
_REFUSED_FIELD = re.compile(r'Field "([^"]+)" is not a valid field')
_LOST_GPU = re.compile(
    r"device handle for (?:GPU|gpu) ?(?:(?P<index>[0-9]{1,3}): )?"
    r"(?P<bus_id>[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-9A-Fa-f]) ?: "
    r"(?P<reason>(?!Insufficient Permissions).*)"
)
_CLOCK_BITS = re.compile(r"0x[0-9A-Fa-f]+")


class _Sign(NamedTuple):
    health: Health
    reason: str | None
    recovery: Recovery | None = None


_FAULT_CELLS = {
    "[GPU is lost]": _Sign("critical", "GPU is lost", "reboot"),
    "[GPU requires reset]": _Sign("critical", "GPU requires reset", "reset"),
}
_FAULT_VALUES = {
    (_RECOVERY_ACTION, "reset"): _Sign("critical", "the driver asks for a reset", "reset"),
    (_RECOVERY_ACTION, "reboot"): _Sign("critical", "the driver asks for a reboot", "reboot"),
    (_RECOVERY_ACTION, "drain and reset"): _Sign(
        "warning", "the driver asks for a reset once its work has ended", "reset"
    ),
    (_RECOVERY_ACTION, "drain p2p"): _Sign(
        "warning", "the driver asks for its peer-to-peer traffic to be stopped", "restart_job"
    ),
    (_REMAP_PENDING, "yes"): _Sign("warning", "a bad memory row waits to be remapped", "reset"),
    (_REMAP_FAILURE, "yes"): _Sign("warning", "a bad memory row could not be remapped", "isolate"),
}


class NvidiaSmi:
    program = "nvidia-smi"

    def __init__(self) -> None:
        self._fields = list(_FIELDS)

    def read(self) -> Conversation:
        output = yield from self._query_gpus()
        records, other_lines = _table(output, key="index")
        gpus = [_gpu(index, record) for index, record in _numbered(records or [], "index")]
        error = error_message(other_lines, _REMEDIES)
        lost = list(filter(None, map(_LOST_GPU.search, other_lines)))
        if not gpus:  # One lost GPU can hide the table; the others have not vanished for that.
            return Report(
                error=error or no_output_message(output.status),
                lost_bus_ids=tuple(found["bus_id"] for found in lost),
                suspects_device=any(sign in (error or "") for sign in _SICK_DEVICE_ERRORS),
            )
        gpus = _with_processes(gpus, (yield _PROCESS_QUERY))
        numbered = [_lost_gpu(found) for found in lost if found["index"]]
        by_index = {gpu.index: gpu for gpu in (*numbered, *gpus)}
        return Report(
            tuple(by_index[index] for index in sorted(by_index)),
            error,
            lost_bus_ids=tuple(found["bus_id"] for found in lost if not found["index"]),
        )

    def _query_gpus(self) -> Generator[tuple[str, ...], Output, Output]:
        """One unknown field fails the whole query, so drop it for good and ask again."""
        while True:
            output = yield (f"--query-gpu={','.join(self._fields)}", "--format=csv")
            refused = self._refused_fields(output)
            if not refused:
                return output
            self._fields = [field for field in self._fields if field not in refused]
            if _THROTTLE_REASONS in refused:
                self._fields.append(_EVENT_REASONS)

    def _refused_fields(self, output: Output) -> list[str]:
        named = _REFUSED_FIELD.search(output.stdout + output.stderr)
        if named and named[1] in self._fields and named[1] != "index":
            return [named[1]]
        if output.status in _REFUSAL_STATUSES:  # in other words than those we know
            return [field for field in _RECENT_FIELDS if field in self._fields]
        return []


def _table(output: Output, key: str) -> tuple[list[Record] | None, list[str]]:
    """The rows under the header that names `key` (None without one), and all other lines."""
    header: list[str] = []
    records: list[Record] = []
    other_lines = []
    for line in output.stdout.splitlines():
        cells = [cell.strip() for cell in line.split(", ")]
        if key in cells:
            header = [cell.partition(" [")[0] for cell in cells]
        elif line.strip() and len(cells) == len(header):
            records.append(dict(zip(header, cells, strict=True)))
        else:
            other_lines.append(line)
    return records if header else None, other_lines + output.stderr.splitlines()


def _numbered(records: list[Record], key: str) -> Iterator[tuple[int, Record]]:
    for record in records:
        if (number := parse_int(record.get(key, ""))) is not None:
            yield number, record


def _gpu(index: int, record: Record) -> Device:
    health, reason, recovery = _health(record)
    return Device(
        index=index,
        vendor="nvidia",
        name=_text(record.get("name", "")),
        mem_used_bytes=mib_to_bytes(record.get("memory.used", "")),
        mem_total_bytes=mib_to_bytes(record.get("memory.total", "")) or None,
        util_percent=parse_float(record.get("utilization.gpu", "")),
        temp_c=parse_float(record.get("temperature.gpu", "")),
        power_w=parse_float(record.get("power.draw", "")),
        health=health,
        health_reason=reason,
        uuid=_text(record.get("uuid", "")),
        bus_id=_text(record.get("pci.bus_id", "")),
        clock_mhz=parse_float(record.get(_CLOCK, "")),
        throttling=_throttling(record),
        uncorrected_ecc_errors=parse_int(record.get(_ECC, "")),
        driver=_text(record.get("driver_version", "")),
        recovery=recovery,
    )


def _health(record: Record) -> _Sign:
    for cell, sign in _FAULT_CELLS.items():
        if cell in record.values():
            return sign
    signs = list(_signs(record))
    if not signs:
        return _Sign("ok", None)
    return _Sign(
        "critical" if any(sign.health == "critical" for sign in signs) else "warning",
        ", ".join(sign.reason or "" for sign in signs),
        strongest_recovery(sign.recovery for sign in signs),
    )


def _signs(record: Record) -> Iterator[_Sign]:
    # Healthy GPUs can lack one figure in this way.
    if sum(record.get(field) == "[Unknown Error]" for field in _VITAL_FIELDS) > 1:
        yield _Sign("critical", "UNKNOWN: its readings fail with Unknown Error")
    for (field, value), sign in _FAULT_VALUES.items():
        if record.get(field, "").lower() == value:
            yield sign
    if errors := parse_int(record.get(_ECC, "")):
        yield _Sign("warning", f"{errors} uncorrected ECC error{'s' if errors > 1 else ''}")
    if throttling := _throttling(record):
        yield _Sign("warning", throttling)


def _throttling(record: Record) -> str | None:
    cell = record.get(_EVENT_REASONS) or record.get(_THROTTLE_REASONS, "")
    bits = int(cell, 16) if _CLOCK_BITS.fullmatch(cell) else 0
    return ", ".join(reason for bit, reason in _HARMFUL_CLOCK_BITS.items() if bits & bit) or None


def _lost_gpu(found: re.Match[str]) -> Device:
    return Device(
        int(found["index"]),
        "nvidia",
        health="critical",
        health_reason=f"the driver cannot reach it: {sanitize(found['reason'])}",
        bus_id=found["bus_id"],
        recovery="reboot",
    )


def _with_processes(gpus: list[Device], output: Output) -> list[Device]:
    records, _ = _table(output, key="gpu_uuid")
    if records is None:
        return gpus
    processes = defaultdict(list)
    for pid, record in _numbered(records, "pid"):
        memory = mib_to_bytes(record.get("used_gpu_memory", ""))
        processes[record["gpu_uuid"]].append(DeviceProcess(pid, memory))
    return [replace(gpu, processes=tuple(processes[gpu.uuid])) if gpu.uuid else gpu for gpu in gpus]


def _text(cell: str) -> str | None:
    return None if cell in ("", "N/A") or cell.startswith("[") else sanitize(cell)


NVIDIA = VendorSpec(
    "nvidia",
    NvidiaSmi,
    visibility_variables=(("CUDA_VISIBLE_DEVICES",), ("FLAGS_selected_gpus",)),
    device_files=("/dev/nvidia[0-9]*",),
    tool_folders=("/usr/lib/wsl/lib",),
    endless_modes=(("nvidia-smi", r"dmon|pmon|daemon|-l(ms)?[= ]?\d*|--loop.*"),),
)

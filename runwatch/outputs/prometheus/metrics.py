"""What is exported, by what it is about: the rows of `model/metrics.py`, and states and counts.

People build alerts on these names: add, but rename none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from runwatch.model.devices import Device
from runwatch.model.metrics import DEVICE_METRICS, STEP_METRICS, Export
from runwatch.model.snapshot import Host, Rank, Run
from runwatch.model.system import Disk, System

T_contra = TypeVar("T_contra", contravariant=True)
_HEALTH_LEVELS = {"ok": 0, "warning": 1, "critical": 2}


@dataclass(frozen=True, slots=True)
class ExportedMetric(Generic[T_contra]):
    name: str  # after `runwatch_`; one that ends in `_total` is a counter
    help: str
    read: Callable[[T_contra], float | None]
    exponent: int = 0  # the power of ten that brings it to the base unit


def _field(name: str, help: str, field: str, exponent: int = 0) -> ExportedMetric[object]:
    return ExportedMetric(name, help, attrgetter(field), exponent)


def _exported(export: Export, read: Callable[[T_contra], float | None]) -> ExportedMetric[T_contra]:
    return ExportedMetric(export.name, export.help, read, export.exponent)


def _logged(export: Export, metric: str) -> ExportedMetric[Run | Rank]:
    return _exported(export, lambda owner: owner.latest.get(metric))


RUN: tuple[ExportedMetric[Run], ...] = (
    _field("run_step", "The latest step.", "step"),
    _field("run_planned_steps", "The step at which it will end.", "total_steps"),
    _field("run_world_size", "Its ranks, watched or not.", "world_size"),
    _field("run_last_step_timestamp_seconds", "When a step was last written.", "written_at"),
    ExportedMetric(
        "run_restarts_total", "Restarts and resumes in its logs.", lambda r: len(r.restarts)
    ),
)
RUN_FIGURES = tuple(_logged(m.export, m.name) for m in STEP_METRICS if m.export and not m.of_speed)
RUN_PACE: tuple[ExportedMetric[Run], ...] = (
    *(_logged(m.export, m.name) for m in STEP_METRICS if m.export and m.of_speed),
    _field("run_remaining_seconds", "The estimated time to its end.", "eta_s"),
)

RANK: tuple[ExportedMetric[Rank], ...] = (
    ExportedMetric(
        "rank_up",
        "1 if its process runs; 0 if it is stopped or has ended.",
        lambda rank: None if rank.state == "unknown" else rank.state == "running",
    ),
    ExportedMetric(
        "rank_step",
        "The latest step in its own log lines.",
        lambda rank: int(rank.table.steps[-1]) if len(rank.table) else None,
    ),
)
RANK_FIGURES = tuple(_logged(m.rank_export, m.name) for m in STEP_METRICS if m.rank_export)
RANK_ON_DEVICE: tuple[ExportedMetric[Rank], ...] = (
    _field("rank_memory_used_bytes", "Device memory that it holds.", "mem_used_bytes"),
)

DEVICE: tuple[ExportedMetric[Device], ...] = (
    *(_exported(m.export, m.read) for m in DEVICE_METRICS if m.export),
    ExportedMetric(
        "device_health_level",
        "As the vendor's tool reports it: 0 no fault, 1 warning, 2 critical.",
        lambda device: _HEALTH_LEVELS.get(device.health or ""),
    ),
)

HOST: tuple[ExportedMetric[Host], ...] = (
    ExportedMetric(
        "host_up",
        "1 if it answers; 0 if it is silent, unreachable or refuses the login.",
        lambda host: None if host.state == "connecting" else host.state == "ok",
    ),
    ExportedMetric(
        "host_device_tool_failing",
        "1 if the vendor's tool fails or does not answer.",
        lambda host: host.device_error is not None if host.state == "ok" else None,
    ),
)
SYSTEM: tuple[ExportedMetric[System], ...] = (
    _field("host_cpu_utilization_ratio", "How busy its cores are, 0 to 1.", "cpu_percent", -2),
    _field("host_memory_used_bytes", "Main memory in use, less caches.", "mem_used_bytes"),
    _field("host_memory_capacity_bytes", "All its main memory.", "mem_total_bytes"),
    _field("host_rdma_received_bytes_per_second", "RDMA traffic in.", "rdma_in_bytes_per_s"),
    _field("host_rdma_sent_bytes_per_second", "RDMA traffic out.", "rdma_out_bytes_per_s"),
)
DISK: tuple[ExportedMetric[Disk], ...] = (
    _field("host_disk_free_bytes", "Free space where a job writes.", "free_bytes"),
    _field("host_disk_capacity_bytes", "The size of that file system.", "total_bytes"),
)

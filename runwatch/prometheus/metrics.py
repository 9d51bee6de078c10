"""Every metric, by what it is about. People build alerts on these names: add, but rename none."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Generic, TypeVar

from runwatch.model.devices import Device
from runwatch.model.snapshot import Host, Rank, Run
from runwatch.model.system import Disk, System

T_contra = TypeVar("T_contra", contravariant=True)
_HEALTH_LEVELS = {"ok": 0, "warning": 1, "critical": 2}


@dataclass(frozen=True, slots=True)
class Metric(Generic[T_contra]):
    name: str  # after `runwatch_`; one that ends in `_total` is a counter
    help: str
    read: Callable[[T_contra], float | None]
    exponent: int = 0  # the power of ten that brings it to the base unit


def _field(name: str, help: str, field: str, exponent: int = 0) -> Metric[object]:
    return Metric(name, help, attrgetter(field), exponent)


def _logged(name: str, help: str, metric: str, exponent: int = 0) -> Metric[Run | Rank]:
    return Metric(name, help, lambda owner: owner.latest.get(metric), exponent)


RUN: tuple[Metric[Run], ...] = (
    _field("run_step", "The latest step.", "step"),
    _field("run_planned_steps", "The step at which it will end.", "total_steps"),
    _field("run_world_size", "Its ranks, watched or not.", "world_size"),
    _field("run_last_step_timestamp_seconds", "When a step was last written.", "written_at"),
    Metric("run_restarts_total", "Restarts and resumes in its logs.", lambda r: len(r.restarts)),
)
RUN_FIGURES = (
    _logged("run_loss", "The latest loss; NaN if it was.", "loss"),
    _logged("run_eval_loss", "The latest evaluation loss.", "eval_loss"),
    _logged("run_reward", "The latest reward.", "reward"),
    _logged("run_learning_rate", "The latest learning rate.", "lr"),
    _logged("run_gradient_norm", "The latest gradient norm.", "grad_norm"),
    _logged("run_loss_scale", "The latest loss scale.", "loss_scale"),
    _logged("run_epoch", "The latest epoch.", "epoch"),
    _logged("run_batch_samples", "The global batch size.", "global_batch_size"),
)
RUN_PACE: tuple[Metric[Run], ...] = (
    _logged("run_step_duration_seconds", "How long the latest step took.", "step_time_s"),
    _logged("run_samples_per_second", "Samples a second.", "samples_per_s"),
    _logged("run_tokens_per_second", "Tokens a second.", "tokens_per_s"),
    _logged("run_device_tokens_per_second", "Tokens a second a device.", "tokens_per_s_per_device"),
    _logged("run_device_flops", "Operations a second a device.", "tflops_per_device", 12),
    _logged("run_mfu_ratio", "Model FLOPs utilisation, 0 to 1.", "mfu"),
    _field("run_remaining_seconds", "The estimated time to its end.", "eta_s"),
)

RANK: tuple[Metric[Rank], ...] = (
    Metric(
        "rank_up",
        "1 if its process runs; 0 if it is stopped or has ended.",
        lambda rank: None if rank.state == "unknown" else rank.state == "running",
    ),
    Metric(
        "rank_step",
        "The latest step in its own log lines.",
        lambda rank: int(rank.table.steps[-1]) if len(rank.table) else None,
    ),
)
RANK_FIGURES = (
    _logged("rank_loss", "Its own latest loss.", "loss"),
    _logged("rank_step_duration_seconds", "How long its own latest step took.", "step_time_s"),
    _logged("rank_memory_allocated_bytes", "Allocated memory, as logged.", "mem_allocated_bytes"),
    _logged("rank_memory_reserved_bytes", "Reserved memory, as logged.", "mem_reserved_bytes"),
)
RANK_ON_DEVICE: tuple[Metric[Rank], ...] = (
    _field("rank_memory_used_bytes", "Device memory that it holds.", "mem_used_bytes"),
)

DEVICE: tuple[Metric[Device], ...] = (
    _field("device_memory_used_bytes", "Memory in use.", "mem_used_bytes"),
    _field("device_memory_capacity_bytes", "All its memory.", "mem_total_bytes"),
    _field("device_utilization_ratio", "How busy it is, 0 to 1.", "util_percent", -2),
    _field("device_temperature_celsius", "Its temperature.", "temp_c"),
    _field("device_power_watts", "The power that it draws.", "power_w"),
    _field("device_clock_hertz", "Its compute clock.", "clock_mhz", 6),
    _field(
        "device_uncorrected_ecc_errors_total",
        "Uncorrected memory errors since the driver was loaded.",
        "uncorrected_ecc_errors",
    ),
    Metric(
        "device_health_level",
        "0 ok, 1 warning, 2 critical.",
        lambda device: _HEALTH_LEVELS.get(device.health or ""),
    ),
)

HOST: tuple[Metric[Host], ...] = (
    Metric(
        "host_up",
        "1 if it answers; 0 if it is silent, unreachable or refuses the login.",
        lambda host: None if host.state == "connecting" else host.state == "ok",
    ),
    Metric(
        "host_device_tool_failing",
        "1 if the vendor's tool fails or does not answer.",
        lambda host: host.device_error is not None if host.state == "ok" else None,
    ),
)
SYSTEM: tuple[Metric[System], ...] = (
    _field("host_cpu_utilization_ratio", "How busy its cores are, 0 to 1.", "cpu_percent", -2),
    _field("host_memory_used_bytes", "Main memory in use, less caches.", "mem_used_bytes"),
    _field("host_memory_capacity_bytes", "All its main memory.", "mem_total_bytes"),
)
DISK: tuple[Metric[Disk], ...] = (
    _field("host_disk_free_bytes", "Free space where a job writes.", "free_bytes"),
    _field("host_disk_capacity_bytes", "The size of that file system.", "total_bytes"),
)

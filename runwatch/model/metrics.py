"""The table of metrics: each one's name, label and unit, and its name in Prometheus.

The app, the reports, the JSON and the exporter walk it. A new device metric takes a field of
`Device`, a line in each vendor's reader and a row of `DEVICE_METRICS`. People script against the
names and build alerts on the exported ones: add freely, rename none.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import filterfalse

from runwatch.model.devices import Device
from runwatch.model.metric_names import LossKind, is_evaluation, loss_kind
from runwatch.model.rl_metrics import rl_columns
from runwatch.model.units import duration, gib, number


@dataclass(frozen=True, slots=True)
class Unit:
    format: Callable[[float], str]  # of a finite value
    axis_suffix: str = ""
    axis_size: float = 1  # what a chart's axis counts in
    counts: bool = False  # whole things, such as bytes or steps


def _exact_if_whole(value: float) -> str:
    return f"{value:,.0f}" if value == round(value) and abs(value) < 1e12 else number(value)


def _rounded(suffix: str) -> Unit:
    return Unit(lambda value: f"{value:.0f}{suffix}", suffix)


_NUMBER = Unit(number)
_COUNT = Unit(_exact_if_whole, counts=True)
_SECONDS = Unit(duration, " s")
_BYTES = Unit(lambda value: f"{gib(value)} GiB", " GiB", 2**30, counts=True)
_RATIO = Unit(lambda value: f"{value:.1%}", "%", 0.01)
_PERCENT = _rounded("%")


@dataclass(frozen=True, slots=True)
class Export:
    """A metric in Prometheus."""

    name: str  # after `runwatch_`; one that ends in `_total` is a counter
    help: str
    exponent: int = 0  # the power of ten that brings it to the base unit


@dataclass(frozen=True, slots=True)
class Metric:
    name: str  # its key in the JSON and its column in the CSV
    label: str  # what people read; a heading only changes its case
    unit: Unit = _NUMBER
    export: Export | None = None

    @property
    def heading(self) -> str:
        return self.label[:1].upper() + self.label[1:]

    def text(self, value: float | None) -> str:
        if value is None or not math.isfinite(value):
            return number(value)
        return self.unit.format(value)


@dataclass(frozen=True, slots=True)
class StepMetric(Metric):
    """A figure that a log gives for a step. `export` is the run's."""

    rank_export: Export | None = None
    of_speed: bool = False


@dataclass(frozen=True, slots=True)
class Gauge:
    """How a device metric is drawn, and how far from its peers a device may lie."""

    low: float
    high: float | None  # None: the highest value in view
    min_gap: float  # a smaller distance from the peers' median is never odd…
    min_share: float = 0  # …nor is one below this share of it
    digits: int = 3


@dataclass(frozen=True, slots=True)
class DeviceMetric(Metric):
    """An attribute of `Device`. One with a gauge gets a column, a history and a map."""

    gauge: Gauge | None = None
    fractional: bool = False  # the JSON says 288.0, not 288

    def read(self, device: Device | None) -> float | None:
        value: float | None = None if device is None else getattr(device, self.name)
        return value

    @property
    def width(self) -> int:
        """Of its widest likely value, as text."""
        return len(self.text(10 ** (self.gauge.digits if self.gauge else 1) - 1))


# In the order of the CSV's columns.
STEP_METRICS = (
    StepMetric(
        "loss",
        "loss",
        export=Export("run_loss", "The latest loss; NaN if it was."),
        rank_export=Export("rank_loss", "Its own latest loss."),
    ),
    StepMetric(
        "eval_loss",
        "evaluation loss",
        export=Export("run_eval_loss", "The latest evaluation loss."),
    ),
    StepMetric(
        "lr", "learning rate", export=Export("run_learning_rate", "The latest learning rate.")
    ),
    StepMetric(
        "grad_norm",
        "gradient norm",
        export=Export("run_gradient_norm", "The latest gradient norm."),
    ),
    StepMetric(
        "step_time_s",
        "step time",
        _SECONDS,
        export=Export("run_step_duration_seconds", "How long the latest step took."),
        rank_export=Export("rank_step_duration_seconds", "How long its own latest step took."),
        of_speed=True,
    ),
    StepMetric(
        "loss_scale",
        "loss scale",
        Unit(_exact_if_whole),
        export=Export("run_loss_scale", "The latest loss scale."),
    ),
    StepMetric(
        "global_batch_size",
        "batch size",
        _COUNT,
        export=Export("run_batch_samples", "The global batch size."),
    ),
    StepMetric(
        "samples_per_s",
        "samples/s",
        export=Export("run_samples_per_second", "Samples a second."),
        of_speed=True,
    ),
    StepMetric(
        "tokens_per_s",
        "tokens/s",
        export=Export("run_tokens_per_second", "Tokens a second."),
        of_speed=True,
    ),
    StepMetric(
        "tokens_per_s_per_device",
        "tokens/s a device",
        export=Export("run_device_tokens_per_second", "Tokens a second a device."),
        of_speed=True,
    ),
    StepMetric(
        "tflops_per_device",
        "TFLOP/s a device",
        export=Export("run_device_flops", "Operations a second a device.", 12),
        of_speed=True,
    ),
    StepMetric(
        "mfu",
        "MFU",
        _RATIO,
        export=Export("run_mfu_ratio", "Model FLOPs utilisation, 0 to 1."),
        of_speed=True,
    ),
    StepMetric("reward", "reward", export=Export("run_reward", "The latest reward.")),
    StepMetric("epoch", "epoch", export=Export("run_epoch", "The latest epoch.")),
    StepMetric("skipped_steps", "skipped steps", _COUNT),
    StepMetric("nan_steps", "NaN steps", _COUNT),
    StepMetric(
        "mem_allocated_bytes",
        "allocated",
        _BYTES,
        rank_export=Export("rank_memory_allocated_bytes", "Allocated memory, as logged."),
    ),
    StepMetric("mem_peak_allocated_bytes", "peak allocated", _BYTES),
    StepMetric(
        "mem_reserved_bytes",
        "reserved",
        _BYTES,
        rank_export=Export("rank_memory_reserved_bytes", "Reserved memory, as logged."),
    ),
    StepMetric("mem_peak_reserved_bytes", "peak reserved", _BYTES),
)

DEVICE_METRICS = (
    DeviceMetric(
        "mem_used_bytes", "memory", _BYTES, Export("device_memory_used_bytes", "Memory in use.")
    ),
    DeviceMetric(
        "mem_total_bytes",
        "capacity",
        _BYTES,
        Export("device_memory_capacity_bytes", "All its memory."),
    ),
    DeviceMetric(
        "util_percent",
        "util",
        _PERCENT,
        Export("device_utilization_ratio", "How busy it is, 0 to 1.", -2),
        Gauge(low=0, high=100, min_gap=30),
    ),
    DeviceMetric(
        "temp_c",
        "temp",
        _rounded("°C"),
        Export("device_temperature_celsius", "Its temperature."),
        Gauge(low=30, high=90, min_gap=12),
    ),
    DeviceMetric(
        "power_w",
        "power",
        _rounded(" W"),
        Export("device_power_watts", "The power that it draws."),
        Gauge(low=0, high=None, min_gap=30, min_share=0.3, digits=4),
        fractional=True,
    ),
    DeviceMetric(
        "clock_mhz",
        "clock",
        _rounded(" MHz"),
        Export("device_clock_hertz", "Its compute clock.", 6),
    ),
    DeviceMetric(
        "uncorrected_ecc_errors",
        "uncorrected ECC",
        _COUNT,
        Export(
            "device_uncorrected_ecc_errors_total",
            "Uncorrected memory errors since the driver was loaded.",
        ),
    ),
)

# Memory is shown apart from these: a rank's is that of its process, and stands beside its limit.
GAUGED = {metric: metric.gauge for metric in DEVICE_METRICS if metric.gauge}
# What devices are compared by.
COMPARED = {
    DeviceMetric("mem_used_percent", "memory", _PERCENT): Gauge(low=0, high=100, min_gap=10),
    **GAUGED,
}

_LOSS_PARTS = ("first_part", "second_part", "third_part")  # of a loss that has no total
# The figures that a run can lead with, in order, and their labels.
LEADING = {
    "loss": "loss",
    **dict.fromkeys(_LOSS_PARTS, ""),  # labelled as printed
    "reward": "reward",
    "entropy": "entropy",
    "kl": "KL",
    "response_length": "response length",
    "accuracy": "accuracy",
    "margin": "margin",
    "step_time_s": "step time",
}

# Only some trainers print these, so they are not among the standard columns.
_PHASE_TIMES = (
    Metric("rollout_time_s", "rollout time", _SECONDS),
    Metric("train_time_s", "training time", _SECONDS),
)
BASELINE_ERROR = Metric(
    "percent off the baseline", "error", Unit(lambda value: f"{value:+,.2f}%", "%")
)
_BY_NAME = {
    each.name: each
    for each in (*STEP_METRICS, *_PHASE_TIMES, *DEVICE_METRICS, *COMPARED, BASELINE_ERROR)
}


def metric_named(name: str) -> Metric:
    """Any other figure of a log is labelled as printed, and its name may tell its unit."""
    if known := _BY_NAME.get(name):
        return known
    if name.endswith("_bytes"):
        return Metric(name, name, _BYTES)
    return Metric(name, name, _SECONDS if name.endswith("time_s") else _NUMBER)


def metric_label(name: str) -> str:
    return metric_named(name).label


def leading_metrics(names: Collection[str]) -> dict[str, str]:
    """Which of a run's metrics it leads with, by their keys in `LEADING` and in that order."""
    found = {name: name for name in ("loss", "step_time_s") if name in names}
    found.update(rl_columns(names))
    if "reward" in found and found.keys() & {"entropy", "kl", "response_length"}:
        found.pop("loss", None)  # a policy loss says little
    elif found.keys().isdisjoint(("loss", "reward")):
        parts = sorted(name for name in names if loss_kind(name) is LossKind.PART)
        found.update(zip(_LOSS_PARTS, filterfalse(is_evaluation, parts), strict=False))
    return {figure: found[figure] for figure in LEADING if figure in found}


def label_among(name: str, names: Collection[str]) -> str:
    """A leading metric has a plain label, such as "KL" for `actor/kl_loss`."""
    for figure, column in leading_metrics(names).items():
        if column == name:
            return LEADING[figure] or name
    return metric_label(name)


def metric_value(name: str, value: float | None) -> str:
    return metric_named(name).text(value)


def is_count(name: str) -> bool:
    return metric_named(name).unit.counts

"""Which of a run's numbers the views put forward, and what they call them."""

import math

import numpy as np
from textual.content import Content

from runwatch.model.snapshot import Run
from runwatch.model.steps import Series
from runwatch.model.units import metric_value
from runwatch.tui.look import UNKNOWN, toned

HEADLINE = {"loss": "loss", "reward": "reward", "step_time_s": "step time"}
_NAMES = {
    **HEADLINE,
    "eval_loss": "evaluation loss",
    "lr": "learning rate",
    "grad_norm": "gradient norm",
    "loss_scale": "loss scale",
    "global_batch_size": "batch size",
    "samples_per_s": "samples/s",
    "tokens_per_s": "tokens/s",
    "tokens_per_s_per_device": "tokens/s a device",
    "tflops_per_device": "TFLOP/s a device",
    "mfu": "MFU",
    "skipped_steps": "skipped steps",
    "nan_steps": "NaN steps",
    "mem_allocated_bytes": "allocated",
    "mem_peak_allocated_bytes": "peak allocated",
    "mem_reserved_bytes": "reserved",
    "mem_peak_reserved_bytes": "peak reserved",
    "rollout_time_s": "rollout time",
    "train_time_s": "training time",
}


def headline_metrics(run: Run) -> list[str]:
    return [metric for metric in HEADLINE if metric in run.latest]


def label(metric: str, run: Run) -> str:
    return _NAMES.get(metric, metric) + (" (derived)" if metric in run.derived else "")


def figure(metric: str, value: float | None) -> Content:
    if value is None:
        return UNKNOWN
    return toned(None if math.isfinite(value) else "critical", metric_value(metric, value))


def history(run: Run, metric: str) -> Series:
    """The metric up to the current step: what lies beyond belongs to an earlier attempt."""
    series = run.table.series(metric)
    if run.step is None:
        return series
    end = int(np.searchsorted(series.x, run.step, side="right"))
    return Series(series.x[:end], series.y[:end])

"""A run's curves in ASCII, which every viewer draws in equal cells. No spike is averaged away."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np

from runwatch.model.metrics import BASELINE_ERROR, label_among, leading_metrics, metric_value
from runwatch.model.smoothing import fitted_range
from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Ints, Series
from runwatch.outputs.reports.blocks import Block, Drawing, Heading

_Values = TypeVar("_Values", Floats, Ints)

_WIDTH = 68
_LOG_FROM = 20  # times between the lowest and the highest value
_MIN_SPAN = 0.1  # of the level, or noise would fill the chart
_HUGE = 1e300  # the distance between two finite floats can overflow
_LEGEND = {
    "*": "median",
    ":": "range",
    "o": "baseline",
    "=": "tolerance",
    "x": "NaN or infinity",
    "!": "finding",
    "R": "restart",
}

# Every second row has a label, so the heights are odd.
_HEIGHTS = {"loss": 11, "reward": 11, "grad_norm": 5}
_USUAL_HEIGHT = 7
_ERROR_HEIGHT = 9


@dataclass(frozen=True, slots=True)
class _AsciiScale:
    low: float
    high: float
    log: bool
    height: int

    @classmethod
    def around(cls, values: Floats, height: int) -> "_AsciiScale":
        low, high = np.clip([values.min(), values.max()], -_HUGE, _HUGE).tolist()
        if low > 0 and high > _LOG_FROM * low:
            return cls(float(np.log(low)), float(np.log(high)), log=True, height=height)
        lacking = max((_MIN_SPAN * max(-low, high) or 1) - (high - low), 0)
        bottom = max(low - lacking / 2, 0) if low >= 0 else low - lacking / 2
        return cls(bottom, high + lacking / 2, log=False, height=height)

    @classmethod
    def signed(cls, values: Floats, height: int) -> "_AsciiScale":
        reach = min(float(np.abs(values).max()), _HUGE) or 1
        return cls(-reach, reach, log=False, height=height)

    def rows(self, values: Floats) -> Ints:
        placed = np.log(values) if self.log else values
        shares = (placed.clip(self.low, self.high) - self.low) / (self.high - self.low or 1)
        return np.asarray(np.rint(shares * (self.height - 1)), np.int64)

    def value(self, row: int) -> float:
        placed = self.low + (self.high - self.low) * row / (self.height - 1)
        return float(np.exp(placed)) if self.log else placed


def chart(
    title: str,
    series: Series,
    baseline: Series,
    marks: Mapping[int, str],
    label: Callable[[float], str],
    height: int,
    limits: Sequence[float] | None = None,
) -> list[str]:
    """`marks` go on the axis, by step. Nothing is drawn without two steps and a finite value.

    With `limits`, even none, the series is a signed error, and they are its tolerance.
    """
    if len(series) < 2 or not np.isfinite(series.y).any():
        return []
    first, last = int(series.x[0]), int(series.x[-1])
    beside = (baseline.x >= first) & (baseline.x <= last) & np.isfinite(baseline.y)
    finite = np.isfinite(series.y)

    def columns(steps: Floats | Ints) -> Ints:
        return np.asarray(np.rint((steps - first) / (last - first) * (_WIDTH - 1)), np.int64)

    values = np.append(series.y[finite], baseline.y[beside])
    shown = _shown_range(
        columns(series.x[finite]), series.y[finite], columns(baseline.x[beside]), baseline.y[beside]
    )
    scale = (
        _AsciiScale.around(shown, height)
        if limits is None
        else _AsciiScale.signed(np.append(shown, limits), height)
    )
    grid = np.full((height, _WIDTH), " ")
    grid[scale.rows(np.array(limits or (), np.float64))] = "="
    for column, rows in _by_column(columns(series.x[finite]), scale.rows(series.y[finite])):
        grid[rows[0] : rows[-1] + 1, column] = ":"
        grid[rows[len(rows) // 2], column] = "*"
    for column, rows in _by_column(columns(baseline.x[beside]), scale.rows(baseline.y[beside])):
        if grid[rows[len(rows) // 2], column] != "*":
            grid[rows[len(rows) // 2], column] = "o"
    axis = np.full(_WIDTH, "-")
    for step, mark in marks.items():
        if step >= first:  # a job dies in the step after the last that it printed
            axis[columns(np.array([min(step, last)]))] = mark
    axis[columns(series.x[~finite])] = "x"

    labels = [label(scale.value(row)) if row % 2 == 0 else "" for row in range(height)]
    margin = max(map(len, [*labels, "step"]))
    used = {*grid.flat, *axis, *("o" if beside.any() else "")}
    legend = "   ".join(f"{sign} {words}" for sign, words in _LEGEND.items() if sign in used)
    if values.min() < shown.min() or values.max() > shown.max():
        title += f" from {label(values.min())} to {label(values.max())}, cut to fit"
    lines = [
        f"{title}{' (log scale)' if scale.log else ''}   {legend}",
        *(f"{labels[row]:>{margin}} |{''.join(grid[row])}" for row in reversed(range(height))),
        f"{'':>{margin}} +{''.join(axis)}",
        f"{'step':>{margin}}  {_step_labels(first, last)}",
    ]
    return [line.rstrip() for line in lines]


def _shown_range(columns: Ints, values: Floats, other_columns: Ints, others: Floats) -> Floats:
    """Everything, unless the noise within a column would flatten the medians."""
    own = [part for _, part in _by_column(columns, values.clip(-_HUGE, _HUGE))]
    beside = [part for _, part in _by_column(other_columns, others.clip(-_HUGE, _HUGE))]
    medians = np.array([part[len(part) // 2] for part in (*own, *beside)])
    noise = np.median([np.ptp(part) for part in own])
    everything = np.append(values, others)
    return fitted_range(medians, everything) if noise > np.ptp(medians) > 0 else everything


def _by_column(columns: Ints, values: _Values) -> list[tuple[int, _Values]]:
    """Each column's values, from the lowest."""
    taken, starts = np.unique(columns, return_index=True)
    return list(zip(taken.tolist(), map(np.sort, np.split(values, starts[1:])), strict=False))


def _step_labels(first: int, last: int) -> str:
    middle = f"{(first + last) // 2:,}" if last - first >= _WIDTH else ""
    side = (_WIDTH - len(middle)) // 2
    return f"{first:<{side},}{middle}{last:>{_WIDTH - side - len(middle)},}"


def curves(run: Run) -> Iterator[Block]:
    alarms = (finding for finding in run.findings if finding.at_least("warning"))
    marks = dict.fromkeys(run.restarts, "R") | {f.step: "!" for f in alarms if f.step is not None}
    marks = {step: mark for step, mark in marks.items() if step <= (run.step or 0) + 1}
    drawings = []
    judged = run.comparison.tolerances if run.comparison else {}
    leading = leading_metrics(run.table.columns)
    leading.pop("step_time_s", None)
    for metric in dict.fromkeys((*leading.values(), "grad_norm", "step_time_s", *judged)):
        title, height = label_among(metric, run.table.columns), _HEIGHTS.get(metric, _USUAL_HEIGHT)
        whole = run.table.series(metric)
        reached = whole.x <= (run.step or 0)  # later steps are those of an earlier attempt
        series = Series(whole.x[reached], whole.y[reached])
        if metric == "step_time_s" and _starts_slowly(series):
            title += f" after the first ({metric_value(metric, series.y[0])})"
            series = Series(series.x[1:], series.y[1:])
        baseline = run.comparison.table.series(metric) if run.comparison else Series()
        label = partial(metric_value, metric)
        drawings.append(chart(title, series, baseline, marks, label, height))
        drawings.append(_error_chart(run, metric, marks))
        if metric == "loss" and (later := _flattened_second_half(series)):
            drawings.append(chart("loss, second half", later, baseline, marks, label, 7))
    if any(drawings):
        yield Heading(3, "Curves")
        yield from map(Drawing, filter(None, drawings))


def _error_chart(run: Run, metric: str, marks: Mapping[int, str]) -> list[str]:
    """Of the loss, and of any other metric that is judged."""
    comparison = run.comparison
    if not comparison or (metric != "loss" and metric not in comparison.tolerances):
        return []
    title = f"{label_among(metric, run.table.columns)} error"
    errors, limits = comparison.errors.get(metric, Series()), comparison.limits(metric)
    return chart(title, errors, Series(), marks, BASELINE_ERROR.text, _ERROR_HEIGHT, limits)


def _flattened_second_half(series: Series) -> Series | None:
    """The second half of a long curve, if the first makes it look flat."""
    middle = len(series) // 2
    early, late = (part[np.isfinite(part)] / 2 for part in np.split(series.y, [middle]))
    if min(len(early), len(late)) < 100 or np.ptp(late) > np.ptp(early) / 10:
        return None
    return Series(series.x[middle:], series.y[middle:])


def _starts_slowly(times: Series) -> bool:
    """The first step compiles and allocates, and would flatten all the others."""
    return len(times) > 2 and bool(times.y[0] > 1.5 * np.median(times.y[1:20]))

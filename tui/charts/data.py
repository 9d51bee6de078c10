"""What the large chart shows of a run, and the steps that its cursor can rest on."""

import math
from datetime import datetime, timedelta
from functools import cached_property

import numpy as np

from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Ints, Series
from runwatch.tui.charts.axis import StepAxis, StepWindow, TimeAxis
from runwatch.tui.charts.curves import fingerprint
from runwatch.tui.charts.error_panel import ErrorPanel
from runwatch.tui.charts.markers import run_markers
from runwatch.tui.charts.panel import Panel
from runwatch.tui.charts.phases import TIMINGS


class ChartData:
    def __init__(self, run: Run, metrics: list[str]) -> None:
        steps = run.table.steps
        # What lies beyond the current step belongs to an earlier attempt.
        end = len(steps) if run.step is None else int(steps.searchsorted(run.step, "right"))
        self.table = run.table.rows(slice(end))
        self.panels = [Panel.of(run, metric) for metric in metrics]
        if run.comparison and run.comparison.errors.get(metrics[0]):
            self.panels.insert(1, ErrorPanel(run.comparison, metrics[0], self.panels[0].name))
        self.marks = run_markers(run)
        timings = (
            Series(self.table.steps, self.table.times),
            *map(self.table.series, TIMINGS.values()),
        )
        panels = [panel.fingerprint for panel in self.panels]
        self.fingerprint = self.marks, panels, [*map(fingerprint, timings)]

    @cached_property
    def whole(self) -> StepWindow:
        first, last = self.table.steps[[0, -1]].tolist()
        # A run often dies in the step after the last that it printed.
        last += any(mark.step == last + 1 for mark in self.marks)
        return StepWindow(first - (first == last), last)

    @cached_property
    def clock(self) -> TimeAxis | None:
        return TimeAxis.of(self.table)

    def axis(self, by_time: bool) -> StepAxis:
        return (by_time and self.clock) or StepAxis()

    def nearest(self, step: float) -> int:
        """The step with a record that is nearest to this one."""
        steps = self._recorded
        index = int(steps.searchsorted(round(step)))
        return int(min(steps[max(index - 1, 0) : index + 1], key=lambda s: abs(s - step)))

    def next_step(self, step: float, direction: int) -> int:
        """The next step with a record in that direction, or the last that there is."""
        steps = self._recorded
        if direction > 0:
            return int(
                steps[min(int(steps.searchsorted(math.floor(step), "right")), len(steps) - 1)]
            )
        return int(steps[max(int(steps.searchsorted(math.ceil(step))) - 1, 0)])

    def marked_steps(self) -> Ints:
        """Of several NaN values in a row, only the first counts."""
        found = [np.array([m.step for m in self.marks if m.step in self.whole], np.int64)]
        for panel in self.panels:
            non_finite = ~np.isfinite(panel.series.y)
            non_finite[1:] &= ~non_finite[:-1]
            found.append(panel.series.x[non_finite].astype(np.int64))
        return np.unique(np.concatenate(found))

    def stamp(self, step: int) -> str | None:
        row = int(self.table.steps.searchsorted(step))
        if row == len(self.table) or self.table.steps[row] != step:
            return None
        try:
            return f"{datetime(1970, 1, 1) + timedelta(seconds=self.table.times[row]):%F %T}"
        except (ValueError, OverflowError):  # no stamp, or none that a calendar holds
            return None

    @property
    def _recorded(self) -> Floats | Ints:
        return self.panels[0].series.x if self.panels[0].series else self.table.steps

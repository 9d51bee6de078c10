"""One metric of several runs on one chart. A letter ends each curve, so colour is not needed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from textual.content import Content
from textual.widget import Widget

from runwatch.model.steps import Floats, Series
from runwatch.tui.charts import curves
from runwatch.tui.charts.axis import StepAxis, StepWindow
from runwatch.tui.charts.canvas import Curve
from runwatch.tui.charts.panel_stack import ChartOptions, PanelStack
from runwatch.tui.widgets.panes import StripList
from runwatch.tui.widgets.styles import muted

# Neither red nor yellow, which mean trouble.
_ON_DARK = ("#7aa7d9", "#86c98a", "#c792ea", "#5fd1d1", "#e89ac7", "#b5a583", "#8c8cf2", "#9aa0aa")
_ON_LIGHT = ("#1f5fa8", "#2b7339", "#7b3fb3", "#0b7285", "#a8327d", "#6f6030", "#4646c8", "#5a606a")
_SELECTED = "bold $foreground"
_MIN_SHARE = 0.01
_SMOOTH_FROM = 100  # records
_WINDOWS = 40  # across a curve


def curve_style(index: int, *, dark: bool, selected: bool) -> str:
    colours = _ON_DARK if dark else _ON_LIGHT
    return _SELECTED if selected else colours[index % len(colours)]


@dataclass(frozen=True)
class RunCurve:
    letter: str
    style: str
    series: Series


class _Overlay:
    """Stands where the charts view has a metric's panel."""

    signed = False

    def __init__(self, metric: str, runs: Sequence[RunCurve], heading: Content) -> None:
        self.metric = self.name = metric
        self.non_finite_steps = np.empty(0, np.int64)
        self._runs, self._heading = runs, heading

    def layers(self, edges: Floats, window: int, log: bool) -> list[Curve]:
        lines, letters = [], []
        for run in self._runs:
            series = curves.finite(run.series)
            if log:
                series = Series(series.x[series.y > 0], series.y[series.y > 0])
            if window > 1 and len(series) >= _SMOOTH_FROM:
                series = curves.smoothed(series, len(series) // _WINDOWS, edges[0], edges[-1])
            lines.append(Curve(curves.thinned(series, edges), run.style))
            if series and series.x[-1] < edges[0]:
                continue
            letters.append(
                Curve(Series(series.x[-1:], series.y[-1:]), f"bold {run.style}", run.letter)
            )
        return lines + letters

    def reading(self, step: int, window: int, log: bool) -> Content:
        return self._heading


class RunCurves(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(classes="box")
        self._metric, self._heading = "loss", Content()
        self._runs: Sequence[RunCurve] = ()
        self._options = ChartOptions()
        self._share = 1.0  # of the steps, counted from the last
        self._shown: object = None

    def show(
        self, metric: str, heading: Content, runs: Sequence[RunCurve], options: ChartOptions
    ) -> None:
        """The last of the runs is drawn on top."""
        prints = [(run.letter, run.style, curves.fingerprint(run.series)) for run in runs]
        shown = metric, heading.plain, options, prints
        if shown != self._shown:
            self._shown, self._metric, self._heading, self._options = (
                shown,
                metric,
                heading,
                options,
            )
            self._runs = [run for run in runs if run.series]
            self.refresh()

    def zoom(self, factor: float) -> None:
        self._share = min(max(self._share * factor, _MIN_SHARE), 1)
        self.refresh()

    def render(self) -> Content | StripList:
        if not self._runs or not self.size:
            return muted("No step has been logged yet.")
        first = min(float(run.series.x[0]) for run in self._runs)
        last = max(float(run.series.x[-1]) for run in self._runs)
        span = StepWindow(first - (first == last), last).zoomed(self._share, around=last)
        overlay = _Overlay(self._metric, self._runs, self._heading)
        if not any(curves.finite(run.series) for run in self._runs):
            return muted("Every value is NaN or infinite.")
        stack = PanelStack([overlay], (), StepAxis(), span, self._options, self.size)
        return StripList(stack.rows(int(last), cursor=False))

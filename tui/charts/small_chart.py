"""A small line chart, for a corner of a view."""

from collections.abc import Callable

import numpy as np
from textual.content import Content
from textual.widget import Widget

from runwatch.model.steps import Series
from runwatch.tui.charts.braille import DOTS_PER_COLUMN
from runwatch.tui.charts.canvas import AXIS_WIDTH, Canvas, Curve, fitted_scale, y_labels
from runwatch.tui.charts.curves import fingerprint, finite, records_in, sampled, smoothed, thinned
from runwatch.tui.charts.scale import Scale
from runwatch.tui.metrics import styled_value
from runwatch.tui.widgets.panes import StripList
from runwatch.tui.widgets.styles import TRACE, join_with_dots, muted, severity_text

_MIN_SPAN = 0.15
_TITLE_FRAME = 6
_WARM_AFTER = 20
_SMOOTH_FROM = 200  # records
_WINDOWS = 25  # across the chart


def step_label(step: float) -> str:
    return f"step {int(step):,}"


class Chart(Widget):
    def __init__(self, metric: str, smooths: bool = False) -> None:
        """`smooths` dims a long curve and draws its mean on top, for noise hides a trend."""
        super().__init__(id=metric, classes="box")
        self.metric = metric
        self._smooths = smooths
        self.auto_links = False
        self._series = self._under = self._mean = Series()
        self._titles = Content(), Content()
        self._ends = "", ""
        self._limits: tuple[float, ...] = ()
        self._shown: object = None

    def show(
        self,
        title: str,
        series: Series,
        *,
        x_label: Callable[[float], str] = step_label,
        limits: tuple[float, float] | None = None,
        under: Series | None = None,
    ) -> None:
        """`under` is a dim second curve, such as the peers' median or a baseline."""
        series, under = self._without_warm_up(series), self._without_warm_up(under or Series())
        drawn = finite(series)
        ends = (x_label(float(drawn.x[0])), x_label(float(drawn.x[-1]))) if drawn else ("", "")
        shown = title, ends, limits, fingerprint(series), fingerprint(under)
        if shown == self._shown:
            return
        self._shown, self._ends, self._limits = shown, ends, limits or ()
        self._series, self._under = drawn, finite(under)
        self._mean = Series()
        if self._smooths and len(drawn) >= _SMOOTH_FROM:
            self._mean = smoothed(drawn, len(drawn) // _WINDOWS, drawn.x[0], drawn.x[-1])
            if self._under:  # over as many steps, so that both lag alike
                records = records_in(self._under, int(drawn.x[-1] - drawn.x[0]) // _WINDOWS)
                self._under = smoothed(self._under, records, drawn.x[0], drawn.x[-1])
        latest = styled_value(self.metric, float(series.y[-1])) if series else None
        self._titles = Content(title), join_with_dots(title, latest)
        self._choose_title()
        left_out = len(series) - len(drawn)
        self.border_subtitle = severity_text(
            "warning", f"{left_out:,} NaN or inf" if left_out else ""
        )
        self.refresh()

    def on_resize(self) -> None:
        self._choose_title()

    def render(self) -> Content | StripList:
        if not self._series:
            return muted("nothing to draw")
        height = self.size.height - 1
        if height < 1 or self.size.width < 1:
            return Content()
        first, last = float(self._series.x[0]), float(self._series.x[-1])
        edges = np.linspace(first - (first == last), last, self.size.width * DOTS_PER_COLUMN + 1)
        curves = [
            Curve(thinned(self._under, edges), TRACE),
            Curve(
                thinned(self._series, edges),
                TRACE if self._mean else "$accent",
                raw=bool(self._mean),
                sample=sampled(self._series, edges) if self._mean else Series(),
            ),
            Curve(thinned(self._mean, edges), "$accent"),
        ]
        limits = Curve(finite(Series(np.zeros(len(self._limits)), np.array(self._limits))), "")
        scale = fitted_scale([*curves, limits], _MIN_SPAN) or Scale(0, 1)
        labels = y_labels(scale, self.metric, height)
        margin = max(map(len, labels)) + AXIS_WIDTH
        width = self.size.width - margin
        if width < 2:
            return Content()
        canvas = Canvas(np.linspace(edges[0], last, width * DOTS_PER_COLUMN + 1), height, scale)
        for curve in curves:
            canvas.draw(curve)
        if self._mean:
            canvas.mark_off_scale(curves[1].series, self.metric)
        return StripList(
            [*canvas.rows(labels, margin), muted(" " * margin + self._x_labels(width))]
        )

    def _without_warm_up(self, series: Series) -> Series:
        """The first step compiles and warms up; its time would flatten all the others."""
        if self.metric == "step_time_s" and len(series) > _WARM_AFTER:
            return Series(series.x[1:], series.y[1:])
        return series

    def _choose_title(self) -> None:
        """A figure is shown whole or not at all."""
        bare, with_figure = self._titles
        fits = with_figure.cell_length + _TITLE_FRAME <= self.outer_size.width
        self.border_title = with_figure if fits else bare

    def _x_labels(self, width: int) -> str:
        first, last = self._ends
        if first == last or len(first) + len(last) >= width:
            return last.rjust(width)
        return first + last.rjust(width - len(first))

"""A line chart, and the only place that calls plotext."""

from collections.abc import Callable

import numpy as np
from textual.content import Content
from textual.widget import Widget

from runwatch.model.steps import Series
from runwatch.model.units import metric_value
from runwatch.reports.sparkline import thin
from runwatch.tui.look import FAINT, dotted, lines, muted, toned
from runwatch.tui.metrics import figure

_DOTS_PER_CELL = 2
_LEAST_SPAN = 0.15  # of the level; on a tighter scale, jitter looks like a storm
_TITLE_FRAME = 6
_WARM_AFTER = 20


def step_label(step: float) -> str:
    return f"step {int(step):,}"


class Chart(Widget):
    def __init__(self, metric: str) -> None:
        super().__init__(id=metric, classes="box")
        self.metric = metric
        self._series = Series()
        self._titles = Content(), Content()
        self._x_label: Callable[[float], str] = step_label
        self._limits: tuple[float, float] | None = None

    def show(
        self,
        title: str,
        series: Series,
        *,
        x_label: Callable[[float], str] = step_label,
        limits: tuple[float, float] | None = None,
    ) -> None:
        if self.metric == "step_time_s" and len(series) > _WARM_AFTER:
            # The first step compiles and warms up; its time would flatten all the others.
            series = Series(series.x[1:], series.y[1:])
        finite = np.isfinite(series.y) & np.isfinite(series.x)
        # One NaN makes plotext abort the interpreter.
        self._series = series if finite.all() else Series(series.x[finite], series.y[finite])
        self._x_label, self._limits = x_label, limits
        latest = figure(self.metric, float(series.y[-1])) if len(series) else None
        self._titles = Content(title), dotted(title, latest)
        self._choose_title()
        left_out = len(series) - len(self._series)
        self.border_subtitle = toned("warning", f"{left_out:,} NaN or inf" if left_out else "")
        self.refresh()

    def on_resize(self) -> None:
        self._choose_title()

    def render(self) -> Content:
        if not len(self._series):
            return muted("nothing to draw")
        low, high = self._range()
        height = self.size.height - 1
        labels = self._y_labels(low, high, height)
        margin = max(map(len, labels), default=0) + 2
        width = self.size.width - margin
        if width < 2 or height < 1:
            return Content()
        rows = _plot(thin(self._series, width * _DOTS_PER_CELL), low, high, width, height)
        body = (
            Content.assemble(
                muted(text.rjust(margin - 2)), (" ┤" if text else " │", FAINT), (row, "$accent")
            )
            for text, row in zip(labels, rows, strict=False)
        )
        return lines([*body, muted(" " * margin + self._x_labels(width))])

    def _choose_title(self) -> None:
        """A figure is shown whole or not at all."""
        bare, with_figure = self._titles
        fits = with_figure.cell_length + _TITLE_FRAME <= self.outer_size.width
        self.border_title = with_figure if fits else bare

    def _range(self) -> tuple[float, float]:
        low, high = float(self._series.y.min()), float(self._series.y.max())
        if self._limits:
            low, high = min(low, self._limits[0]), max(high, self._limits[1])
        least = _LEAST_SPAN * max(abs(low), abs(high)) or 1
        room = max(least - (high - low), 0) / 2
        return low - room, high + room

    def _y_labels(self, low: float, high: float, height: int) -> list[str]:
        labels = [""] * max(height, 0)
        last = height - 1
        if last > 0:
            for row in {0, last // 2 if last > 3 else 0, last}:
                share = row / last
                labels[row] = metric_value(self.metric, high * (1 - share) + low * share)
        return labels

    def _x_labels(self, width: int) -> str:
        first, last = (self._x_label(float(x)) for x in self._series.x[[0, -1]])
        if first == last or len(first) + len(last) >= width:
            return last.rjust(width)
        return first + last.rjust(width - len(first))


def _plot(series: Series, low: float, high: float, width: int, height: int) -> list[str]:
    import plotext  # a tenth of a second that the first screen need not wait for

    # Shares of the range are safe to pass on, however vast or close together the values are.
    with np.errstate(all="ignore"):
        y = np.nan_to_num((series.y / 2 - low / 2) / (high / 2 - low / 2)).clip(0, 1)
    x = (series.x - series.x[-1]) / (np.ptp(series.x) or 1)
    plotext.terminal.limit(False, False)
    canvas = plotext.figure
    canvas.clear()
    canvas.plot_size(width, height)
    canvas.axes(False)
    canvas.ruler("x").ticks([], []).lim(-1, 0)
    canvas.ruler("y").ticks([], []).lim(0, 1)
    canvas.draw(canvas.signal(x.tolist(), y.tolist(), marker="braille").lines().density("full"))
    drawn: str = canvas.build().string(colorless=True)
    return drawn.splitlines()

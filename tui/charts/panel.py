"""One metric of the charts view: its curves, and the line that reads them."""

from functools import cached_property

import numpy as np
from textual.content import Content

from runwatch.model.smoothing import mean_up_to
from runwatch.model.snapshot import Run
from runwatch.model.steps import Floats, Ints, Series
from runwatch.model.units import counted
from runwatch.tui.charts import curves
from runwatch.tui.charts.axis import StepWindow
from runwatch.tui.charts.canvas import Curve
from runwatch.tui.metrics import history, label, styled_value
from runwatch.tui.widgets.styles import MUTED, UNKNOWN, muted, severity_text

_SMOOTH, _BASELINE, _EVALUATION = "$accent", "$foreground 75%", "bold $foreground"
_RAW = "$foreground 38%"
_POINT = "●"


class Panel:
    signed = False

    def __init__(
        self,
        metric: str,
        name: str,
        series: Series,
        evaluation: Series | None = None,
        baseline: Series | None = None,
    ) -> None:
        self.metric, self.name, self.series = metric, name, series
        self._evaluation, self._baseline = evaluation or Series(), baseline or Series()
        parts = self.series, self._evaluation, self._baseline
        self.fingerprint: tuple[object, ...] = self.name, *map(curves.fingerprint, parts)

    @staticmethod
    def of(run: Run, metric: str) -> "Panel":
        evaluation = history(run, "eval_loss") if metric == "loss" else None
        baseline = run.comparison.table.series(metric) if run.comparison else None
        return Panel(metric, label(metric, run), history(run, metric), evaluation, baseline)

    @cached_property
    def non_finite_steps(self) -> Ints:
        """The steps whose value is NaN or infinite."""
        return self.series.x[~np.isfinite(self.series.y)].astype(np.int64)

    @cached_property
    def _finite(self) -> Series:
        return curves.finite(self.series)

    @cached_property
    def _finite_baseline(self) -> Series:
        return curves.finite(self._baseline)

    @cached_property
    def _positive(self) -> Series:
        return _above_zero(self._finite)

    def layers(self, edges: Floats, window: int, log: bool) -> list[Curve]:
        """From the back to the front."""

        def thin(series: Series) -> Series:
            return curves.thinned(_above_zero(series) if log else series, edges)

        def smooth(series: Series) -> Series:
            if not (self._smooths(window) and _has_windows(series, window)):
                return series
            return curves.smoothed(series, curves.records_in(series, window), *edges[[0, -1]])

        values = self._positive if log else self._finite
        raw = curves.thinned(values, edges)
        evaluation = curves.finite(self._evaluation)
        seen = slice(*curves.index_range(evaluation, *edges[[0, -1]]))
        baseline = Curve(thin(smooth(self._finite_baseline)), _BASELINE)
        points = Curve(thin(Series(evaluation.x[seen], evaluation.y[seen])), _EVALUATION, _POINT)
        if not self._smooths(window):
            return [baseline, Curve(raw, _SMOOTH, _POINT if len(raw) == 1 else None), points]
        level = Curve(thin(smooth(self._finite)), _SMOOTH)
        behind = Curve(raw, _RAW, raw=True, sample=curves.sampled(values, edges))
        return [behind, baseline, level, points]

    def reading(self, step: int, window: int, log: bool) -> Content:
        """The values at a step; it is the legend too."""
        parts = [Content.assemble((self.name, "bold"), " ", self._at(self.series, step))]
        if self._smooths(window):
            mean = self._mean(self._finite, step, window)
            parts.append(_legend_entry("━", _SMOOTH, f"smoothed ({window:,})", mean))
        if self._baseline:
            parts.append(_legend_entry("─", _BASELINE, "baseline", self._at(self._baseline, step)))
        if self._evaluation:
            index = max(int(self._evaluation.x.searchsorted(step, "right")) - 1, 0)
            value = styled_value("loss", float(self._evaluation.y[index]))
            when = muted(f" at {int(self._evaluation.x[index]):,}")
            parts.append(_legend_entry(_POINT, _EVALUATION, "eval", value + when))
        if log and (hidden := len(self._finite) - len(self._positive)):
            parts.insert(1, severity_text("warning", f"{counted(hidden, 'value')} <= 0 left out"))
        return Content("  ").join(parts)

    def most_extreme_step(self, span: StepWindow) -> int | None:
        """The step in the stretch that is furthest from the rest, so that a spike can be read."""
        seen = slice(*curves.index_range(self.series, span.first, span.last))
        x, y = self.series.x[seen], self.series.y[seen]
        if not len(y):
            return None
        if (non_finite := ~np.isfinite(y)).any():
            return int(x[non_finite.argmax()])
        return int(x[np.abs(y / 2 - (y / 2 / len(y)).sum()).argmax()])

    def _smooths(self, window: int) -> bool:
        return _has_windows(self._finite, window)

    def _at(self, series: Series, step: int) -> Content:
        start, stop = curves.index_range(series, step, step)
        return styled_value(self.metric, float(series.y[start]) if start < stop else None)

    def _mean(self, series: Series, step: int, window: int) -> Content:
        start, stop = curves.index_range(series, step, step)
        if start == stop:
            return UNKNOWN
        records = curves.records_in(series, window)
        return styled_value(self.metric, mean_up_to(series.y, start, records))


def _has_windows(series: Series, window: int) -> bool:
    return 1 < curves.records_in(series, window) < len(series)


def _legend_entry(glyph: str, style: str, name: str, value: Content) -> Content:
    return Content.assemble((glyph, style), (f" {name}: ", MUTED), value)


def _above_zero(series: Series) -> Series:
    kept = series.y > 0
    return series if kept.all() else Series(series.x[kept], series.y[kept])

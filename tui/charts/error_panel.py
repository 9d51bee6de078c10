"""A metric's signed error against the baseline, inside its tolerance band."""

import numpy as np
from textual.content import Content

from runwatch.model.comparison import Comparison
from runwatch.model.metrics import BASELINE_ERROR
from runwatch.model.steps import Floats, Series
from runwatch.tui.charts.canvas import Curve
from runwatch.tui.charts.panel import Panel
from runwatch.tui.widgets.styles import FAINT, MUTED

_LIMIT, _LIMIT_STYLE = "╌", "$warning"


class ErrorPanel(Panel):
    signed = True

    def __init__(self, comparison: Comparison, metric: str, name: str) -> None:
        super().__init__(BASELINE_ERROR.name, f"{name} error", comparison.errors[metric])
        self._limits = comparison.limits(metric)
        self.fingerprint += self._limits

    def layers(self, edges: Floats, window: int, log: bool) -> list[Curve]:
        own = super().layers(edges, window, log)
        limits = [_rule(edges, limit, _LIMIT_STYLE, _LIMIT) for limit in self._limits]
        return [
            _rule(edges, 0, FAINT, "·"),
            *(c for c in own if c.raw),
            *limits,
            *(c for c in own if not c.raw),
        ]

    def reading(self, step: int, window: int, log: bool) -> Content:
        values = super().reading(step, window, log=False)
        if not self._limits:
            return values
        band = f" tolerance: {'±' if len(self._limits) > 1 else ''}{self._limits[-1]:g}%"
        return Content.assemble(values, "  ", (_LIMIT, _LIMIT_STYLE), (band, MUTED))


def _rule(edges: Floats, value: float, style: str, glyph: str) -> Curve:
    return Curve(Series(edges, np.full(len(edges), float(value))), style, glyph)

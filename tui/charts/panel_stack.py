"""Panels stacked on one axis. Drawn once; only the cursor is put on anew."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from textual.content import Content
from textual.geometry import Size

from runwatch.model.steps import Floats, Ints
from runwatch.tui.charts.axis import StepAxis, StepWindow
from runwatch.tui.charts.braille import DOTS_PER_COLUMN, cells
from runwatch.tui.charts.canvas import (
    AXIS_WIDTH,
    Canvas,
    Curve,
    fitted_scale,
    x_fractions,
    y_labels,
)
from runwatch.tui.charts.markers import ChartMarker, markers_by_column
from runwatch.tui.charts.scale import Scale
from runwatch.tui.widgets.styles import FAINT, MUTED, muted, severity_text

_MIN_SPAN = 0.01
_USUAL_LABEL = 5  # cells; a margin that seldom changes keeps the curves in place
_CELLS_PER_TICK = 12
_MAX_RULES = 12  # more upright lines than this hide the curves
_RULES = {"critical": "$error 50%", "warning": "$warning 50%"}
_AXIS_ROWS = 2


@dataclass(frozen=True, slots=True)
class ChartOptions:
    window: int = 100  # steps
    log: bool = False
    by_time: bool = False
    zoom: StepWindow | None = None  # None shows every step, also those to come
    raw: bool = True  # the values behind a smoothed curve


class Drawable(Protocol):
    """What a stack needs of a panel."""

    metric: str
    name: str
    signed: bool  # it keeps a linear scale

    @property
    def non_finite_steps(self) -> Ints: ...

    def layers(self, edges: Floats, window: int, log: bool) -> list[Curve]: ...

    def reading(self, step: int, window: int, log: bool) -> Content: ...


class PanelStack:
    def __init__(
        self,
        panels: Sequence[Drawable],
        marks: tuple[ChartMarker, ...],
        axis: StepAxis,
        span: StepWindow,
        settings: ChartOptions,
        size: Size,
    ) -> None:
        self._panels = panels[: max((size.height - _AXIS_ROWS) // 3, 1)]
        self._settings = settings
        edges = axis.edges(span, size.width * DOTS_PER_COLUMN)
        layers, scales = [], []
        for panel in self._panels:
            log = settings.log and not panel.signed
            layers.append(panel.layers(edges, settings.window, log))
            scales.append(fitted_scale(layers[-1], _MIN_SPAN, log))
        heights = _heights(size.height - _AXIS_ROWS - len(layers), len(layers))
        self._labels = [
            y_labels(scale, panel.metric, height) if scale else [""] * height
            for scale, panel, height in zip(scales, self._panels, heights, strict=True)
        ]
        self.margin = (
            max(_USUAL_LABEL, *(len(t) for texts in self._labels for t in texts)) + AXIS_WIDTH
        )
        self.width = max(size.width - self.margin, 1)
        self._edges = axis.edges(span, self.width * DOTS_PER_COLUMN)
        self.marks = markers_by_column(
            marks,
            {panel.name: panel.non_finite_steps for panel in panels if not panel.signed},
            self._edges,
        )
        self._canvases = [*map(self._canvas, self._panels, layers, scales, heights)]
        self._axis = self._axis_rows(axis.ticks(span, max(self.width // _CELLS_PER_TICK, 3)))

    def column(self, step: float) -> int:
        return int(cells(x_fractions(np.array([step]), self._edges), self.width)[0])

    def steps_in(self, column: int) -> StepWindow:
        column = min(max(column, 0), self.width - 1)
        first, last = self._edges[
            [column * DOTS_PER_COLUMN, (column + 1) * DOTS_PER_COLUMN]
        ].tolist()
        return StepWindow(
            first, last if column == self.width - 1 else float(np.nextafter(last, first))
        )

    def rows(self, step: int, cursor: bool) -> list[Content]:
        """With the values at a step, and the cursor on it if asked."""
        rows = []
        for panel, canvas, labels in zip(self._panels, self._canvases, self._labels, strict=True):
            if cursor:
                canvas = deepcopy(canvas)
                canvas.rule(self.column(step), "│", MUTED, over="┊")
            rows.append(panel.reading(step, self._settings.window, self._settings.log))
            rows += canvas.rows(labels, self.margin)
        line, ticks = self._axis
        at = self.margin + self.column(step)
        return [*rows, line.stylize("reverse $accent", at, at + 1) if cursor else line, ticks]

    def _canvas(
        self, panel: Drawable, curves: list[Curve], scale: Scale | None, height: int
    ) -> Canvas:
        canvas = Canvas(self._edges, height, scale or Scale(0, 1))
        for curve in curves:
            if self._settings.raw or not curve.raw:
                canvas.draw(curve)
        for curve in curves:
            if curve.raw:
                canvas.mark_off_scale(curve.series, panel.metric)
        if len(self.marks) <= _MAX_RULES:
            for column, (mark, *_) in self.marks.items():
                canvas.rule(column, "┊", _RULES.get(mark.severity or "", FAINT))
        return canvas

    def _axis_rows(self, ticks: dict[float, str]) -> list[Content]:
        line: list[Content | tuple[str, str]] = [("─", FAINT)] * self.width
        labels = ""
        for step, text in ticks.items():
            column = self.column(step)
            start = min(self.margin + column - len(text) // 2, self.margin + self.width - len(text))
            if start > len(labels):
                labels = labels.ljust(start) + text
                line[column] = "┬", FAINT
        for column, (mark, *_) in self.marks.items():
            line[column] = severity_text(mark.severity, mark.glyph).stylize("bold")
        corner = "└".rjust(self.margin), FAINT
        return [Content.assemble(corner, *line).simplify(), muted(labels)]


def _heights(rows: int, panels: int) -> list[int]:
    """The first panel gets twice the room of each other."""
    other = max(rows // (panels + 1), 1)
    return [max(rows - other * (panels - 1), 1), *[other] * (panels - 1)]

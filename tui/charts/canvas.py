"""Curves on a grid of cells, with a labelled scale beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from textual.content import Content, Span

from runwatch.model.metrics import metric_value
from runwatch.model.smoothing import fitted_range
from runwatch.model.steps import Floats, Ints, Series
from runwatch.tui.charts import braille
from runwatch.tui.charts.scale import Scale
from runwatch.tui.widgets.styles import FAINT, MUTED

AXIS_WIDTH = 2  # cells between a label and the curves
_ROWS_PER_LABEL = 3
_BLANK = ord(" ")
_OFF_SCALE = "$foreground"
_MAX_OFF_SCALE = 0.5  # of a raw curve's points
_NEARLY_AS_FAR = 0.5
_MAX_ARROW_SHARE = 0.05  # of the columns


@dataclass(frozen=True, slots=True)
class Curve:
    series: Series  # finite, and thinned to the width
    style: str
    glyph: str | None = None  # for single points instead of a line
    raw: bool = False  # it lies behind its smoothed curve, and may leave the scale
    sample: Series = field(default_factory=Series)  # of a raw curve's values


def fitted_scale(curves: Sequence[Curve], min_span: float, log: bool = False) -> Scale | None:
    level = np.concatenate([[], *(curve.series.y for curve in curves if not curve.raw)])
    raw = np.concatenate([[], *(curve.series.y for curve in curves if curve.raw)])
    if not len(level) and not len(raw):
        return None
    return Scale.around(fitted_range(level if len(level) else raw, raw), min_span, log)


def y_labels(scale: Scale, metric: str, height: int) -> list[str]:
    """One for each row, from the top; most are empty."""
    ticks = scale.ticks(metric, max(height // _ROWS_PER_LABEL, 2))
    rows = braille.cells(scale.shares(np.array([*ticks], np.float64)), height)
    by_row = dict(zip(rows.tolist(), ticks.values(), strict=True))
    return [by_row.get(row, "") for row in reversed(range(height))]


def x_fractions(x: Floats | Ints, edges: Floats) -> Floats:
    """Shares of the width. `edges` holds the x at which each column of dots begins, and the end."""
    return np.interp(x, edges, np.linspace(0, 1, len(edges)))


class Canvas:
    def __init__(self, edges: Floats, height: int, scale: Scale) -> None:
        self._edges, self._scale = edges, scale
        self._glyphs = np.full((height, len(edges) // braille.DOTS_PER_COLUMN), _BLANK, np.uint32)
        self._style_ids = np.zeros(self._glyphs.shape, np.int64)  # places in `_styles`
        self._styles = [""]

    def draw(self, curve: Curve) -> None:
        """A cell has one colour, so a later curve takes the cells that it shares."""
        height, width = self._glyphs.shape
        x, y = x_fractions(curve.series.x, self._edges), self._scale.shares(curve.series.y)
        glyph = curve.glyph
        if curve.sample and ((y < 0) | (y > 1)).mean() > _MAX_OFF_SCALE:  # a line would fill it all
            x, y = x_fractions(curve.sample.x, self._edges), self._scale.shares(curve.sample.y)
            inside = (y >= 0) & (y <= 1)
            x, y, glyph = x[inside], y[inside], "·"
        if glyph:
            places = height - 1 - braille.cells(y, height), braille.cells(x, width)
            self._glyphs[places], self._style_ids[places] = (
                ord(glyph),
                self._style_id(curve.style),
            )
        else:
            bits = braille.line(x, y, width, height)
            lit = bits > 0
            self._glyphs[lit], self._style_ids[lit] = (
                braille.BRAILLE + bits[lit],
                self._style_id(curve.style),
            )

    def mark_off_scale(self, series: Series, metric: str) -> None:
        """Arrows where the values lie furthest beyond the scale, and the furthest in figures."""
        height, width = self._glyphs.shape
        with np.errstate(over="ignore"):
            shares = self._scale.shares(series.y)
        columns = braille.cells(x_fractions(series.x, self._edges), width)
        for row, arrow, beyond in ((height - 1, "▼", -shares), (0, "▲", shares - 1)):
            if beyond.max(initial=0) <= 0:
                continue
            furthest = int(np.argmax(series.y if arrow == "▲" else -series.y))
            marked = columns[beyond >= beyond[furthest] * _NEARLY_AS_FAR]
            if len(set(marked.tolist())) > width * _MAX_ARROW_SHARE:  # noise, not spikes
                marked = columns[[furthest]]
            text = f" {metric_value(metric, float(series.y[furthest]))} "
            after = int(columns[furthest]) + 1
            start = after if after + len(text) <= width else after - 1 - len(text)
            if start >= 0:
                marked = marked[(marked < start) | (marked >= start + len(text))]
                self._write(row, start, text)
            for column in marked.tolist():
                self._write(row, column, arrow)

    def _write(self, row: int, column: int, text: str) -> None:
        place = row, slice(column, column + len(text))
        self._glyphs[place], self._style_ids[place] = [*map(ord, text)], self._style_id(_OFF_SCALE)

    def rule(self, column: int, glyph: str, style: str, over: str = " ") -> None:
        """An upright line behind the curves."""
        free = np.isin(self._glyphs[:, column], (_BLANK, ord(over)))
        self._glyphs[free, column], self._style_ids[free, column] = (
            ord(glyph),
            self._style_id(style),
        )

    def rows(self, labels: Sequence[str], margin: int) -> list[Content]:
        rows = []
        for label, glyphs, style_ids in zip(labels, self._glyphs, self._style_ids, strict=True):
            text = label.rjust(margin - AXIS_WIDTH) + (" ┤" if label else " │")
            spans = [Span(0, margin - AXIS_WIDTH, MUTED), Span(margin - AXIS_WIDTH, margin, FAINT)]
            # A blank takes the colour before it: fewer spans are quicker to paint.
            styled = np.flatnonzero(style_ids)
            starts = styled[np.diff(style_ids[styled], prepend=0) != 0].tolist()
            for start, end in zip(starts, [*starts[1:], len(style_ids)], strict=False):
                spans.append(Span(margin + start, margin + end, self._styles[style_ids[start]]))
            text += glyphs.tobytes().decode("utf-32-le")
            rows.append(Content(text, spans, cell_length=len(text)))
        return rows

    def _style_id(self, style: str) -> int:
        if style not in self._styles:
            self._styles.append(style)
        return self._styles.index(style)

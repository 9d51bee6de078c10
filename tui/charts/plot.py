"""The large chart: zoom, pan and a cursor, by keys and by mouse."""

from dataclasses import replace
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget

from runwatch.model.units import duration
from runwatch.tui.charts.axis import StepWindow
from runwatch.tui.charts.data import ChartData
from runwatch.tui.charts.panel_stack import ChartOptions, PanelStack
from runwatch.tui.charts.phases import has_phases, phase_line, phase_times
from runwatch.tui.widgets.panes import StripList
from runwatch.tui.widgets.styles import join_with_dots, lines, muted

SMOOTHING_WINDOWS = (1, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000)
_MIN_WINDOWS = 20  # across the chart at first, since a mean lags by half of one
_MIN_HEIGHT_FOR_PHASES = 10  # rows from which the phases get a line


class Plot(Widget, can_focus=True):
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "screen.search", "metric", tooltip="Choose a metric from a list"),
        Binding("left", "move(-1)", "Move the cursor left", show=False),
        Binding("right", "move(1)", "Move the cursor right", show=False),
        Binding("home", "end(-1)", "Go to the first step", show=False),
        Binding("end", "end(1)", "Go to the last step", show=False),
        Binding("plus,equals_sign,up,k", "zoom(0.5)", "zoom", tooltip="Zoom in on the cursor"),
        Binding("minus,down,j", "zoom(2)", "Zoom out", show=False),
        Binding("shift+left,pageup", "pan(-0.25)", "Pan left", show=False),
        Binding("shift+right,pagedown", "pan(0.25)", "Pan right", show=False),
        Binding("0", "reset", "Show every step and follow the newest", show=False),
        Binding("v", "screen.stack", "stack", tooltip="Add gradient norm and learning rate"),
        Binding("n", "mark(1)", "mark", tooltip="Go to the next finding, restart or NaN"),
        Binding("N", "mark(-1)", "Go to the previous mark", show=False),
        Binding("w", "smooth(-1)", "smooth", key_display="w/W", tooltip="Smooth over fewer steps"),
        Binding("W", "smooth(1)", "Smooth over more steps", show=False),
        Binding("d", "raw", "raw", tooltip="Hide or show the values behind a smoothed curve"),
        Binding("L", "log_scale", "log y", tooltip="Switch between a linear and a log scale"),
        Binding("x", "by_time", "time", tooltip="Switch between steps and time on the x axis"),
    ]

    def __init__(self) -> None:
        super().__init__(classes="box")
        self._data: ChartData | None = None
        self._settings = ChartOptions()
        self._window_chosen = False
        self._cursor: int | None = None  # without one, the newest step in sight is read
        self._drawn: tuple[object, PanelStack] | None = None

    def show(self, data: ChartData | None) -> None:
        """None while there is no step."""
        before, self._data = self._data, data
        if not (before and data and before.fingerprint == data.fingerprint):
            if data and not self._window_chosen:
                self._settings = replace(self._settings, window=_first_window(data.whole))
            self._change(self._settings)

    def render(self) -> Content | StripList:
        if not self._data or not self.size:
            return muted("No step has been logged yet.")
        rows = self._panel_stack(self._data).rows(self._step(self._data), self._has_cursor)
        return StripList([*rows, *self._below(self._data)])

    def reading(self) -> str | None:
        """The values under the cursor, as plain text."""
        if not (data := self._data):
            return None
        step, settings = self._step(data), self._settings
        values = (panel.reading(step, settings.window, log=False) for panel in data.panels)
        return lines([self._cursor_line(data), *values]).plain

    def action_move(self, direction: int) -> None:
        if data := self._data:
            stack, step = self._panel_stack(data), self._step(data)
            cell = stack.steps_in(stack.column(step))
            step = data.next_step(
                max(cell.last, step) if direction > 0 else min(cell.first, step), direction
            )
            if step in self._visible_span(data):
                self._point_at(stack.column(step))
            else:
                self._go_to(data, step)

    def action_end(self, direction: int) -> None:
        if data := self._data:
            end = data.whole.last if direction > 0 else data.whole.first
            self._go_to(data, data.nearest(end))

    def action_mark(self, direction: int) -> None:
        if not (data := self._data):
            return
        steps = data.marked_steps()[::direction]
        if not len(steps):
            self.notify("No finding, restart or NaN is marked here")
            return
        ahead = steps if self._cursor is None else steps[(steps - self._cursor) * direction > 0]
        self._go_to(data, int(ahead[0] if len(ahead) else steps[0]))

    def action_zoom(self, factor: float) -> None:
        if data := self._data:
            self._set_span(data, self._visible_span(data).zoomed(factor, self._step(data)))

    def action_pan(self, share: float) -> None:
        if data := self._data:
            span = self._visible_span(data)
            self._set_span(data, span.moved(share * span.length))

    def action_reset(self) -> None:
        self._cursor = None
        self._change(replace(self._settings, zoom=None))

    def action_smooth(self, direction: int) -> None:
        index = min(
            max(SMOOTHING_WINDOWS.index(self._settings.window) + direction, 0),
            len(SMOOTHING_WINDOWS) - 1,
        )
        self._window_chosen = True
        self._change(replace(self._settings, window=SMOOTHING_WINDOWS[index]))

    def action_raw(self) -> None:
        self._change(replace(self._settings, raw=not self._settings.raw))

    def action_log_scale(self) -> None:
        self._change(replace(self._settings, log=not self._settings.log))

    def action_by_time(self) -> None:
        if self._settings.by_time or (self._data and self._data.clock):
            self._change(replace(self._settings, by_time=not self._settings.by_time))
        else:
            self.notify("This log has neither time stamps nor step times")

    def on_mouse_down(self, event: events.MouseEvent) -> None:
        if self._data and (offset := event.get_content_offset(self)) is not None:
            self._point_at(offset.x - self._panel_stack(self._data).margin)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self.on_mouse_down(event)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.on_mouse_down(event)
        self.action_zoom(0.8)

    def on_mouse_scroll_down(self) -> None:
        self.action_zoom(1.25)

    @property
    def _has_cursor(self) -> bool:
        data = self._data
        return bool(data and self._cursor is not None and self._cursor in self._visible_span(data))

    def _visible_span(self, data: ChartData) -> StepWindow:
        return (self._settings.zoom or data.whole).within(data.whole)

    def _step(self, data: ChartData) -> int:
        if self._cursor is not None and self._has_cursor:
            return self._cursor
        span = self._visible_span(data)
        step = data.next_step(int(span.last) + 1, -1)
        return step if step in span else int(span.last)

    def _point_at(self, column: int) -> None:
        if data := self._data:
            cell = self._panel_stack(data).steps_in(column)
            step = data.panels[0].most_extreme_step(cell)
            self._go_to(data, data.nearest(cell.first) if step is None else step)

    def _go_to(self, data: ChartData, step: int) -> None:
        self._cursor, span = step, self._visible_span(data)
        if step not in span:
            self._set_span(data, span.moved(step - span.first - span.length / 2))
        self.refresh()

    def _set_span(self, data: ChartData, span: StepWindow) -> None:
        span = span.within(data.whole)
        self._change(replace(self._settings, zoom=None if span == data.whole else span))

    def _change(self, settings: ChartOptions) -> None:
        self._settings = settings
        self.border_title = _title(self._data, settings) if self._data else None
        self.refresh()

    def _panel_stack(self, data: ChartData) -> PanelStack:
        size = self.size.with_height(self.size.height - 1 - self._shows_phases(data))
        key = data.fingerprint, self._settings, size
        if self._drawn is None or self._drawn[0] != key:
            axis, span = data.axis(self._settings.by_time), self._visible_span(data)
            stack = PanelStack(data.panels, data.marks, axis, span, self._settings, size)
            self._drawn = key, stack
        return self._drawn[1]

    def _shows_phases(self, data: ChartData) -> bool:
        return self.size.height >= _MIN_HEIGHT_FOR_PHASES and has_phases(data.table)

    def _below(self, data: ChartData) -> list[Content]:
        if not self._shows_phases(data):
            return [self._cursor_line(data)]
        step = self._step(data)
        span = StepWindow(step, step) if self._has_cursor else self._visible_span(data)
        scope = muted("this step  " if self._has_cursor else "mean step  ")
        shares = phase_line(phase_times(data.table, span), self.size.width - len(scope))
        return [self._cursor_line(data), scope + shares]

    def _cursor_line(self, data: ChartData) -> Content:
        stack, step = self._panel_stack(data), self._step(data)
        marks = sorted(stack.marks.get(stack.column(step), ()), key=lambda m: m.step != step)
        clock = data.clock if self._settings.by_time else None
        stamp = data.stamp(step)
        return join_with_dots(
            Content.styled(f"step {step:,}", "bold"),
            f"after {duration(clock.elapsed(step))}" if clock else None,
            *(mark.named() for mark in marks),
            muted(stamp) if stamp else None,
            None if self._has_cursor else muted("← → or a click sets the cursor"),
        )


def _first_window(whole: StepWindow) -> int:
    most = min((whole.length + 1) / _MIN_WINDOWS, ChartOptions().window)
    return max((window for window in SMOOTHING_WINDOWS if window <= most), default=1)


def _title(data: ChartData, settings: ChartOptions) -> Content:
    zoom = settings.zoom and settings.zoom.within(data.whole)
    return join_with_dots(
        f"by {data.axis(settings.by_time).name}",
        "log scale" if settings.log else None,
        None if settings.window > 1 else "not smoothed",
        "raw values hidden (d)" if settings.window > 1 and not settings.raw else None,
        f"steps {zoom.first:,.0f} to {zoom.last:,.0f} (0 shows all)" if zoom else None,
    )

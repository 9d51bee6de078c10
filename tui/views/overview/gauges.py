"""How far the run has come, and a sparkline for each of its headline metrics."""

from rich.cells import cell_len
from textual.content import Content
from textual.widget import Widget

from runwatch.model.snapshot import Run
from runwatch.outputs.reports.sparkline import sparkline
from runwatch.outputs.reports.wording import progress
from runwatch.tui.metrics import headline_metrics, history, label, styled_value
from runwatch.tui.views.overview.rank_cells import RECENT_STEPS
from runwatch.tui.widgets.styles import MUTED, bar, join_with_dots, lines, muted

_GAP = 3
_MIN_BAR = 8
_MIN_GAUGE = 16
_ALWAYS_SHOWN = 3
_SHORT_LABELS = {"response length": "length"}
_RATES = {
    "tokens_per_s": "tokens/s",
    "tokens_per_s_per_device": "tokens/s per device",
    "samples_per_s": "samples/s",
    "mfu": "MFU",
    "tflops_per_device": "TFLOP/s per device",
}


class Gauges(Widget):
    _run: Run | None = None
    _loading = False

    def show(self, run: Run | None, loading: bool) -> None:
        self._run, self._loading = run, loading
        self.display = run is not None
        self.styles.height = 3 if run and headline_metrics(run) else 1
        self.refresh()

    def render(self) -> Content:
        run, width = self._run, self.size.width
        if run is None:
            return Content()
        if run.step is None and self._loading:
            return muted("Looking for steps…")
        fitting = max((width + _GAP) // (_MIN_GAUGE + _GAP), _ALWAYS_SHOWN)
        metrics = headline_metrics(run)[:fitting]
        each = max((width + _GAP) // max(len(metrics), 1) - _GAP, 1)
        gap = Content(" " * _GAP)
        captions = gap.join(_caption(run, metric, each) for metric in metrics)
        traces = gap.join(_trace(run, metric, each) for metric in metrics)
        return lines([_progress(run, width), captions, traces])


def _progress(run: Run, width: int) -> Content:
    if run.step is None:
        if not run.logs:
            return muted("No steps to show: this run has no log in view")
        return muted("No steps yet. If the log has some, describe their lines with --pattern")
    text = Content(progress(run))
    for metric in (metric for metric in _RATES if metric in run.latest):
        unit = _RATES[metric] + (" (derived)" if metric in run.derived else "")
        longer = join_with_dots(text, styled_value(metric, run.latest[metric]) + muted(f" {unit}"))
        if longer.cell_length <= width:
            text = longer
    room = width - text.cell_length - _GAP
    if not run.total_steps or room < _MIN_BAR:
        return text
    return text + " " * _GAP + bar(run.step / run.total_steps, room, "$accent")


def _caption(run: Run, metric: str, width: int) -> Content:
    value = styled_value(metric, run.latest.get(metric)).stylize("bold")
    name = label(metric, run)
    if cell_len(name) + 1 + value.cell_length > width:
        name = _SHORT_LABELS.get(name, name)
    caption = Content.assemble(muted(name), " ", value)
    if run.trend and run.trend.metric == metric and run.trend.verdict != "too_early":
        judged = join_with_dots(caption, muted(run.trend.verdict))
        caption = judged if judged.cell_length <= width else caption
    steps = history(run, metric).x[-RECENT_STEPS:]
    span = muted(f"  since step {steps[0]:,}" if len(steps) else "")
    if caption.cell_length + span.cell_length > width:
        span = Content()
    return caption.truncate(width - span.cell_length, ellipsis=True, pad=True) + span


def _trace(run: Run, metric: str, width: int) -> Content:
    values = history(run, metric).y[-RECENT_STEPS:]
    return Content.styled(sparkline(values, width).ljust(width), MUTED)

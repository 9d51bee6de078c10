"""Several runs on one chart, above a table of the settings in which they differ."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import ClassVar

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from runwatch.model.feed import Feed
from runwatch.model.job_config import SETTINGS
from runwatch.model.metrics import label_among
from runwatch.model.snapshot import Run, Snapshot
from runwatch.model.units import UNKNOWN
from runwatch.outputs.reports.run_list import RunRow
from runwatch.tui.charts.panel_stack import ChartOptions
from runwatch.tui.charts.run_curves import RunCurve, RunCurves, curve_style
from runwatch.tui.metrics import history, ordered_metrics, styled_value
from runwatch.tui.run_rows import rows_of
from runwatch.tui.views.base import BACK, View, narrowed
from runwatch.tui.views.home.run_columns import (
    TROUBLE,
    Measure,
    RunColumn,
    best_eval_column,
    main_metric,
    name_column,
    step_column,
)
from runwatch.tui.views.home.run_table import RunTable
from runwatch.tui.views.overview.view import Overview
from runwatch.tui.widgets.columns import Column, Sort
from runwatch.tui.widgets.footer import Footer
from runwatch.tui.widgets.styles import join_with_dots, marked, muted
from runwatch.tui.widgets.title_bar import TitleBar

MAX_RUNS = len(ascii_uppercase)
_TABLE_FRAME = 3
_MAX_VALUE_WIDTH = 20


def differing_settings(runs: Sequence[Run]) -> list[str]:
    """A setting that a run's log does not state is unknown, which is no difference."""
    names = dict.fromkeys((*SETTINGS, *(name for run in runs for name in run.settings)))
    return [name for name in names if len({run.settings.get(name) for run in runs} - {None}) > 1]


class SweepView(View):
    AUTO_FOCUS = "RunTable"
    DEFAULT_CSS = "SweepView RunCurves { height: 1fr; text-wrap: nowrap; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        Binding(
            "right_square_bracket",
            "turn(1)",
            "metric",
            key_display="[ ]",
            tooltip="Chart the next metric",
        ),
        Binding("left_square_bracket", "turn(-1)", "Chart the previous metric", show=False),
        Binding("greater_than_sign", "sort", "sort", tooltip="Sort by the next column"),
        Binding("plus,equals_sign", "zoom(0.8)", "zoom", tooltip="Leave out early steps"),
        Binding("minus", "zoom(1.25)", "Show earlier steps", show=False),
        Binding("L", "log_scale", "log y", tooltip="Switch between a linear and a log scale"),
        Binding("w", "smooth", "smooth", tooltip="Smooth long curves, or stop it"),
    ]

    def __init__(self, feed: Feed, run_ids: Sequence[str]) -> None:
        super().__init__(feed, run_ids[0])
        self._places = {run_id: place for place, run_id in enumerate(run_ids)}
        self._table, self._chart = RunTable(), RunCurves()
        self._rows: list[RunRow] = []
        self._chosen_metric: str | None = None
        self._options = ChartOptions()

    def compose(self) -> ComposeResult:
        yield TitleBar()
        yield self._chart
        yield self._table
        yield Footer()

    def draw(self, snapshot: Snapshot) -> None:
        self.query_one(TitleBar).show(snapshot, None, "compare")
        self._rows = [row for row in rows_of(snapshot) if row.run.id in self._places]
        self._rows.sort(key=lambda row: self._places[row.run.id])
        metric = self._metric
        settings = differing_settings([row.run for row in self._rows])
        table = self._table
        table.styles.height = min(len(self._rows) + _TABLE_FRAME, self.size.height // 2)
        table.show(self._rows, self._columns(metric, settings), snapshot)
        self.run_id = table.selected.run.id if table.selected else None
        self.call_after_refresh(self._tell_of_settings, settings)
        self._draw_chart(metric)

    def _tell_of_settings(self, settings: list[str]) -> None:
        shown = {column.heading for column in self._table.columns}
        hidden = [_label(name) for name in settings if _heading(name) not in shown]
        words = f"no room for {', '.join(hidden)}" if hidden else ""
        if not settings:
            words = "no setting that their logs state differs"
        self._table.border_subtitle = Content(words)

    def _draw_chart(self, metric: str) -> None:
        rows = sorted(self._rows, key=lambda row: row.run.id == self.run_id)
        runs = [
            RunCurve(self._letter(row), self._style(row), history(row.run, metric)) for row in rows
        ]
        heading = join_with_dots(
            Content.styled(self._label(metric), "bold"),
            muted("by step"),
            muted("long curves smoothed") if self._options.window > 1 else None,
            muted("log scale") if self._options.log else None,
        )
        self._chart.show(metric, heading, runs, self._options)

    def _columns(self, metric: str, settings: list[str]) -> list[RunColumn]:
        def legend(row: RunRow, width: int) -> Content:
            return Content.styled(f"━{self._letter(row)}", self._style(row))

        def state(row: RunRow, width: int) -> Content:
            return marked(row.severity, row.state)

        def latest(row: RunRow, width: int) -> Content:
            return styled_value(metric, row.run.latest.get(metric))

        rows, label = self._rows, self._label(metric)
        width = max([cell_len(label), *(latest(row, 0).cell_length for row in rows)])
        by_latest: Sort[Measure] = Sort(
            label, lambda row: row.run.latest.get(metric), falling=False
        )
        columns = [
            Column("", 2, legend, 0),
            name_column(rows),
            *(_setting_column(name, rows) for name in settings),
            Column(f"LAST {label.upper()}", max(width, cell_len(label) + 5), latest, 1, by_latest),
            best_eval_column(rows, 4),
            step_column(rows, 5),
            Column("  STATE", 10, state, 3, TROUBLE, right=False),
        ]
        return [column for column in columns if column]

    @property
    def _metrics(self) -> list[str]:
        """The figure that most of the runs lead with comes first."""
        runs = [row.run for row in self._rows]
        leading = Counter(main_metric(run)[1] for run in runs).most_common()
        known = dict.fromkeys(metric for run in runs for metric in ordered_metrics(run))
        first = [metric for metric, _ in leading if metric in known]
        return list(dict.fromkeys((*first, *known))) or ["loss"]

    @property
    def _metric(self) -> str:
        metrics = self._metrics
        return self._chosen_metric if self._chosen_metric in metrics else metrics[0]

    def _label(self, metric: str) -> str:
        return label_among(metric, {name for row in self._rows for name in row.run.latest})

    def _letter(self, row: RunRow) -> str:
        return ascii_uppercase[self._places[row.run.id]]

    def _style(self, row: RunRow) -> str:
        dark = self.app.current_theme.dark
        return curve_style(self._places[row.run.id], dark=dark, selected=row.run.id == self.run_id)

    def text_to_copy(self) -> str | None:
        return self._table.selected_text

    def to_export(self, snapshot: Snapshot) -> Snapshot:
        return narrowed(snapshot, self._places)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        return action != "next_run"

    def on_run_table_moved(self) -> None:
        self.redraw()

    def on_run_table_opened(self, message: RunTable.Opened) -> None:
        self.open(Overview(self.feed, message.run_id))

    def action_turn(self, direction: int) -> None:
        metrics = self._metrics
        self._chosen_metric = metrics[(metrics.index(self._metric) + direction) % len(metrics)]
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        self._chart.zoom(factor)

    def action_sort(self) -> None:
        self._table.action_sort(1)

    def action_log_scale(self) -> None:
        self._options = replace(self._options, log=not self._options.log)
        self.redraw()

    def action_smooth(self) -> None:
        window = 1 if self._options.window > 1 else ChartOptions().window
        self._options = replace(self._options, window=window)
        self.redraw()


def _label(setting: str) -> str:
    return SETTINGS.get(setting, setting)


def _heading(setting: str) -> str:
    return setting.removesuffix("_size").replace("_", " ").upper()


def _setting_column(name: str, rows: Sequence[RunRow]) -> RunColumn:
    def cell(row: RunRow, width: int) -> Content:
        value = row.run.settings.get(name)
        if value is None:
            return muted(UNKNOWN)
        return Content(value if isinstance(value, str) else f"{value:.10g}")

    widest = min(max(cell(row, 0).cell_length for row in rows), _MAX_VALUE_WIDTH)
    sort: Sort[Measure] = Sort(_label(name), lambda row: row.run.settings.get(name), falling=False)
    return Column(_heading(name), max(widest, cell_len(_heading(name))), cell, 2, sort)

"""The columns of a table of runs, and what they sort by."""

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter

from rich.cells import cell_len
from textual.content import Content

from runwatch.model.metrics import LEADING, leading_metrics
from runwatch.model.snapshot import Run
from runwatch.model.units import UNKNOWN
from runwatch.outputs.reports.run_list import RunRow
from runwatch.outputs.reports.sparkline import sparkline
from runwatch.tui.metrics import history, styled_value
from runwatch.tui.widgets.columns import Column, Sort
from runwatch.tui.widgets.styles import mark, muted, severity_text

Measure = Callable[[RunRow], float | str | None]
RunColumn = Column[RunRow, Measure]

TROUBLE: Sort[Measure] = Sort("trouble", attrgetter("urgency"), falling=False)
MARKED = "*"

_NAME_WIDTH = 16  # at the least, where names are that long
_TEXT_WIDTH = 18
_FINDING_WIDTH = 23
_MAX_WIDTH = 48
_TREND_RECORDS = 10_000


def run_columns(
    rows: Sequence[RunRow], marked: Container[str], resumed: Container[str]
) -> list[RunColumn]:
    """Only the columns that some run has something for."""

    def marks(row: RunRow, width: int) -> Content:
        sign = MARKED if row.run.id in marked else " "
        severity = None if row.run.id in resumed else row.severity
        return Content.styled(sign, "bold $accent") + mark(severity)

    def finding(row: RunRow, width: int) -> Content:
        if row.run.id in resumed:
            return muted(f"{row.finding}; resumed" if row.finding else "resumed")
        return severity_text(row.severity, row.finding) if row.in_trouble else muted(row.finding)

    def state(row: RunRow, width: int) -> Content:
        return severity_text(None if row.run.id in resumed else row.severity, row.state)

    longest_finding = _widest(row.finding for row in rows) + len("; resumed") * bool(resumed)
    columns = [
        Column("", 2, marks, 0),
        name_column(rows),
        _text("OWNER", "owner", rows, 7),
        Column("STATE", max(_widest(row.state for row in rows), 5), state, 1, TROUBLE, right=False),
        step_column(rows, 3),
        *_leading_columns(rows),
        best_eval_column(rows, 10),
        _figure("STEP TIME", "step_time", rows, 8, lambda row: row.run.latest.get("step_time_s")),
        _figure("LEFT", "time_left", rows, 6, lambda row: row.run.eta_s or None),
        _text("DEVICES", "devices", rows, 9),
    ]
    if longest_finding:
        width = max(min(longest_finding, _FINDING_WIDTH), len("FINDING"))
        sort: Sort[Measure] = Sort("finding", lambda row: row.finding or None, falling=False)
        columns.append(
            Column("FINDING", width, finding, 2, sort, right=False, grows_to=longest_finding)
        )
    return [column for column in columns if column]


def name_column(rows: Sequence[RunRow]) -> RunColumn:
    longest = min(max(_widest(row.name for row in rows), len("NAME")), _MAX_WIDTH)
    sort: Sort[Measure] = Sort("name", attrgetter("name"), falling=False)
    return Column("NAME", min(longest, _NAME_WIDTH), _name, 0, sort, right=False, grows_to=longest)


def step_column(rows: Sequence[RunRow], priority: int) -> RunColumn | None:
    return _figure("STEP", "progress", rows, priority, lambda row: row.run.step)


def best_eval_column(rows: Sequence[RunRow], priority: int) -> RunColumn | None:
    def best(row: RunRow) -> float | None:
        return row.run.evals[0].best_value if row.run.evals else None

    return _figure("BEST EVAL", "best_eval", rows, priority, best)


def main_metric(run: Run) -> tuple[str, str]:
    """Its label and its column: the loss, or what the run leads with in place of one."""
    for figure, metric in leading_metrics(run.latest).items():
        if figure != "step_time_s":
            return LEADING[figure] or metric, metric
    return "loss", "loss"


def _leading_columns(rows: Sequence[RunRow]) -> list[RunColumn]:
    """A run that leads with another figure than the loss names it."""

    def value(row: RunRow, width: int) -> Content:
        label, metric = main_metric(row.run)
        text = styled_value(metric, row.run.latest.get(metric))
        return text if metric == "loss" else muted(f"{label} ") + text

    def trend(row: RunRow, width: int) -> Content:
        return muted(
            sparkline(history(row.run, main_metric(row.run)[1]).y[-_TREND_RECORDS:], width)
        )

    if not any(row.run.latest for row in rows):
        return []
    kinds = {tuple(row.run.latest): row for row in rows}.values()  # a sweep's runs are of one kind
    named = {tuple(row.run.latest) for row in kinds if main_metric(row.run)[1] != "loss"}
    widths = [value(row, 0).cell_length for row in rows if tuple(row.run.latest) in named]
    width = max(_widest(row.loss for row in rows), *widths, 4)
    sort: Sort[Measure] = Sort("loss", lambda row: row.run.latest.get("loss"), falling=False)
    return [
        Column("LOSS", min(width, _TEXT_WIDTH), value, 4, sort),
        Column("TREND", 6, trend, 5, right=False, grows_to=48, drawn=True),
    ]


def _name(row: RunRow, width: int) -> Content:
    """A long name loses its middle: the runs of a sweep differ at the end."""
    name = row.name
    if cell_len(name) <= width:
        return Content(name)
    head = Content(name).truncate(width // 3).plain.rstrip() + "…"
    tail = name[-width:]
    while tail and cell_len(head + tail) > width:
        tail = tail[1:]
    return Content(head + tail)


def _text(heading: str, field: str, rows: Sequence[RunRow], priority: int) -> RunColumn | None:
    read = attrgetter(field)
    if not (longest := _widest(map(read, rows))):
        return None
    sort: Sort[Measure] = Sort(
        heading.lower(), lambda row: None if read(row) == UNKNOWN else read(row), falling=False
    )
    width = max(min(longest, _TEXT_WIDTH), len(heading))
    return Column(
        heading, width, _cell(field), priority, sort, right=False, grows_to=min(longest, _MAX_WIDTH)
    )


def _figure(
    heading: str, field: str, rows: Sequence[RunRow], priority: int, measure: Measure
) -> RunColumn | None:
    if not (longest := _widest(map(attrgetter(field), rows))):
        return None
    width = max(min(longest, _MAX_WIDTH // 2), len(heading))
    return Column(
        heading, width, _cell(field), priority, Sort(heading.lower(), measure, falling=False)
    )


def _cell(field: str) -> Callable[[RunRow, int], Content]:
    def cell(row: RunRow, width: int) -> Content:
        text: str = getattr(row, field)
        return muted(text) if text == UNKNOWN else Content(text)

    return cell


def _widest(texts: Iterable[str]) -> int:
    """0 if none of them is known."""
    return max(map(cell_len, set(texts) - {UNKNOWN}), default=0)

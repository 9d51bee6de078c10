"""What each cell of the rank table says, given its rank and its width."""

from rich.cells import cell_len, set_cell_size
from textual.content import Content

from runwatch.model.metrics import DeviceMetric
from runwatch.model.snapshot import Rank
from runwatch.model.steps import Floats
from runwatch.model.units import age, gib
from runwatch.outputs.reports.sparkline import trace
from runwatch.tui.metrics import styled_value
from runwatch.tui.widgets.rank_row import RankRow
from runwatch.tui.widgets.styles import MUTED, TRACE, UNKNOWN, bar, mark, muted, severity_text

RECENT_STEPS = 300  # over a whole run, the early fall of the loss flattens all that follows
_MIN_MEMORY_SPAN = 0.08  # of the device: a leak shows, and the allocator's jitter does not


def severity(row: RankRow, width: int) -> Content:
    return mark(row.severity)


def number(row: RankRow, width: int) -> Content:
    return Content("?" if row.rank.rank is None else str(row.rank.rank))


def host(row: RankRow, width: int) -> Content:
    name = row.rank.host
    if name and cell_len(name) > width:  # a cluster's names differ at their ends
        return Content("…" + set_cell_size(name[::-1], width - 1)[::-1])
    return Content(name) if name else UNKNOWN


def pid(row: RankRow, width: int) -> Content:
    return UNKNOWN if row.rank.pid is None else muted(str(row.rank.pid))


def device(row: RankRow, width: int) -> Content:
    return muted(str(row.rank.device.index)) if row.rank.device else UNKNOWN


def memory(row: RankRow, width: int) -> Content:
    used, total = row.rank.mem_used_bytes, row.rank.mem_total_bytes
    if used is None:
        return UNKNOWN
    return Content.assemble(gib(used), muted(f"/{gib(total)}" if total else ""))


def memory_bar(row: RankRow, width: int) -> Content:
    used, total = row.rank.mem_used_bytes, row.rank.mem_total_bytes
    if used is None or not total:
        return Content()
    return bar(used / total, width)


def memory_history(row: RankRow, width: int) -> Content:
    """The bar beside it has the level, so this spends its height on the changes."""
    total = row.rank.mem_total_bytes
    return _history(row.rank.memory.y, width, total * _MIN_MEMORY_SPAN if total else None)


def logged(metric: str, row: RankRow, width: int) -> Content:
    return styled_value(metric, row.rank.latest.get(metric))


def reading(metric: DeviceMetric, row: RankRow, width: int) -> Content:
    return styled_value(metric.name, metric.read(row.rank.device))


def util_history(row: RankRow, width: int) -> Content:
    return _history(row.rank.history("util_percent").y, width, 100)


def step(row: RankRow, width: int) -> Content:
    last = last_step(row.rank)
    return UNKNOWN if last is None else Content(str(last))


def loss_history(row: RankRow, width: int) -> Content:
    return _history(recent_losses(row.rank), width, None)


def state(row: RankRow, width: int) -> Content:
    text = severity_text(row.severity, row.status) if row.severity else muted(row.status)
    if row.stale_s is None or row.out_of_contact:
        return text
    return text + muted(f" · read {age(row.stale_s)} ago")


def last_step(rank: Rank) -> int | None:
    return int(rank.table.steps[-1]) if len(rank.table) else None


def recent_losses(rank: Rank) -> Floats:
    return rank.table.series("loss").y[-RECENT_STEPS:]


def _history(values: Floats, width: int, min_span: float | None) -> Content:
    """A level line fades, so that one that moves catches the eye."""
    line = trace(values, width, min_span)
    return Content.styled(line, MUTED if len(set(line)) > 1 else TRACE)

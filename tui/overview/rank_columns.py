"""The columns of the rank table, and which of them fit a given width."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len
from textual.content import Content

from runwatch.model.snapshot import Rank
from runwatch.model.units import age, gib
from runwatch.reports.sparkline import sparkline
from runwatch.tui.look import TRACE, UNKNOWN, bar, mark, muted, toned
from runwatch.tui.metrics import figure
from runwatch.tui.ranks import Row

GAP = 2


@dataclass(frozen=True, slots=True)
class Column:
    heading: str
    width: int
    cell: Callable[[Row, int], Content]
    priority: int  # 0 is always shown; the highest number is dropped first
    right: bool = False
    grows_to: int = 0

    def fit(self, text: Content) -> Content:
        if self.right:
            return text.right(self.width, ellipsis=True)
        return text.truncate(self.width, ellipsis=True, pad=True)


def columns_for(ranks: Sequence[Rank], width: int) -> list[Column]:
    """Take columns by priority while they fit, then give what is left to those that grow."""
    offered = _with_figures(ranks)
    taken: list[Column] = []
    for column in sorted(offered, key=lambda column: column.priority):
        if not column.priority or _width([*taken, column]) <= width:
            taken.append(column)
    columns = [column for column in offered if column in taken]
    wanted = sum(column.grows_to - column.width for column in columns if column.grows_to)
    share = min(max(width - _width(columns), 0) / wanted, 1)
    return [
        replace(column, width=column.width + int(max(column.grows_to - column.width, 0) * share))
        for column in columns
    ]


def _width(columns: Sequence[Column]) -> int:
    return sum(column.width + GAP for column in columns) - GAP


def _with_figures(ranks: Sequence[Rank]) -> list[Column]:
    """Only the columns that some rank has a figure for."""
    digits = max(len(str(max((rank.rank or 0 for rank in ranks), default=0))), 4)
    columns = [Column("", 1, _mark, 0), Column("RANK", digits, _number, 0, right=True)]
    if hosts := {rank.host for rank in ranks if rank.host}:
        columns.append(Column("HOST", min(max(4, *map(cell_len, hosts)), 20), _host, 1))
    if any(rank.device or rank.mem_used_bytes is not None for rank in ranks):
        columns += [
            Column("DEV", 3, _device, 9, right=True),
            Column("MEMORY GiB", 11, _memory, 2, right=True),
            Column("", 6, _memory_bar, 7, grows_to=20),
            Column("HISTORY", 8, _memory_history, 8, grows_to=48),
            Column("USE", 4, _use, 6, right=True),
            Column("TEMP", 4, _temperature, 10, right=True),
        ]
    elif any("mem_allocated_bytes" in rank.latest for rank in ranks):
        columns.append(Column("ALLOCATED", 9, _allocated, 2, right=True))
    if steps := [rank.table.steps[-1] for rank in ranks if len(rank.table)]:
        columns += [
            Column("STEP", max(len(str(max(steps))), 5), _step, 5, right=True),
            Column("TIME", 7, _step_time, 4, right=True),
            Column("LOSS", 7, _loss, 11, right=True),
            Column("TREND", 6, _loss_history, 3, grows_to=48),
        ]
    return [*columns, Column("STATE", 15, _state, 0, grows_to=32)]


def _mark(row: Row, width: int) -> Content:
    return mark(row.severity)


def _number(row: Row, width: int) -> Content:
    return Content("?" if row.rank.rank is None else str(row.rank.rank))


def _host(row: Row, width: int) -> Content:
    host = row.rank.host
    if host and len(host) > width:
        return Content("…" + host[1 - width :])  # a cluster's names differ at their ends
    return Content(host) if host else UNKNOWN


def _device(row: Row, width: int) -> Content:
    return muted(str(row.rank.device.index)) if row.rank.device else UNKNOWN


def _memory(row: Row, width: int) -> Content:
    used, total = row.rank.mem_used_bytes, row.rank.mem_total_bytes
    if used is None:
        return UNKNOWN
    return Content.assemble(gib(used), muted(f"/{gib(total)}" if total else ""))


def _memory_bar(row: Row, width: int) -> Content:
    used, total = row.rank.mem_used_bytes, row.rank.mem_total_bytes
    if used is None or not total:
        return Content()
    return bar(used / total, width)


def _memory_history(row: Row, width: int) -> Content:
    trace = sparkline(row.rank.memory.y, width, low=0, high=row.rank.mem_total_bytes)
    return Content.styled(trace, TRACE)


def _allocated(row: Row, width: int) -> Content:
    return figure("mem_allocated_bytes", row.rank.latest.get("mem_allocated_bytes"))


def _use(row: Row, width: int) -> Content:
    use = row.rank.device.util_percent if row.rank.device else None
    return UNKNOWN if use is None else Content(f"{use:.0f}%")


def _temperature(row: Row, width: int) -> Content:
    degrees = row.rank.device.temp_c if row.rank.device else None
    return UNKNOWN if degrees is None else Content(f"{degrees:.0f}°")


def _step(row: Row, width: int) -> Content:
    steps = row.rank.table.steps
    return Content(str(steps[-1])) if len(steps) else UNKNOWN


def _step_time(row: Row, width: int) -> Content:
    return figure("step_time_s", row.rank.latest.get("step_time_s"))


def _loss(row: Row, width: int) -> Content:
    return figure("loss", row.rank.latest.get("loss"))


def _loss_history(row: Row, width: int) -> Content:
    return Content.styled(sparkline(row.rank.table.series("loss").y, width), TRACE)


def _state(row: Row, width: int) -> Content:
    text = toned(row.severity, row.status) if row.severity else muted(row.status)
    if row.stale_s is None or row.status.startswith("no contact"):
        return text
    return text + muted(f" · read {age(row.stale_s)} ago")

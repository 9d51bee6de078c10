"""A report's tables: metrics, ranks and the devices that no rank uses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from runwatch.model.devices import Device
from runwatch.model.findings import SEVERITIES
from runwatch.model.metrics import (
    GAUGED,
    DeviceMetric,
    label_among,
    leading_metrics,
    metric_named,
    metric_value,
)
from runwatch.model.snapshot import Host, Rank, Run, Snapshot
from runwatch.model.steps import METRICS
from runwatch.model.units import UNKNOWN, age, counted, gib, precise_duration, rank_ranges
from runwatch.outputs.reports.blocks import (
    Block,
    Heading,
    Lines,
    Table,
    limit_lines,
    omitted_note,
    shortened,
)
from runwatch.outputs.reports.sparkline import sparkline
from runwatch.outputs.reports.wording import MARKS, Status, rank_status

_MAX_ROWS = 64
_MAX_ODD_RANKS = 24
_MAX_METRICS = 20
_MIN_LIKE_RANKS = 3
_FIGURE = re.compile(r"(\d[\d,]*(?:\.\d+)?)([^\de].*|)")
_CURVE_WIDTH = 32
# With power too, the state of a rank would lie beyond 80 columns.
_RANK_DEVICE_METRICS = [metric for metric in GAUGED if metric.name != "power_w"]
_LOGGED_BY_RANKS = (metric_named("step_time_s"), metric_named("loss"))
_NUMERIC = frozenset(
    {"Latest", "Rank", "Dev", "Memory (GiB)", "Allocated (GiB)", "Step"}
    | {metric.heading for metric in (*GAUGED, *_LOGGED_BY_RANKS)}
)


def metric_table(run: Run) -> Iterator[Block]:
    leading = leading_metrics(run.latest).values()
    names = dict.fromkeys((*leading, *METRICS, *sorted(run.latest)))
    shown = [name for name in names if name in run.latest]
    if shown:
        yield Table(
            [_metric_row(name, run, name in leading) for name in shown[:_MAX_METRICS]], _NUMERIC
        )
    if len(shown) > _MAX_METRICS:
        yield Lines([omitted_note(len(shown) - _MAX_METRICS)])


def rank_table(run: Run, snapshot: Snapshot) -> Iterator[Block]:
    """Every rank, or where there are too many, the odd ones in full and the rest by state."""
    if not run.ranks:
        return
    yield Heading(3, "Ranks")
    shown = [(rank, rank_status(rank, run, snapshot)) for rank in run.ranks]
    rest: list[tuple[Rank, Status]] = []
    if len(shown) > _MAX_ROWS:
        shown.sort(key=lambda pair: (None, *SEVERITIES).index(pair[1][0]), reverse=True)
        odd = min(sum(severity is not None for _, (severity, _) in shown), _MAX_ODD_RANKS)
        shown, rest = shown[:odd], shown[odd:]
    if shown:
        yield Table(list(_rank_rows(shown, run, snapshot)), _NUMERIC)
    groups = defaultdict(list)
    for rank, (_, words) in rest:
        groups[words].append(rank)
    if groups:
        yield Lines(limit_lines(12, (_group(*group, snapshot) for group in groups.items())))


def other_device_table(snapshot: Snapshot) -> Iterator[Block]:
    used = {(r.host, r.device.index) for run in snapshot.runs for r in run.ranks if r.device}
    others = [(h, d) for h in snapshot.hosts for d in h.devices if (h.name, d.index) not in used]
    if not others:
        return
    yield Heading(2, "Other devices" if used else "Devices")
    if len(others) > _MAX_ROWS:
        others.sort(key=lambda pair: pair[1].health in ("ok", None))
    yield Table([_device_row(*pair, snapshot) for pair in others[:_MAX_ROWS]], _NUMERIC)
    if len(others) > _MAX_ROWS:
        yield Lines([omitted_note(len(others) - _MAX_ROWS)])


def _metric_row(name: str, run: Run, is_leading: bool) -> dict[str, str]:
    series = run.table.series(name)
    reached = series.x <= (run.step or 0)  # later steps are those of an earlier attempt
    steps, values = series.x[reached], series.y[reached]
    notes = ["derived"] if name in run.derived else []
    if len(steps) and steps[-1] != run.step:
        notes.append(f"at step {steps[-1]:,}")
    return {
        "Metric": shortened(label_among(name, run.latest), 32),
        "Latest": precise_value(name, run.latest[name]),
        "History": sparkline(values, _CURVE_WIDTH) if is_leading else "",
        "Note": ", ".join(notes),
    }


def _rank_rows(
    ranks: Sequence[tuple[Rank, Status]], run: Run, snapshot: Snapshot
) -> Iterator[dict[str, str]]:
    """After a failure the culprit leads, and a host's ranks that are in one state share a row."""
    if run.state != "failed" and run.cause is None:
        yield from (_rank_row(*pair, snapshot) for pair in ranks)
        return
    culprit = run.cause.rank if run.cause else None
    alike = defaultdict(list)
    for rank, status in ranks:
        if rank.rank is not None and rank.rank == culprit:
            yield _rank_row(rank, status, snapshot)
        else:
            alike[rank.host, status, rank.rank is None].append(rank)
    for (_, status, is_unnumbered), members in alike.items():
        rows = [_rank_row(rank, status, snapshot) for rank in members]
        if is_unnumbered or len(rows) < _MIN_LIKE_RANKS:
            yield from rows
            continue
        yield {heading: _span([row[heading] for row in rows]) for heading in rows[0]} | {
            "Rank": rank_ranges(rank.rank for rank in members if rank.rank is not None),
            "Dev": rank_ranges(rank.device.index for rank in members if rank.device) or UNKNOWN,
        }


def _span(cells: Sequence[str]) -> str:
    """`48.1-50.0 / 64.0`, where all are figures in one unit."""
    if len(set(cells)) == 1:
        return cells[0]
    figures = [found for cell in cells if (found := _FIGURE.fullmatch(cell))]
    if len(figures) < len(cells) or len({found[2] for found in figures}) > 1:
        return UNKNOWN if UNKNOWN in cells else "varies"
    figures.sort(key=lambda found: float(found[1].replace(",", "")))
    return f"{figures[0][1]}-{figures[-1][0]}"


def _rank_row(rank: Rank, status: Status, snapshot: Snapshot) -> dict[str, str]:
    severity, words = status
    return {
        "": MARKS[severity],
        "Rank": format_whole(rank.rank),
        "Host": rank.host or UNKNOWN,
        "Dev": format_whole(rank.device.index if rank.device else None),
        "Memory (GiB)": format_memory(rank.mem_used_bytes, rank.mem_total_bytes),
        "Allocated (GiB)": gib(rank.latest.get("mem_allocated_bytes")),
        **_readings(_RANK_DEVICE_METRICS, rank.device),
        "Read": format_staleness(rank.device_read_at, snapshot),
        "Step": f"{rank.table.steps[-1]:,}" if len(rank.table) else UNKNOWN,
        **{
            each.heading: precise_value(each.name, rank.latest.get(each.name))
            for each in _LOGGED_BY_RANKS
        },
        "State": words,
    }


def _group(state: str, members: Sequence[Rank], snapshot: Snapshot) -> str:
    numbers = rank_ranges(rank.rank for rank in members if rank.rank is not None)
    which = f" ({shortened(numbers, 60)})" if numbers else ""
    words = f"{counted(len(members), 'rank')}{which}: {state}"
    sizes = [rank.mem_used_bytes for rank in members if rank.mem_used_bytes is not None]
    if sizes:
        span = " to ".join(dict.fromkeys((gib(min(sizes)), gib(max(sizes)))))
        words += f"; memory {span} GiB"
    oldest = min((rank.device_read_at for rank in members if rank.device_read_at), default=None)
    stale = format_staleness(oldest, snapshot)
    return f"{words}, read up to {stale}" if sizes and stale else words


def _device_row(host: Host, device: Device, snapshot: Snapshot) -> dict[str, str]:
    health = [part for part in (device.health, device.health_reason) if part]
    return {
        "": MARKS[None if device.health == "ok" else device.health],
        "Host": host.name,
        "Dev": str(device.index),
        "Model": device.name or UNKNOWN,
        "Memory (GiB)": format_memory(device.mem_used_bytes, device.mem_total_bytes),
        **_readings(GAUGED, device),
        "Read": format_staleness(host.devices_read_at, snapshot),
        "Pids": shortened(" ".join(str(process.pid) for process in device.processes or ()), 24),
        "Health": shortened(": ".join(health), 80) or UNKNOWN,
    }


def _readings(which: Iterable[DeviceMetric], device: Device | None) -> dict[str, str]:
    return {metric.heading: metric.text(metric.read(device)) for metric in which}


def precise_value(name: str, value: float | None) -> str:
    is_time = metric_named(name).unit == metric_named("step_time_s").unit
    return precise_duration(value) if is_time else metric_value(name, value)


def format_whole(value: float | None, unit: str = "") -> str:
    return UNKNOWN if value is None else f"{value:.0f}{unit}"


def format_memory(used: int | None, total: int | None) -> str:
    return gib(used) if total is None else f"{gib(used)} / {gib(total)}"


def format_staleness(read_at: float | None, snapshot: Snapshot) -> str:
    age_s = snapshot.stale_age_s(read_at)
    return "" if age_s is None else f"{age(age_s)} ago"

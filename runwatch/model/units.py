"""Numbers as people read them. Unknown is `-`, never 0."""

import math
from collections.abc import Collection, Iterable
from itertools import groupby

UNKNOWN = "-"


def number(value: float | None) -> str:
    """About four significant digits. Zeros are kept, so that a changing figure holds still."""
    if value is None:
        return UNKNOWN
    if value == 0:
        return "0"
    size = abs(float(f"{value:.4g}"))
    if 1e3 <= size < 1e9:
        return f"{value:,.0f}"
    if 1e-3 <= size < 1e3:
        return f"{value:#.4g}"
    return f"{value:.3e}"


def gib(size: float | None) -> str:
    return UNKNOWN if size is None else f"{size / 2**30:.1f}"


def mib(size: float) -> str:
    return f"{size / 2**20:,.1f}"


def duration(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return number(seconds)
    if seconds < 0:
        return f"-{duration(-seconds)}"
    if 0 < seconds < 0.9995:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 59.95:
        return f"{seconds:#.3g} s" if seconds else "0 s"
    return _two_units(round(seconds))


def precise_duration(seconds: float | None) -> str:
    """For figures that are compared: `118.25 s`, never minutes."""
    if seconds is None or not 0 < seconds < 1e9:
        return duration(seconds)
    if seconds < 0.99995:
        return f"{seconds * 1000:.4g} ms"
    return f"{seconds:,.3f}".removesuffix("0") + " s"


def age(seconds: float) -> str:
    """How long ago, no more exactly than anyone cares: `12s`, `3m`, `5h`, `2d`."""
    for unit, length in (("d", 86_400), ("h", 3_600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def rank_ranges(ranks: Iterable[int]) -> str:
    spans = []
    for _, pairs in groupby(enumerate(sorted(set(ranks))), lambda pair: pair[1] - pair[0]):
        first, *rest = (rank for _, rank in pairs)
        spans.append(f"{first}-{rest[-1]}" if rest else str(first))
    return ", ".join(spans)


def named_ranks(ranks: Collection[int], longest: int = 24) -> str:
    """`rank 3`, `ranks 0-3, 7`, or `512 ranks` where the list has over `longest` characters."""
    listed, count = rank_ranges(ranks), len(set(ranks))
    if count < 2:
        return f"rank {listed}" if count else "a rank"
    return f"ranks {listed}" if len(listed) <= longest else counted(count, "rank")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _two_units(seconds: int) -> str:
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d {hours}h"
    return f"{hours}h {minutes}m" if hours else f"{minutes}m {seconds}s"

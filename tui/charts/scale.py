"""The height of a chart: which values it spans, and round ones to label it with."""

import math
from dataclasses import dataclass

import numpy as np

from runwatch.model.metrics import metric_named
from runwatch.model.steps import Floats

_MAX_MAGNITUDE = 1e300  # beyond it, the distance between two values can overflow


def round_values(low: float, high: float, most: int, least_gap: float = 0) -> list[float]:
    """Up to about `most` multiples of 1, 2 or 5 times a power of ten."""
    resolution = max(math.ulp(high), 1 / _MAX_MAGNITUDE)
    rough = max((high - low) / max(most, 1), least_gap, resolution)
    power = 10.0 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    return [n * gap for n in range(math.ceil(low / gap), math.floor(high / gap) + 1)]


@dataclass(frozen=True, slots=True)
class Scale:
    low: float  # with `log`, these two are exponents
    high: float
    log: bool = False

    @classmethod
    def around(cls, values: Floats, min_span: float, log: bool = False) -> "Scale":
        """`min_span` is a share of the level; on a tighter scale, noise fills the chart."""
        values = np.log10(values) if log else values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        low, high = float(values.min()), float(values.max())
        least = min_span if log else min_span * max(abs(low), abs(high))
        room = max((least if least > 1 / _MAX_MAGNITUDE else 1) - (high - low), 0) / 2
        bottom = low - room if log or low < 0 else max(low - room, 0)
        return cls(bottom, high + room, log)

    def shares(self, values: Floats) -> Floats:
        values = np.log10(values) if self.log else values.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE)
        return (values - self.low) / (self.high - self.low)

    def ticks(self, metric: str, most: int) -> dict[float, str]:
        if self.log:
            low, high = (10 ** min(max(end, -300), 300) for end in (self.low, self.high))
        else:
            low, high = self.low, self.high
        unit = metric_named(metric).unit
        size, suffix = unit.axis_size, unit.axis_suffix
        low, high = low / size, high / size
        if self.log and high > 5 * low:
            return {v * size: _short(v) + suffix for v in _powers(low, high, most)}
        while len(values := round_values(low, high, most)) < 2 and most < 8:
            most += 1
        return {
            v * size: text + suffix
            for v, text in zip(values, _with_equal_decimals(values), strict=True)
        }


def _powers(low: float, high: float, most: int) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    decades = math.log10(high) - math.log10(low)
    factors = (1, 2, 5) if decades < 2 or 3 * decades <= most else (1,)
    exponents = range(first, last + 1, max(int(decades / most), 1))
    return [v for e in exponents for f in factors if low <= (v := f * 10.0**e) <= high]


def _short(value: float) -> str:
    return f"{value:,.8g}" if 1e-3 <= abs(value) < 1e7 or not value else _exponential(value)


def _with_equal_decimals(values: list[float]) -> list[str]:
    """With the same number of decimals."""
    texts = [_short(value) for value in values]
    if any("e" in text for text in texts):
        return [_exponential(value) if value else "0" for value in values]
    decimals = max((len(text.partition(".")[2]) for text in texts), default=0)
    return [f"{value:,.{decimals}f}" for value in values]


def _exponential(value: float) -> str:
    digits, exponent = f"{value:.5e}".split("e")
    return f"{float(digits):g}e{int(exponent)}"

"""What the map can be coloured by, and when a device is odd beside its peers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from runwatch.model.devices import Device
from runwatch.model.steps import Floats

_LEAST_PEERS = 3
_DEVIATIONS = 7  # median deviations: nearly five sigma, which chance does not reach in 8,192


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    name: str
    unit: str
    read: Callable[[Device], float | None]
    low: float
    high: float | None  # None: the cluster's highest, rounded up
    least_gap: float  # a smaller distance from the peers is never odd…
    least_share: float = 0  # …nor is one below this share of their median

    def text(self, value: float) -> str:
        return f"{value:.0f}{self.unit}"


def _memory_percent(device: Device) -> float | None:
    used, total = device.mem_used_bytes, device.mem_total_bytes
    return 100 * used / total if used is not None and total else None


MEASURES = (
    Measure("memory", "%", _memory_percent, 0, 100, 10),
    Measure("use", "%", lambda device: device.util_percent, 0, 100, 30),
    Measure("temperature", "°C", lambda device: device.temp_c, 30, 90, 12),
    Measure("power", " W", lambda device: device.power_w, 0, None, 30, 0.25),
)


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """One measure of every spot on the map. NaN is unknown."""

    values: Floats
    medians: Floats  # of each spot's peers
    oddness: Floats  # from 1 up a spot is above its peers, from -1 down below them; otherwise 0
    high: float

    @classmethod
    def of(cls, measure: Measure, values: Floats, peers: list[list[int]]) -> "Readings":
        known = np.isfinite(values)
        values = np.where(known, values, np.nan)
        medians, oddness = np.full(len(values), np.nan), np.zeros(len(values))
        for members in map(np.array, peers):
            group = members[known[members]]
            if len(group) >= _LEAST_PEERS:
                medians[group] = median = float(np.median(values[group]))
                gaps = values[group] - median
                usual = _DEVIATIONS * float(np.median(abs(gaps)))
                gaps /= max(usual, measure.least_gap, measure.least_share * median)
                oddness[group] = np.where(abs(gaps) >= 1, gaps, 0)
        high = measure.high or float(np.ceil(values[known].max(initial=1) / 100) * 100)
        return cls(values, medians, oddness, high)

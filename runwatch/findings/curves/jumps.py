"""When a sudden rise of the loss is more than its noise."""

from dataclasses import dataclass

import numpy as np

from runwatch.findings.curves.excursions import Excursion
from runwatch.findings.curves.noise import level_and_spread, lowest_running, windows_before
from runwatch.findings.curves.scan import values_at
from runwatch.model.steps import Floats, Ints, Mask, Series, StepTable

LEAST_HISTORY = 20
_WINDOW = 30
_STRIDE = 5  # the level is taken anew every so many records
_NOISE_WINDOWS = 9
_LONE_MARGINS = 1.5
_LONE_GRADIENT = 5
_BLOW_UP_RECORDS = 10


def least_rise(loss: Floats) -> float:
    """Below this a rise means nothing, however many times a sunken loss it is.

    It is infinite for a loss that starts at zero or below, as a policy loss does.
    """
    first = sorted(loss[:3].tolist())[len(loss[:3]) // 2]
    return min(0.02 * first, 0.05) if first > 1e-3 else np.inf


@dataclass(frozen=True, slots=True)
class Jumps:
    spreads: float
    rise: float
    running: int

    def suspects(self, series: Series, begin: int, table: StepTable) -> list[int]:
        loss, records = series.y, np.arange(begin, len(series))
        first = max(0, begin - self.running + 1) // _STRIDE
        level, margin = self._margins(loss, np.arange(first * _STRIDE, len(loss), _STRIDE))
        before_run = np.maximum(records - self.running + 1, 0) // _STRIDE - first
        high = lowest_running(loss, begin, self.running) > (level + margin)[before_run]
        if "grad_norm" in table.columns:
            lone = loss[begin:] > (level + _LONE_MARGINS * margin)[records // _STRIDE - first]
            high[lone] |= _gradient_agrees(series, records[lone], table)
        high[: max(0, _WINDOW - begin)] = True  # the start has a rule of its own
        suspects: list[int] = records[high & np.isfinite(loss[begin:])].tolist()
        return suspects

    def confirm(self, series: Series, record: int, table: StepTable) -> Excursion | None:
        loss = series.y[: record + 1]
        if record >= LEAST_HISTORY:
            if jump := self._jump(loss, max(0, record - self.running + 1), 1):
                return jump
            if _gradient_agrees(series, np.array([record]), table)[0] and (
                jump := self._jump(loss, record, _LONE_MARGINS)
            ):
                return jump
        return _blow_up(loss) if 3 + _BLOW_UP_RECORDS <= len(loss) <= _WINDOW else None

    def _margins(self, loss: Floats, ends: Ints) -> tuple[Floats, Floats]:
        """The level before each end and how far above it is high; NaN where that has no meaning."""
        windows = windows_before(loss, ends, _WINDOW)
        level, spread = level_and_spread(windows)
        margin = np.maximum(np.maximum(self.spreads * spread, self.rise * level), least_rise(loss))
        measurable = (level > spread) & (ends >= LEAST_HISTORY) & ~(windows < 0).any(axis=1)
        return level, np.where(measurable, margin, np.nan)

    def _jump(self, loss: Floats, start: int, margins: float) -> Excursion | None:
        end = start - start % _STRIDE
        (level,), (margin,) = self._margins(loss, np.array([end]))
        if not (np.isfinite(loss[start:]).all() and np.isfinite(margin)):
            return None
        # One window can be quiet by chance, so the usual noise of the last few counts too.
        ends = np.arange(end, LEAST_HISTORY - 1, -_WINDOW)[:_NOISE_WINDOWS]
        levels, spreads = level_and_spread(windows_before(loss, ends, _WINDOW))
        usual = np.sort(spreads / levels)[(len(ends) - 1) // 2] * level
        margin = max(margin, self.spreads * usual)
        if loss[start:].min() <= level + margins * margin:
            return None
        return Excursion(start, float(level), float(level + margin / 2), start)


def _gradient_agrees(series: Series, records: Ints, table: StepTable) -> Mask:
    places = np.maximum(records[:, None] + np.arange(-_WINDOW, 1), 0)
    norms = values_at(table, "grad_norm", series.x[places.ravel()], np.nan).reshape(places.shape)
    usual, _ = level_and_spread(norms[:, :-1])
    agrees: Mask = np.isfinite(norms[:, -1]) & (norms[:, -1] > _LONE_GRADIENT * usual)
    return agrees & (usual > 0)


def _blow_up(loss: Floats) -> Excursion | None:
    """Too early for a level: the loss stays at twice its first values."""
    latest, level = loss[-_BLOW_UP_RECORDS:], float(np.median(loss[:3]))
    if not (np.isfinite(loss).all() and loss.min() > 0):
        return None
    bar = max(2 * loss[:3].max(), level + least_rise(loss))
    (reached,), (spread,) = level_and_spread(latest[None])
    if latest.min() <= bar or reached - level <= 3 * spread:
        return None
    start = int(np.flatnonzero(loss <= bar)[-1]) + 1
    return Excursion(start, level, 1.5 * level, start)

"""A reading over time, in bounded memory."""

import numpy as np

from runwatch.model.steps import Series

_CAPACITY = 512


class History:
    """When it is full, its older half is thinned to every other point, keeping the peaks."""

    def __init__(self) -> None:
        self._points = np.empty((2, _CAPACITY))
        self._length = 0

    def add(self, time: float, value: float) -> None:
        if self._length == _CAPACITY:
            self._thin()
        self._points[:, self._length] = time, value
        self._length += 1

    def series(self) -> Series:
        return Series(self._points[0, : self._length], self._points[1, : self._length])

    def _thin(self) -> None:
        half = _CAPACITY // 2
        peaks = np.arange(0, half, 2) + self._points[1, :half].reshape(-1, 2).argmax(axis=1)
        kept = self._points[:, np.append(peaks, np.arange(half, _CAPACITY))]
        self._points = np.empty_like(self._points)  # snapshots still look at the old array
        self._length = kept.shape[1]
        self._points[:, : self._length] = kept

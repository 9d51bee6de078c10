"""Print many lines of one shape at once, a column of characters at a time."""

import time

import numpy as np
from numpy.typing import NDArray

from runwatch.collectors.demo.curves import Column

Characters = NDArray[np.uint8]  # a row for each line


def lines(*parts: str | Characters) -> str:
    """Each string is the same on every line."""
    count = next(len(part) for part in parts if not isinstance(part, str))
    return _joined(count, *parts).tobytes().decode()


def whole(values: Column, width: int, fill: str = " ") -> Characters:
    """As `{:8}` prints a whole number."""
    left = np.rint(values).astype(np.int64)
    characters = np.empty((width, len(values)), np.uint8)
    for place in reversed(range(width)):
        rest = left // 10
        characters[place] = left - rest * 10 + ord("0")
        if place < width - 1:
            characters[place][left == 0] = ord(fill)
        left = rest
    return characters.T


def fixed(values: Column, decimals: int) -> Characters:
    """As `{:.3f}` prints a positive number, padded to the width of the largest."""
    units, fraction = np.divmod(np.rint(values * 10**decimals), 10**decimals)
    width = len(str(int(units.max())))
    return _joined(len(values), whole(units, width), ".", whole(fraction, decimals, "0"))


def scientific(values: Column) -> Characters:
    """As `{:.6E}` prints a positive number."""
    exponents = np.floor(np.log10(values * (1 + 5e-8)))
    signs = np.where(exponents < 0, ord("-"), ord("+")).astype(np.uint8)[:, None]
    mantissas = fixed(values / 10**exponents, 6)
    return _joined(len(values), mantissas, "E", signs, whole(np.abs(exponents), 2, "0"))


def local_times(times: Column) -> Characters:
    seconds = times.astype(np.int64) + time.localtime(times[-1]).tm_gmtoff
    characters = seconds.astype("datetime64[s]").astype("S19").view(np.uint8).reshape(-1, 19)
    characters[:, 10] = ord(" ")
    return characters


def _joined(count: int, *parts: str | Characters) -> Characters:
    blocks = [
        np.broadcast_to(np.frombuffer(part.encode(), np.uint8), (count, len(part)))
        if isinstance(part, str)
        else part
        for part in parts
    ]
    joined = np.empty((count, sum(block.shape[1] for block in blocks)), np.uint8)
    return np.concatenate(blocks, axis=1, out=joined)

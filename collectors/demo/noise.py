"""Seeded noise that can be read at any position, so no step depends on those before it."""

import zlib

_MASK = (1 << 64) - 1


class Noise:
    def __init__(self, seed: int, name: str) -> None:
        self._key = zlib.crc32(f"{seed} {name}".encode()) << 32

    def at(self, position: int, lane: int = 0) -> float:
        """A bell-shaped value between -3 and 3, with a deviation of 1."""
        bits = (self._key + position + (lane << 40)) * 0x9E3779B97F4A7C15 & _MASK  # SplitMix64
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _MASK
        return ((bits >> 48) + (bits >> 32 & 0xFFFF) + (bits >> 16 & 0xFFFF)) / 0x8000 - 3

    def drift(self, position: float, lane: int = 0) -> float:
        """The same values, joined by straight lines."""
        whole, part = divmod(position, 1)
        return self.at(int(whole), lane) * (1 - part) + self.at(int(whole) + 1, lane) * part

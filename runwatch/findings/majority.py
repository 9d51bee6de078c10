"""What most of a group have, and who differs from it."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T", bound=Hashable)


def majority(values: Sequence[T]) -> T | None:
    """The value that more than half of them have."""
    value, count = Counter(values).most_common(1)[0]
    return value if 2 * count > len(values) else None


def odd_ones(values: Mapping[K, str]) -> list[K]:
    """Those that differ from the majority. With none, all of them."""
    usual = majority(list(values.values())) if values else None
    return [each for each, value in values.items() if value != usual]

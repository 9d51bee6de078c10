"""What the app may ask of a feed that is a replay, and where that replay stands."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    from runwatch.model.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Position:
    """Times are on the recording's clock."""

    at: float
    first_at: float
    last_at: float
    speed: float = 1
    paused: bool = False
    seeking: bool = False  # the snapshot is not yet that of `at`
    remark: str | None = None  # the answer to `seek_failure`


@runtime_checkable
class Playback(Protocol):
    """Only `played` blocks. The rest return at once, and show in its next snapshot."""

    def played(self) -> "Iterator[Snapshot]":
        """Snapshots at the recording's pace, each with its Position, until the feed closes."""

    def toggle_pause(self) -> None: ...

    def change_speed(self, steps: int) -> None: ...

    def seek(self, seconds: float) -> None:
        """From where it is; back if negative."""

    def seek_failure(self) -> None: ...

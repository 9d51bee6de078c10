"""A saved state of a run, from which it can be resumed."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """As far as a log or an output folder tells: it has a step, a path, or both."""

    step: int | None
    path: str | None = None
    saved_at: float | None = None

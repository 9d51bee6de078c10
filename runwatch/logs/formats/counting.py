"""What readers of progress bars must remember from frame to frame."""

from dataclasses import dataclass, field

from runwatch.model.records import ELAPSED


@dataclass(slots=True)
class Epochs:
    """Makes one count and one clock of those that a bar restarts each epoch."""

    epoch: int | None = None  # from 0
    steps_before: int = 0
    seconds_before: float = 0.0
    length: int = 0
    seconds: float = 0.0

    def step(self, epoch: int, count: int, length: int | None) -> int:
        """An epoch of unknown length is as long as its count went."""
        if epoch != self.epoch:
            follows = epoch - 1 == self.epoch
            self.steps_before = (
                self.steps_before + self.length if follows else epoch * (length or 0)
            )
            self.seconds_before = self.seconds_before + self.seconds if follows else 0.0
            self.epoch, self.length, self.seconds = epoch, 0, 0.0
        self.length = length or max(self.length, count)
        return self.steps_before + count

    def run_clock_on(self, values: dict[str, float]) -> None:
        if ELAPSED in values:
            self.seconds = values[ELAPSED]
            values[ELAPSED] += self.seconds_before


@dataclass(slots=True)
class Carried:
    """Figures such as `val_loss`, which stay on every line until they are measured again."""

    shown: dict[str, str] = field(default_factory=dict)  # as text, so that NaN equals NaN

    def take_news(self, values: dict[str, float]) -> dict[str, float]:
        """Remove the carried figures from `values`, and return those that changed."""
        carried = {name: values.pop(name) for name in list(values) if _is_carried(name)}
        news = {name: v for name, v in carried.items() if self.shown.get(name) != str(v)}
        self.shown.update((name, str(value)) for name, value in news.items())
        return news


def _is_carried(name: str) -> bool:
    prefixed = name.startswith(("val_", "val/", "valid", "eval", "test_", "test/"))
    return prefixed or name.endswith(("_epoch", "/val", "/valid", "_val"))

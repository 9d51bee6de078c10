"""A loss that has stopped falling. Healthy runs do that too, so it is only information."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from runwatch.findings.advice.wording import advise
from runwatch.findings.curves.scan import MetricScan
from runwatch.findings.detector import Detector, step_evidence
from runwatch.findings.trend import series_trend
from runwatch.model.advice import Sentence
from runwatch.model.findings import Finding
from runwatch.model.steps import Series, StepTable
from runwatch.runs.run import RunData

_GROWTH = 1.25  # the run is judged anew each time it has grown by this much, so nothing flaps
_ADVICE = (
    Sentence("That is usual for diffusion.", when=("model=diffusion",)),
    Sentence("That is usual late in a run.", unless=("model=diffusion",)),
    Sentence("Judge by the evaluation loss or by samples."),
)


@dataclass(frozen=True, slots=True)
class _Plateau:
    next_check_at: int
    records: range | None = None
    active: bool = False


@dataclass
class LossPlateau(Detector):
    kind = "loss_plateau"

    records: int = 1000  # before the first check

    def __post_init__(self) -> None:
        self._scan = MetricScan("loss", _advance, _Plateau(max(100, int(self.records))))

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        if run.has_policy_loss:
            return
        plateau = self._scan.update(run.timeline.current)
        if records := plateau.records:
            first, last = map(int, self._scan.series.x[[records[0], records[-1]]])
            yield Finding(
                kind="loss_plateau",
                severity="info",
                summary=f"The loss shows no clear change from step {first:,} to step {last:,}",
                advice=advise(_ADVICE, run),
                evidence=step_evidence(run, first),
                step=first,
                active=plateau.active,
            )


def _advance(plateau: _Plateau, loss: Series, begin: int, table: StepTable) -> _Plateau:
    while (stop := plateau.next_check_at) <= len(loss):
        start = plateau.records.start if plateau.records and plateau.active else stop // 2
        trend = series_trend("loss", Series(loss.x[start:stop], loss.y[start:stop]))
        plateau = replace(plateau, next_check_at=int(stop * _GROWTH), active=False)
        if trend.verdict == "flat":
            plateau = replace(plateau, records=range(start, stop), active=True)
    return plateau

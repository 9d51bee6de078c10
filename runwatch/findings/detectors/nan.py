"""A loss that is NaN or infinite."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runwatch.findings.detector import Detector, quoted
from runwatch.model.findings import Finding
from runwatch.runs.run import RunFacts


@dataclass
class NanLoss(Detector):
    kind = "nan"

    def check(self, run: RunFacts, now: float) -> Iterator[Finding]:
        loss = run.timeline.current.series("loss")
        broken = ~np.isfinite(loss.y)
        if not broken.any():
            return
        lasting = bool(broken[-1])
        finite = np.flatnonzero(~broken)
        row = (finite[-1] + 1 if len(finite) else 0) if lasting else int(broken.argmax())
        step = int(loss.x[row])
        word = "NaN" if np.isnan(loss.y[row]) else "infinite"
        if lasting:
            before = f"; before that it was {loss.y[row - 1]:.4g}" if row else ", its first"
            summary = f"The loss has been {word} since step {step}{before}"
        else:
            summary = f"The loss was {word} at step {step} ({broken.sum()} in all) and recovered"
        yield Finding(
            kind="nan",
            severity="critical" if lasting else "warning",
            summary=summary,
            advice=(
                "Resume from a checkpoint before that step. If it fails at the same step again, "
                "look at that batch; if not, lower the learning rate or clip the gradients."
            ),
            evidence=quoted(run, *loss.x[max(row - 1, 0) : row + 1]),
            step=step,
            active=lasting,
        )

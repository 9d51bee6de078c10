"""Is it converging?"""

from collections.abc import Sequence

from runwatch.model.findings import Finding
from runwatch.model.snapshot import Trend
from runwatch.model.steps import StepTable


def trend_of(table: StepTable, findings: Sequence[Finding], policy_loss: bool) -> Trend | None:
    return None

"""Each format against its approved file."""

from pathlib import Path

import pytest

from runwatch.reports.formats import format_for, render
from tests.support import snapshots
from tests.support.golden import assert_as_approved

CASES = {
    "healthy.txt": snapshots.healthy(),
    "troubled.txt": snapshots.troubled(),
    "hung.txt": snapshots.hung(),
    "hung.md": snapshots.hung(),
    "per_rank.txt": snapshots.per_rank(),
    "saved_log.txt": snapshots.saved_log(),
    "no_runs.txt": snapshots.no_runs(),
    "troubled.md": snapshots.troubled(),
    "troubled.json": snapshots.troubled(),
    "troubled.csv": snapshots.troubled(steps=4),
    "nan_loss.csv": snapshots.nan_loss(),
}


@pytest.mark.parametrize("name", CASES)
def test_report_is_as_approved(name):
    golden = Path(__file__).with_name("golden") / name
    assert_as_approved(render(CASES[name], format_for(name)), golden)

"""The settings and versions that two runs both state, with different values."""

from collections.abc import Mapping

from runwatch.model.comparison import Difference
from runwatch.model.job_config import VERSIONS
from runwatch.model.snapshot import Run


def differences(run: Run, baseline: Run) -> tuple[Difference, ...]:
    ours, theirs = run.printed_settings(), baseline.printed_settings()
    # What a log's head printed may not hold for a later launch.
    if run.restarts or baseline.restarts or not ours.keys() & theirs.keys():
        printed = _differing(run.settings, baseline.settings)
    else:
        printed = _differing(ours, theirs)
    told = {(each.value, each.baseline) for each in printed}
    versions = _differing(run.versions, baseline.versions)
    return (*printed, *(each for each in versions if (each.value, each.baseline) not in told))


def _differing(ours: Mapping[str, object], theirs: Mapping[str, object]) -> list[Difference]:
    shared = ((name, str(ours[name]), str(theirs[name])) for name in ours if name in theirs)
    return [
        Difference(name, a, b) for name, a, b in shared if _meaning(name, a) != _meaning(name, b)
    ]


def _meaning(name: str, text: str) -> float | str:
    word = text.lower().replace(" ", "")
    if word in ("none", "null", "nan"):
        return "none"
    if name in VERSIONS or "version" in name.lower():  # 2.10 is not 2.1
        return word
    try:
        return float(word)
    except ValueError:
        return word

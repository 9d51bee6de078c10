"""Whether a run had long stopped making steps when it was ended, by the logs' own times."""

from collections.abc import Sequence
from datetime import datetime, timezone

import numpy as np

from runwatch.findings.causes.faults import Fault
from runwatch.findings.detector import quoted
from runwatch.logs.timestamps import find_stamp
from runwatch.model.findings import Finding
from runwatch.model.records import ELAPSED
from runwatch.model.steps import Floats
from runwatch.model.units import duration
from runwatch.runs.run import RunFacts

_LEAST_SILENCE_S = 600.0
_LEAST_PAUSE_S = 3600.0  # when an evaluation or a checkpoint had begun
_GAPS = 20
_SKEW_S = 60.0
_YEARLESS_FROM_S = 9e8  # a smaller figure is a bar's elapsed time, not a stamp with no year


def standstill(run: RunFacts, faults: Sequence[Fault]) -> Finding | None:
    endings = [fault for fault in faults if fault.signature.interrupts]
    endings.sort(key=lambda fault: not fault.log.tracks)
    stamped = ((fault, stamp) for fault in endings if (stamp := find_stamp(fault.line.raw)))
    ending, stamp = next(stamped, (None, None))
    times = _step_times(run)
    if ending is None or stamp is None or len(times) < 2 or run.completed or run.step is None:
        return None
    silence_s = _in_one_year(stamp.seconds) - _in_one_year(float(times[-1]))
    usual_s = float(times[-1] - times[0]) / (len(times) - 1)
    marks = {log.last_mark.kind for log in run.logs if log.last_mark and log.tracks}
    pauses = {log.last_mark.kind for log in run.logs if log.last_mark} - {"start"}
    least_s = _LEAST_PAUSE_S if pauses else _LEAST_SILENCE_S
    if "start" in marks or silence_s < max(least_s, _GAPS * usual_s):
        return None
    hours = round(silence_s / 3600)
    if 0 < hours <= 14 and -_SKEW_S <= silence_s - 3600 * hours <= _SKEW_S + 3 * usual_s:
        return None  # the two lines may be in different time zones
    return Finding(
        kind="hang",
        severity="critical",
        summary=(
            f"No step for {duration(silence_s)} after step {run.step:,}, where one was due every "
            f"{duration(usual_s)}, until the job was ended; the logs single out no rank"
        ),
        advice="More time would not help. Rerun, and take the stacks with --stacks while it hangs.",
        evidence=(*quoted(run, run.step), *ending.evidence),
        step=run.step + 1,
        from_error=True,
    )


def _step_times(run: RunFacts) -> Floats:
    tracks = (track for log in run.logs for track in log.tracks.values() if len(track.table))
    track = max(tracks, key=lambda each: int(each.table.steps[-1]), default=None)
    if track is None:
        return np.empty(0)
    table = track.table.view().rows(slice(-20, None))
    times = table.times if np.isfinite(table.times[-1]) else table.series(ELAPSED).y
    return times[times > _YEARLESS_FROM_S]


def _in_one_year(seconds: float) -> float:
    """torchrun's stamps have no year."""
    return datetime.fromtimestamp(seconds, timezone.utc).replace(year=2000).timestamp()

"""Tell a later stage of a log, such as DPO after SFT, from a restart, and give each its logs."""

from collections.abc import Iterable, Sequence

from runwatch.model.metric_names import is_evaluation
from runwatch.model.records import ELAPSED, UNKNOWN_WRITER
from runwatch.model.steps import METRICS, Series
from runwatch.model.text import sanitize
from runwatch.runs.agreement import agreeing_steps
from runwatch.runs.log import Log
from runwatch.runs.step_track import FIRST_RECORDS, StepTrack
from runwatch.runs.table import LINE

# An option turns these on or off, whatever is being trained.
_COMMON_METRICS = {*METRICS, ELAPSED, LINE} - {"reward"}
_COMPARED_ROWS = 256


def is_new_stage(earlier: Log, later: Log) -> bool:
    """Whether `later` starts from its first step, with other metrics or another total."""
    old, new = _lead(earlier), _lead(later)
    if not (old and new and old.first_records and _starts_from_first_step(new, old)):
        return False
    if not earlier.finished and min(new.first_records) >= old.table.steps[-1]:
        return False
    return _has_other_metrics(new, old) or _has_other_total(later, earlier, old)


def first_step(log: Log) -> int:
    track = _lead(log)
    return min(track.first_records, default=0) if track else 0


def logs_by_stage(logs: Sequence[Log]) -> list[list[Log]]:
    """A launch's logs, as their latest stages, divided among its runs. The oldest comes first."""
    stages = max((log.file.stages for log in logs), key=len, default=[])
    if len(stages) < 2:
        return [list(logs)]
    runs: list[list[Log]] = [[] for _ in stages]
    for log in logs:
        if len(log.file.stages) == 1:
            runs[_stage_of(log, stages)].append(log)
        else:
            for run, stage in zip(runs, log.file.stages, strict=False):
                run.append(stage)
    return runs


def _stage_of(log: Log, stages: Sequence[Log]) -> int:
    """For a file of one stage, such as a metric file. With nothing to go by, it is the latest's."""
    losses = _first_losses(log)
    same_losses = [
        n for n, each in enumerate(stages) if agreeing_steps(losses, _first_losses(each))
    ]
    total = log.total_steps if log.tracks else None
    same_total = [n for n, each in enumerate(stages) if total and each.total_steps == total]
    return (same_losses or same_total or [len(stages) - 1])[-1]


def _first_losses(log: Log) -> Series:
    track = _lead(log) or StepTrack(log.id, UNKNOWN_WRITER)
    return track.table.view().rows(slice(_COMPARED_ROWS)).series("loss")


def _lead(log: Log) -> StepTrack | None:
    tracks = log.tracks.values()
    return max(tracks, key=lambda track: (len(track.first_records), len(track.table)), default=None)


def _starts_from_first_step(new: StepTrack, old: StepTrack) -> bool:
    steps, old_steps = sorted(new.first_records), sorted(old.first_records)
    if len(steps) == 1 and steps[0] == old_steps[0]:
        steps = old_steps
    # After a resume, a first record comes at least one interval later than this.
    return bool(steps) and (steps[0] <= 1 or (len(steps) > 1 and steps[0] <= steps[1] - steps[0]))


def _has_other_metrics(new: StepTrack, old: StepTrack) -> bool:
    new_names = _telling(name for names in new.first_records.values() for name in names)
    if new_names - old.table.view().columns.keys():
        return True
    in_every_old_record = _telling(frozenset.intersection(*old.first_records.values()))
    return len(new.first_records) == FIRST_RECORDS and bool(in_every_old_record - new_names)


def _telling(names: Iterable[str]) -> set[str]:
    trained = {name for name in names if not is_evaluation(name)}
    return {sanitize(name) for name in trained - _COMMON_METRICS}


def _has_other_total(later: Log, earlier: Log, old: StepTrack) -> bool:
    total, old_total = later.total_steps, earlier.total_steps
    if not total or not old_total or total == old_total:
        return False
    # A launch that broke off is often repeated with another batch size, so other epoch lengths.
    came_to_its_end = (
        earlier.finished or max(earlier.bar_step or 0, old.table.steps[-1]) >= old_total
    )
    return bool(came_to_its_end) or "epoch" not in old.table.view().columns

"""Tell which run saved each checkpoint that was found in a folder."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.checkpoint_names import folder_of_log
from runwatch.model.readings import CheckpointReading, FoundCheckpoint
from runwatch.model.text import sanitize
from runwatch.runs.checkpoints import MIN_SHARE_OF_STEP
from runwatch.runs.run import RunData

_MAX_PLACES = 8192
_CLOCK_SLACK_S = 2.0
_LAST_SAVE_S = 120.0  # a save that prints nothing may outlast the log's last line
_PAUSE_FACTOR = 1.5  # evaluations and saves make a run longer than its steps

_Place = tuple[str | None, int | str]  # a host, and a launcher's id or a log's folder


class CheckpointFolders:
    """The latest look at each folder.

    A run is credited with a checkpoint that was written while it ran, at a step that it made,
    unless that is true of another run too. An older one, just below its first step, is the one
    that it resumed from.
    """

    def __init__(self) -> None:
        self._found: dict[_Place, tuple[FoundCheckpoint, ...]] = {}

    def update(self, reading: CheckpointReading) -> None:
        place = (reading.host, reading.launcher_pid or reading.folder)
        self._found.pop(place, None)
        self._found[place] = tuple(replace(f, path=sanitize(f.path)) for f in reading.found)
        if len(self._found) > _MAX_PLACES:
            del self._found[next(iter(self._found))]

    def assign(self, runs: Sequence[RunData]) -> None:
        if not self._found:
            return
        claims: dict[RunData, list[FoundCheckpoint]] = {}
        for run in runs:
            if found := list(self._near(run)):
                claims[run] = _saved_by(run, found)
                run.checkpoints.set_found_resume(_loaded_by(run, found))
        # A metric file that was not matched with its log is no rival of that log.
        rivals = (run for run in claims if not all(log.is_metric_file for log in run.logs))
        claimants = Counter(each for run in rivals for each in claims[run])
        for run, found in claims.items():
            own = [each for each in found if claimants[each] <= 1]
            run.checkpoints.set_found([Checkpoint(f.step, f.path, f.saved_at) for f in own])

    def _near(self, run: RunData) -> Iterator[FoundCheckpoint]:
        places: set[_Place] = {(member.host, member.process.launcher_pid) for member in run.members}
        if not run.job:
            places = {(log.id.host, folder_of_log(log.id.path)) for log in run.logs}
        for place in places:
            yield from self._found.get(place, ())


def _saved_by(run: RunData, found: list[FoundCheckpoint]) -> list[FoundCheckpoint]:
    began_at, ended_at = _span(run)
    step, first = run.shown_step, run.first_step
    counts_steps = step is not None and not run.steps_are_record_numbers
    spacing = run.record_spacing
    least_step = partial(_least_step, step or 0, run.stepped_at, run.pace_s)
    saved = []
    for each in found:
        in_time = began_at <= each.saved_at <= ended_at
        # A job's own folder is evidence enough, and its log may lag behind.
        in_steps = counts_steps and (first or 0) - spacing < each.step <= (step or 0) + spacing
        is_whole = each.confirmed or run.completed or (counts_steps and each.step < (step or 0))
        if (
            in_time
            and is_whole
            and (in_steps or run.job)
            and each.step >= least_step(each.saved_at)
        ):
            saved.append(each)
    return saved


def _least_step(step: int, stepped_at: float | None, pace_s: float | None, at: float) -> float:
    """A lower number, saved at that time, is another run's or counts epochs."""
    if stepped_at is None or not pace_s:
        return 0
    steps_since = (max(stepped_at - at, 0) + _CLOCK_SLACK_S) / pace_s
    return MIN_SHARE_OF_STEP * (step - steps_since)


def _loaded_by(run: RunData, found: list[FoundCheckpoint]) -> Checkpoint | None:
    first, spacing = run.first_step, run.record_spacing
    if first is None or first <= spacing + 1 or run.steps_are_record_numbers:
        return None
    began_at = run.job.launched_at if run.job else _span(run)[1]
    older = [f for f in found if f.saved_at < began_at and first - spacing <= f.step < first]
    loaded = max(older, key=lambda each: each.step, default=None)
    return Checkpoint(loaded.step, loaded.path) if loaded else None


def _span(run: RunData) -> tuple[float, float]:
    """Between which times it can have saved."""
    if run.job:
        ended_at = run.ended_at or float("inf")
        return run.job.launched_at - _CLOCK_SLACK_S, ended_at + _CLOCK_SLACK_S
    last_write = max(log.modified_at for log in run.logs)
    steps = (run.shown_step or 0) - (run.first_step or 0)
    length_s = _PAUSE_FACTOR * steps * (run.pace_s or 0)
    return last_write - length_s - _LAST_SAVE_S, last_write + _LAST_SAVE_S

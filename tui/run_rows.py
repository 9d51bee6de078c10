"""A snapshot's runs as rows, worked out once for all the views that list or count them."""

from runwatch.model.snapshot import UNDERWAY, Run, Snapshot
from runwatch.outputs.reports.run_list import RunRow, run_row


class RunRows:
    def __init__(self) -> None:
        self._snapshot = Snapshot(0)
        self._rows: dict[str, RunRow] = {}

    def of(self, snapshot: Snapshot) -> list[RunRow]:
        """In the snapshot's order."""
        before = self._snapshot
        if snapshot is not before:
            alike = (snapshot.loading, snapshot.problems) == (before.loading, before.problems)
            kept = self._rows if alike else {}
            self._rows = {run.id: _row(run, snapshot, kept.get(run.id)) for run in snapshot.runs}
            self._snapshot = snapshot
        return list(self._rows.values())


def _row(run: Run, snapshot: Snapshot, earlier: RunRow | None) -> RunRow:
    """The verdict on a run that is underway depends on the time too."""
    if earlier and earlier.run is run and run.state not in UNDERWAY:
        return earlier
    return run_row(run, snapshot)


rows_of = RunRows().of


def resumed_ids(snapshot: Snapshot) -> set[str]:
    """The launches that a later one has taken over. Their failures no longer need anyone."""
    continued = {run.continues for run in snapshot.runs}
    continued.update(run_id for training in snapshot.trainings for run_id in training.runs[:-1])
    return {run.id for run in snapshot.runs if run.id in continued and run.state not in UNDERWAY}


def others_in_trouble(snapshot: Snapshot, run: Run | None) -> list[RunRow]:
    """The worst first."""
    if run is None or len(snapshot.runs) < 2:
        return []
    left_out = resumed_ids(snapshot) | {run.id}
    rows = [row for row in rows_of(snapshot) if row.in_trouble and row.run.id not in left_out]
    return sorted(rows, key=lambda row: row.urgency)


def only_run(snapshot: Snapshot) -> str | None:
    """The id of the one run that there is, or of the latest launch of the one training."""
    if len(snapshot.runs) == 1:
        return snapshot.runs[0].id
    ids = {run.id for run in snapshot.runs}
    if len(snapshot.trainings) == 1 and ids == set(snapshot.trainings[0].runs):
        return snapshot.trainings[0].runs[-1]
    return None

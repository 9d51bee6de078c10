"""Find the moment at which things went wrong in a replay."""

from runwatch.model.snapshot import Snapshot


class FailureFinder:
    """Sees each moment's snapshot, in order."""

    def __init__(self) -> None:
        self.seen = 0
        self.from_the_start = False  # the first full look already showed a failure
        self._known: tuple[set[str], set[tuple[str, str]]] | None = None
        self._last_stop: int | None = None
        self._first_alarm: int | None = None

    @property
    def moment(self) -> int | None:
        """When a run last died or hung; failing that, when the first critical finding began."""
        return self._first_alarm if self._last_stop is None else self._last_stop

    def see(self, snapshot: Snapshot) -> None:
        stopped = {run.id for run in snapshot.runs if run.cause}
        findings = [("", f) for f in snapshot.findings]
        findings += [(run.id, f) for run in snapshot.runs for f in run.findings]
        alarms = {(id, f.kind) for id, f in findings if f.active and f.severity == "critical"}
        if self._known is not None:
            if stopped - self._known[0]:
                self._last_stop = self.seen
            if alarms - self._known[1] and self._first_alarm is None:
                self._first_alarm = self.seen
            self._known = stopped, alarms
        elif not snapshot.loading:
            self.from_the_start = bool(stopped or alarms)
            self._known = stopped, alarms
        self.seen += 1

"""Which critical findings are news: those that begin while the user watches."""

from runwatch.model.findings import Finding
from runwatch.model.snapshot import Snapshot

_Incident = tuple[str, str]  # the run or host, and the kind of finding


class Alarm:
    def __init__(self) -> None:
        self._armed = False  # what the first reading of the logs turns up is old
        self._known: set[_Incident] = set()
        self._announced: dict[_Incident, Finding] = {}

    @property
    def headline(self) -> str | None:
        """The newest announced incident that still lasts."""
        for (where, _), finding in reversed(self._announced.items()):
            return f"{finding.summary} ({where})"
        return None

    def rings_for(self, snapshot: Snapshot) -> bool:
        current = _incidents(snapshot)
        begun = [incident for incident in current if incident not in self._known]
        # A finding that takes another's place is a better diagnosis of the same incident.
        replaced = {where for where, _ in self._known - current.keys()}
        told = {where for where, _ in self._announced}
        news = [(where, kind) for where, kind in begun if self._armed and where not in replaced]
        renamed = [(where, kind) for where, kind in begun if where in replaced & told]
        lasting = (*self._announced, *renamed, *news)
        self._announced = {each: current[each] for each in lasting if each in current}
        self._known = set(current)
        self._armed |= not snapshot.loading
        return bool(news)


def _incidents(snapshot: Snapshot) -> dict[_Incident, Finding]:
    of_hosts = [(finding.host or "cluster", finding) for finding in snapshot.findings]
    of_runs = [
        (run.id, finding)
        for run in snapshot.runs
        for finding in run.findings
        if finding.severity == "critical" and finding not in snapshot.findings
    ]
    return {
        (where, finding.kind): finding
        for where, finding in reversed(of_runs + of_hosts)  # the cause is first, and should win
        if finding.active and finding.severity == "critical"
    }

"""When to ask the hosts for a run's side evidence. Nothing is asked about a healthy run."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from runwatch.evidence.kind import Socket, all_kinds
from runwatch.model.readings import EvidenceRequest, Occasion
from runwatch.model.snapshot import RunState
from runwatch.runs.job import JobMember
from runwatch.runs.run import RunData

# Dumps are written late: some seconds after a failure, and many minutes into a stall.
_PAUSES_S = (5, 15, 60, 240, 600, 1200)

_Condition = tuple[Occasion, bool, bool]  # and whether a rank lives, and whether there are errors


@dataclass(slots=True)
class _Asked:
    times: int = 0
    at: float = 0.0

    def is_due(self, now: float) -> bool:
        if self.times > len(_PAUSES_S):
            return False
        return not self.times or now - self.at >= _PAUSES_S[self.times - 1]


class EvidenceSchedule:
    """Asks at once when a run stalls or fails, and then a few more times, ever more seldom.

    It begins anew when the first error comes and when the last rank goes, as both bring new files.
    """

    def __init__(self) -> None:
        self._asked: dict[RunData, dict[_Condition, _Asked]] = {}

    def due(
        self,
        states: Mapping[RunData, RunState],
        now: float,
        network_failed: Container[RunData] = (),
    ) -> list[EvidenceRequest]:
        before, self._asked = self._asked, {}
        requests: list[EvidenceRequest] = []
        for run, state in states.items():
            if run.job is None or state not in ("stalled", "failed"):
                continue
            occasion: Occasion = "stalled" if state == "stalled" else "failed"
            conditions = self._asked[run] = before.get(run, {})
            asked = conditions.setdefault((occasion, run.alive, run.has_errors), _Asked())
            if asked.is_due(now):
                asked.times, asked.at = asked.times + 1, now
                requests += requests_for(run, occasion, turn=asked.times - 1)
            if state == "failed" and run in network_failed:  # Once: a later flap is not of it.
                asked = conditions.setdefault(("network_failed", False, False), _Asked())
                requests += () if asked.times else requests_for(run, "network_failed")
                asked.times = 1
        return requests


def requests_for(run: RunData, occasion: Occasion, turn: int = 0) -> Iterator[EvidenceRequest]:
    """A socket answers for the whole job, so the hosts take turns at it."""
    by_host: defaultdict[str, list[JobMember]] = defaultdict(list)
    for member in run.members:
        by_host[member.host].append(member)
    for number, (host, members) in enumerate(by_host.items()):
        has_turn = number == turn % len(by_host)
        vendors = {member.device.vendor for member in members if member.device}
        kinds = tuple(
            name
            for name, kind in all_kinds().items()
            if occasion in kind.occasions and (not vendors or kind.vendor in (None, *vendors))
            if has_turn or not isinstance(kind.place, Socket)
        )
        if kinds:
            pids = tuple(member.process.pid for member in members)
            devices = tuple(member.device.index if member.device else None for member in members)
            yield EvidenceRequest(host, pids, kinds, devices)

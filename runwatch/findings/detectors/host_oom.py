"""A rank that the kernel killed for lack of host memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runwatch.findings.detector import Detector
from runwatch.findings.machine.debouncer import MAX_EVIDENCE
from runwatch.findings.machine.periodic import rank_numbers, single_host
from runwatch.model.findings import Evidence, Finding
from runwatch.model.system import CgroupKill
from runwatch.model.units import counted, gib, named_ranks
from runwatch.runs.job import JobMember
from runwatch.runs.run import RunData

_CLOCK_SLACK_S = 60.0
_EXIT_S = 10.0  # a large process takes a while to give its memory back
_ADVICE = (
    "Use fewer data loader workers, offload less to the host, save sharded "
    "checkpoints, or raise the job's memory limit."
)


class _Exit(NamedTuple):
    """A rank's process that went about when its cgroup counted a kill."""

    member: JobMember
    pid: int
    at: float
    kill: CgroupKill


@dataclass
class HostOutOfMemory(Detector):
    kind = "host_oom"
    reads_steps = False

    def __post_init__(self) -> None:
        # Kept, because a rank that is restarted no longer says when it went.
        self._exits: dict[tuple[str, int], _Exit] = {}

    def check(self, run: RunData, now: float) -> Iterator[Finding]:
        named = list(self._from_kernel_log(run, now))
        yield from named
        # The kernel's log names the victim, which a count cannot.
        told = {finding.active for finding in named}
        yield from (each for each in self._from_cgroups(run) if each.active not in told)

    def _from_cgroups(self, run: RunData) -> Iterator[Finding]:
        if not run.completed:
            for each in _exits_at_kills(run):
                self._exits.setdefault((each.member.host, each.pid), each)
        if not self._exits:
            return
        gone = {(member.host, member.process.pid) for member in run.members if member.gone_at}
        current = [each for key, each in self._exits.items() if key in gone]
        past = [each for key, each in self._exits.items() if key not in gone]
        if current:
            yield self._cgroup_finding(current, active=True)
        if past:
            yield self._cgroup_finding(past, active=False)

    def _cgroup_finding(self, exits: list[_Exit], active: bool) -> Finding:
        first_at = min(each.at for each in exits)
        first = [each for each in exits if each.at == first_at]
        # The launcher stops the others soon after, so only a rank that went alone is named.
        ranks = rank_numbers([first[0].member]) if len(first) == 1 else ()
        host = single_host(each.member.host for each in exits)
        where = f" on {host}" if host else ""
        who = named_ranks(ranks) if ranks else "the job's ranks"
        quotes = dict.fromkeys(map(_quote_count, exits))
        return Finding(
            kind=self.kind,
            severity="critical" if active else "warning",
            summary=f"The kernel killed a process{where} for lack of host memory as {who} ended",
            advice=_ADVICE,
            evidence=tuple(map(Evidence, quotes))[:MAX_EVIDENCE],
            ranks=ranks,
            host=host,
            active=active,
        )

    def _from_kernel_log(self, run: RunData, now: float) -> Iterator[Finding]:
        kills = {host.name: host.issues.kills for host in run.hosts.values() if host.issues.kills}
        if not kills or run.job is None:
            return
        killed = [
            (member, line, pid == member.process.pid)
            for member in run.members
            if member.host in kills
            for pid in (member.process.pid, *member.former_pids)
            if (line := kills[member.host].get(pid))
            and run.job.launched_at <= line.at <= (member.gone_at or now) + _CLOCK_SLACK_S
        ]
        for active in (True, False):  # past, once the rank has a new process
            if not (group := [(m, line) for m, line, current in killed if current == active]):
                continue
            ranks, host = rank_numbers(m for m, _ in group), single_host(m.host for m, _ in group)
            where = f" on {host}" if host else ""
            yield Finding(
                kind=self.kind,
                severity="critical" if active else "warning",
                summary=f"The kernel killed {named_ranks(ranks)}{where} for lack of host memory",
                advice=_ADVICE,
                evidence=tuple(
                    Evidence(f"{m.host} kernel: {k.text}") for m, k in group[:MAX_EVIDENCE]
                ),
                ranks=ranks,
                host=host,
                active=active,
            )


def _exits_at_kills(run: RunData) -> Iterator[_Exit]:
    kills = {h.name: h.issues.cgroup_kills for h in run.hosts.values() if h.issues.cgroup_kills}
    # The count and the ranks are each read once an interval, in either order.
    earliest, latest = -2 * run.interval_s, run.interval_s + _EXIT_S
    for member in run.members if kills else ():
        ends = [(member.process.pid, member.gone_at)]
        if member.former_pids:  # it may have been restarted between two readings
            ends.append((member.former_pids[-1], member.process.started_at))
        for pid, ended_at in ends:
            if ended_at is None:
                continue
            for read_at, kill in kills.get(member.host, ()):
                if earliest <= ended_at - read_at <= latest and pid in kill.pids:
                    yield _Exit(member, pid, ended_at, kill)


def _quote_count(ended: _Exit) -> str:
    kill = ended.kill
    limit = f"; its limit is {gib(kill.limit_bytes)} GiB" if kill.limit_bytes else ""
    return f"{ended.member.host}: the job's cgroup counted {counted(kill.count, 'OOM kill')}{limit}"

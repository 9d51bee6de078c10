"""Find the ranks that a report names by their node's address and their process id."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from runwatch.evidence.report import RankReport
from runwatch.runs.job import JobMember


def with_ranks(reports: Sequence[RankReport], members: Sequence[JobMember]) -> list[RankReport]:
    """The reports of one answer about the whole job, each with its rank where that is sure."""
    world_size = max((member.process.world_size or 0 for member in members), default=0)
    hosts = _hosts_by_address(reports, members) if len(members) >= world_size else {}
    ranks = {(each.host, _own_pid(each)): each.process.rank for each in members}
    numbers_are_ranks = _numbers_are_ranks(reports, members, world_size)
    named = []
    for report in reports:
        identity = report.identity
        rank = ranks.get((hosts.get(identity.node_address, ""), identity.pid or 0))
        if rank is None and numbers_are_ranks:
            rank = _number_in_whole_job(report, world_size)
        named.append(replace(report, identity=replace(identity, rank=rank)))
    return named


def _own_pid(member: JobMember) -> int:
    return member.process.container_pid or member.process.pid


def _hosts_by_address(
    reports: Sequence[RankReport], members: Sequence[JobMember]
) -> dict[str | None, str]:
    """An address is that of the one host which has all the process ids that are named at it."""
    hosts_with: defaultdict[int | None, set[str]] = defaultdict(set)
    for member in members:
        hosts_with[_own_pid(member)].add(member.host)
    fitting: dict[str | None, set[str]] = {}
    for identity in (report.identity for report in reports if report.identity.node_address):
        hosts = hosts_with[identity.pid]
        fitting[identity.node_address] = fitting.get(identity.node_address, hosts) & hosts
    return {address: min(hosts) for address, hosts in fitting.items() if len(hosts) == 1}


def _number_in_whole_job(report: RankReport, world_size: int) -> int | None:
    return next((m.rank_in_group for m in report.memberships if m.size == world_size), None)


def _numbers_are_ranks(
    reports: Sequence[RankReport], members: Sequence[JobMember], world_size: int
) -> bool:
    """A group of the whole job is in rank order, unless a process id shows otherwise."""
    pids = {each.process.rank: _own_pid(each) for each in members}
    for report in reports:
        number, pid = _number_in_whole_job(report, world_size), report.identity.pid
        if number is not None and pid is not None and pids.get(number, pid) != pid:
            return False
    return True

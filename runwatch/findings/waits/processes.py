"""Merge reports into processes, and find a process by what its peers call it."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from runwatch.evidence.report import Fault, Membership, Peer, RankReport, Wait


@dataclass(slots=True, eq=False)
class Process:
    """All that the reports say of one process."""

    rank: int | None = None
    host: str | None = None
    pid: int | None = None
    device: int | None = None
    addresses: set[str] = field(default_factory=set)
    memberships: dict[str, Membership] = field(default_factory=dict)
    waits: list[Wait] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    has_report: bool = True  # else it is known only from its peers
    alias: str = "a process"  # what to call it if nothing else is known
    named_as: tuple[str, int] | None = None  # a group and its number there, if that is all


class Processes:
    """Every process that reported, and those that they name."""

    def __init__(
        self, reports: Iterable[tuple[str | None, RankReport]], world_size: int = 0
    ) -> None:
        """Each report comes with its host."""
        self._all_ranks = tuple(range(world_size))
        self.reporting = [_merged(alike) for alike in _by_process(_of_last_launch(reports))]
        self.groups: defaultdict[str, list[Process]] = defaultdict(list)
        self._ranks_in: dict[str, tuple[int, ...]] = {}
        self._known: dict[Hashable, Process] = {}
        self._at_address: defaultdict[str, list[Process]] = defaultdict(list)
        for process in self.reporting:
            self._index(process)

    def of_rank(self, rank: int) -> Process:
        return self._known.setdefault(rank, Process(rank, has_report=False))

    def of_peer(self, group: str | None, peer: Peer, host: str | None = None) -> Process:
        """A number in a group is no rank, unless the group lists its members.

        An address inside a server recurs on every server, so means the one on `host`.
        """
        if peer.rank is not None:
            return self.of_rank(peer.rank)
        owners = self._at_address.get(peer.address or "", [])
        if len(owners) > 1:
            owners = [each for each in owners if each.host == host]
        if len(owners) == 1:
            return owners[0]
        number, ranks = peer.rank_in_group, self._ranks_in.get(group or "", ())
        if number is not None and 0 <= number < len(ranks):
            return self.of_rank(ranks[number])
        if (group, number) in self._known:
            return self._known[group, number]
        alias = (
            f"the process at {peer.address}"
            if peer.address
            else f"member {number} of {group or 'a group'}"
        )
        unseen = Process(has_report=False, alias=alias)
        if number is not None and not peer.address:
            unseen.named_as = group or "a group", number
        return self._known.setdefault(peer.address or (group, number), unseen)

    def absent_from(self, group: str) -> list[Process]:
        """The members of which no report tells how far they came there."""
        present = self.groups[group]
        if ranks := self._ranks_in.get(group):
            placed = {each for each in present if each.memberships[group].begun is not None}
            return [each for each in map(self.of_rank, ranks) if each not in placed]
        if len(present) < max((each.memberships[group].size or 0 for each in present), default=0):
            return [Process(has_report=False, alias=f"the other members of {group}")]
        return []

    def _index(self, process: Process) -> None:
        if process.rank is not None:
            self._known[process.rank] = process
        for address in process.addresses:
            self._at_address[address].append(process)
        for group, membership in process.memberships.items():
            self.groups[group].append(process)
            lists = (membership.members, self._all_ranks if membership.spans_job else ())
            self._ranks_in[group] = max(self._ranks_in.get(group, ()), *lists, key=len)
            if membership.rank_in_group is not None:
                self._known[group, membership.rank_in_group] = process


_HostReport = tuple[str | None, RankReport]


def _of_last_launch(reports: Iterable[_HostReport]) -> list[_HostReport]:
    """Without the processes that had fallen silent before another took their device."""
    reports = list(reports)
    times: defaultdict[Hashable, list[float]] = defaultdict(list)
    devices: dict[Hashable, Hashable] = {}
    for host, report in reports:
        identity = report.identity
        if identity.span and identity.pid is not None:
            times[host, identity.pid] += identity.span
            if identity.device is not None and report.memberships:
                devices[host, identity.pid] = host, identity.device, host or identity.rank
    taken_at: dict[Hashable, float] = {}
    for process, device in devices.items():
        began = min(times[process])
        taken_at[device] = max(began, taken_at.get(device, began))
    earlier = {each for each, device in devices.items() if max(times[each]) < taken_at[device]}
    return [(host, each) for host, each in reports if (host, each.identity.pid) not in earlier]


def _by_process(reports: list[_HostReport]) -> Iterable[list[_HostReport]]:
    """Reports that share a key are of one process, unless they give different ranks."""
    parents = list(range(len(reports)))
    ranks = [report.identity.rank for _, report in reports]

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, (host, report) in enumerate(reports):
        for key in _keys(host, report):
            own, other = root(index), root(first_with.setdefault(key, index))
            if ranks[own] is None:
                parents[own] = other
            elif ranks[other] in (None, ranks[own]):
                parents[other] = own
    alike: defaultdict[int, list[_HostReport]] = defaultdict(list)
    for index, each in enumerate(reports):
        alike[root(index)].append(each)
    return alike.values()


def _keys(host: str | None, report: RankReport) -> Iterator[Hashable]:
    identity = report.identity
    if identity.rank is not None:
        yield identity.rank
    if identity.pid is not None:
        yield "pid", host, identity.pid
    if identity.device is not None and host is not None:
        yield "device", host, identity.device
    yield from ((host, address) for address in identity.addresses)


def _merged(reports: list[_HostReport]) -> Process:
    process = Process()
    for host, report in reports:
        identity = report.identity
        process.host = process.host or host
        process.pid = process.pid or identity.pid
        process.rank = identity.rank if process.rank is None else process.rank
        process.device = identity.device if process.device is None else process.device
        process.addresses |= identity.addresses
        process.waits += report.waits
        process.faults += report.faults
        for membership in report.memberships:
            known = process.memberships.get(membership.group)
            process.memberships[membership.group] = _furthest(known or membership, membership)
    return process


def _furthest(one: Membership, other: Membership) -> Membership:
    behind, ahead = sorted((one, other), key=lambda each: -1 if each.begun is None else each.begun)
    return replace(
        ahead,
        rank_in_group=behind.rank_in_group if ahead.rank_in_group is None else ahead.rank_in_group,
        size=ahead.size or behind.size,
        members=ahead.members or behind.members,
    )

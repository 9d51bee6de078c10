"""The ports and PCIe links that a run uses, and those that fall short of their peers."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from runwatch.findings.majority import majority
from runwatch.model.devices import MIN_PEERS, is_same_slot
from runwatch.runs.job import JobMember
from runwatch.runs.links import PortHistory, RankLinks
from runwatch.runs.run import RunData


@dataclass(frozen=True, slots=True)
class UsedPort:
    host: str
    history: PortHistory
    members: Sequence[JobMember]


@dataclass(frozen=True, slots=True)
class Capacity:
    """One link's rate or width."""

    host: str
    name: str  # the same for its counterparts on other hosts
    model: str
    value: float
    members: Sequence[JobMember]


def links_of(member: JobMember, run: RunData) -> RankLinks | None:
    links = run.hosts[member.host].links.ranks.get(member.process.pid)
    return links if links and links.read_at >= member.process.launched_at else None


def readings_version(run: RunData) -> tuple[float, int, int]:
    """It changes when the run's links or its ranks' devices are worth another look."""
    hosts = {member.host for member in run.members}
    read_at = max((run.hosts[name].links.read_at for name in hosts), default=0)
    return read_at, len(run.members), sum(member.device is not None for member in run.members)


def used_ports(run: RunData) -> list[UsedPort]:
    hosts = {member.host for member in run.members}
    if len(hosts) == 1 and len(run.members) >= (run.world_size or 0):
        return []  # the traffic beside a job on one host is another's
    users = defaultdict(list)
    for member in run.members:
        if not member.lost_in_reboot and (links := links_of(member, run)):
            for name in links.used_ports:
                users[member.host, name].append(member)
    return [
        UsedPort(host, history, members)
        for (host, name), members in sorted(users.items())
        if (history := run.hosts[host].links.ports.get(name))
    ]


def port_rates(ports: Iterable[UsedPort]) -> Iterator[Capacity]:
    for used in ports:
        port = used.history.latest
        if port.is_up and port.rate_gbit_per_s:
            yield Capacity(used.host, port.name, port.model, port.rate_gbit_per_s, used.members)


def pcie_widths(run: RunData, ports: Iterable[UsedPort]) -> Iterator[Capacity]:
    for used in ports:
        port = used.history.latest
        if port.pcie_width:
            yield Capacity(used.host, port.name, port.model, port.pcie_width, used.members)
    users = defaultdict(list)
    for member in run.members:
        if (device := member.device) and run.hosts[member.host].links.pcie_widths:
            users[member.host, device.index, device.name, device.bus_id].append(member)
    for (host, index, model, bus_id), members in users.items():
        for slot, width in run.hosts[host].links.pcie_widths.items():
            if is_same_slot(bus_id, slot):
                yield Capacity(host, f"device {index}", model or "", width, members)
                break


def below_peers(links: Iterable[Capacity]) -> Iterator[tuple[Capacity, float]]:
    """Each link below most of its model, with their value, unless most hosts are built that way."""
    models = defaultdict(list)
    for link in links:
        models[link.model].append(link)
    for peers in models.values():
        usual = majority([link.value for link in peers]) if len(peers) >= MIN_PEERS else None
        low = [link for link in peers if usual and link.value < usual]
        hosts, low_hosts = (Counter(link.name for link in each) for each in (peers, low))
        for link in low:
            is_by_design = low_hosts[link.name] > max(1, hosts[link.name] / 2)
            if usual and not is_by_design:
                yield link, usual

"""What has happened to a host's ports while we watched, and which ranks use them."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from runwatch.model.links import Links, Port, RankSetup

_MIN_TRAFFIC_BYTES = 1 << 20  # between two readings; an idle port carries management packets
_MAX_RANKS = 2048
_MAX_RISES = 64


@dataclass(frozen=True, slots=True)
class Rise:
    """By how much some counters rose between two readings."""

    since: float
    at: float
    counts: Mapping[str, int]


@dataclass(slots=True)
class PortHistory:
    latest: Port
    read_at: float
    downs: deque[Rise] = field(default_factory=lambda: deque(maxlen=_MAX_RISES))
    errors: deque[Rise] = field(default_factory=lambda: deque(maxlen=_MAX_RISES))

    def update(self, port: Port, at: float) -> None:
        old = self.latest
        # RoCE ports may not count their downs.
        if downs := _rise(old.times_down, port.times_down) or int(old.is_up and port.is_down):
            self.downs.append(Rise(self.read_at, at, {"link_downed": downs}))
        rises = {name: _rise(old.errors.get(name), count) for name, count in port.errors.items()}
        if errors := {name: rise for name, rise in rises.items() if rise}:
            self.errors.append(Rise(self.read_at, at, errors))
        self.latest, self.read_at = port, at


@dataclass(slots=True)
class RankLinks:
    setup: RankSetup
    read_at: float
    used_ports: set[str] = field(default_factory=set)


@dataclass(slots=True)
class LinkHistory:
    """NCCL opens every port, so a rank uses only those that it names or that carry traffic."""

    read_at: float = 0.0
    ports: dict[str, PortHistory] = field(default_factory=dict)
    pcie_widths: Mapping[str, int] = field(default_factory=dict)
    ranks: dict[int, RankLinks] = field(default_factory=dict)  # by pid; they outlive the process

    def update(self, links: Links) -> None:
        if links.at <= self.read_at:
            return
        busy = {port.name for port in links.ports if self._has_carried_traffic(port)}
        for setup in links.ranks:
            for pid in setup.pids:
                self._update_rank(pid, setup, busy, links.at)
        for pid in list(self.ranks)[:-_MAX_RANKS]:
            del self.ranks[pid]
        known, self.ports = self.ports, {}
        for port in links.ports:
            self.ports[port.name] = known.get(port.name) or PortHistory(port, links.at)
            self.ports[port.name].update(port, links.at)
        self.pcie_widths = links.pcie_widths or self.pcie_widths  # unread once the ranks are gone
        self.read_at = links.at

    def _update_rank(self, pid: int, setup: RankSetup, busy: set[str], at: float) -> None:
        rank = self.ranks.pop(pid, None)
        if rank is None or rank.read_at != self.read_at:  # a gap means that the pid was reused
            rank = RankLinks(setup, at)
        else:
            rank.used_ports |= busy.intersection(rank.setup.ports)
        rank.used_ports.update(setup.named_ports)
        rank.setup, rank.read_at = setup, at
        self.ranks[pid] = rank

    def _has_carried_traffic(self, port: Port) -> bool:
        old = self.ports[port.name].latest if port.name in self.ports else port
        received = _rise(old.received_bytes, port.received_bytes)
        return received + _rise(old.sent_bytes, port.sent_bytes) >= _MIN_TRAFFIC_BYTES


def _rise(old: int | None, new: int | None) -> int:
    """A count that was reset adds nothing."""
    return 0 if old is None or new is None else max(0, new - old)

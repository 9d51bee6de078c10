"""A host's RDMA ports and PCIe links, and how its ranks are set up. `None` means unknown."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Port:
    """An InfiniBand or RoCE port. Its counts go back to the driver's start or their last reset."""

    name: str  # as NCCL_IB_HCA writes it: "mlx5_0:1"
    model: str = ""  # its adapter's PCI id and its link layer
    state: str | None = None  # the kernel's word
    rate_gbit_per_s: float | None = None
    pcie_width: int | None = None
    times_down: int | None = None
    errors: Mapping[str, int] = field(default_factory=dict)  # by the counter's name
    received_bytes: int | None = None
    sent_bytes: int | None = None

    @property
    def is_up(self) -> bool:
        return self.state in ("ACTIVE", "ACTIVE_DEFER")

    @property
    def is_down(self) -> bool:
        return self.state is not None and not self.is_up


@dataclass(frozen=True, slots=True)
class RankSetup:
    """What some of a host's ranks have in common."""

    pids: tuple[int, ...]
    ports: tuple[str, ...] = ()  # that they hold open and NCCL_IB_HCA allows
    named_ports: tuple[str, ...] = ()  # those of them that it asks for by name
    settings: Mapping[str, str] | None = None  # NCCL's and HCCL's variables, without secrets
    cann: str | None = None  # its version


@dataclass(frozen=True, slots=True)
class Links:
    at: float
    ports: tuple[Port, ...] = ()
    pcie_widths: Mapping[str, int] = field(default_factory=dict)  # of accelerators, by bus id
    ranks: tuple[RankSetup, ...] = ()

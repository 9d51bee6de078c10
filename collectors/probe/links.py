"""Read InfiniBand and RoCE ports and PCIe widths from /sys, and find the ports that ranks hold."""

import os
import re
import threading
import time
from contextlib import suppress
from typing import Dict, List, Optional, Sequence, Tuple

from .frames import Message
from .procfs import Process, descriptors, read_text
from .rank_setup import cann_version, settings_of
from .system import Counters, counter_rates

_INTERVAL_S = 30.0  # each counter that is read costs a call to the adapter's firmware
_MIN_INTERVAL_S = 10.0
MAX_PORTS = 64
_MAX_PCIE_WIDTH = 32  # a lost device answers 0, 63 or 255
_WORD_BYTES = 4  # the unit of the data counters
_VERBS_FILE = "/dev/infiniband/uverbs"
_ACCELERATOR_CLASSES = ("0x0300", "0x0302", "0x0380", "0x1200")
# Those of the wire. Discards and retransmissions also rise on sound ports, under congestion.
_ERROR_COUNTERS = (
    "symbol_error",
    "port_rcv_errors",
    "link_error_recovery",
    "local_link_integrity_errors",
)
_NUMBER = re.compile(r"[0-9]{1,20}")
_RATE = re.compile(r"([0-9]{1,5}(\.[0-9])?) Gb/sec")
_STATE = re.compile(r"[1-5]: ([A-Z_]{1,16})")


class LinkMeter:
    """`run` reads on a thread of its own, since a sick adapter can block its files."""

    def __init__(self, sys_folder: str = "/sys") -> None:
        self.has_read = threading.Event()
        self._sys = sys_folder
        self._ranks: Dict[int, Process] = {}
        self._ranks_changed = threading.Event()
        self._accelerators: Optional[List[str]] = None
        self._traffic: Counters = {}
        self._rates: List[Optional[float]] = [None, None]
        self._latest: Tuple[float, Optional[Message]] = (0.0, None)
        self._taken: Optional[Message] = None

    def watch(self, ranks: Dict[int, Process]) -> None:
        """A rank's start or end brings the next reading forward: a port may have ended it."""
        before, self._ranks = self._ranks, ranks
        if ranks.keys() != before.keys():
            self._ranks_changed.set()

    def run(self) -> None:
        while True:
            self._ranks_changed.clear()
            self.read(time.monotonic())
            self.has_read.set()
            time.sleep(_MIN_INTERVAL_S)
            self._ranks_changed.wait(_INTERVAL_S - _MIN_INTERVAL_S)

    def read(self, now: float) -> None:
        ranks, ports = list(self._ranks.values()), read_ports(self._sys)
        traffic = {
            port["name"]: (port["received_bytes"], port["sent_bytes"])
            for port in ports
            if None not in (port["received_bytes"], port["sent_bytes"])
        }
        self._rates = counter_rates(self._traffic, traffic, now - self._latest[0])
        self._traffic = traffic
        links = {
            "ports": ports,
            "pcie_widths": self._accelerator_widths() if ranks else {},
            "ranks": self._setups(ranks, [port["name"] for port in ports]),
        }
        self._latest = (now, links if ports or ranks else None)

    def take(self, now: float) -> Optional[Message]:
        """The latest reading, once."""
        read_at, links = self._latest
        if links is None or links is self._taken:
            return None
        self._taken = links
        return dict(links, age_s=now - read_at)

    def figures(self, now: float) -> Message:
        """The traffic between the last two readings, unless reading has stalled since."""
        is_fresh = now - self._latest[0] < 3 * _INTERVAL_S
        received, sent = self._rates if is_fresh else [None, None]
        return {"rdma_in_bytes_per_s": received, "rdma_out_bytes_per_s": sent}

    def _accelerator_widths(self) -> Dict[str, int]:
        folder = self._sys + "/bus/pci/devices"
        if self._accelerators is None:
            self._accelerators = [
                name
                for name in _names_in(folder)
                if _text(folder, name, "class").startswith(_ACCELERATOR_CLASSES)
            ]
        widths = {name: _pcie_width(os.path.join(folder, name)) for name in self._accelerators}
        return {name: width for name, width in widths.items() if width}

    def _setups(self, ranks: Sequence[Process], ports: Sequence[str]) -> List[Message]:
        """Ranks that are set up alike share an entry."""
        setups: List[Message] = []
        pids: List[List[int]] = []
        for rank in ranks:
            adapters = self._open_adapters(rank.pid) if ports else []
            choice = rank.image.environ.get("NCCL_IB_HCA", "")
            held = allowed_ports([p for p in ports if _adapter_of(p) in adapters], choice)
            setup = {
                "ports": held,
                "named_ports": [port for port in held if _is_named(port, ports, choice)],
                "settings": settings_of(rank),
                "cann": cann_version(rank),
            }
            if setup not in setups:
                setups.append(setup)
                pids.append([])
            pids[setups.index(setup)].append(rank.pid)
        return [dict(setup, pids=each) for setup, each in zip(setups, pids)]

    def _open_adapters(self, pid: int) -> List[str]:
        links = {each.link for each in descriptors(pid)}
        return [
            _text(self._sys, "class/infiniband_verbs", os.path.basename(link), "ibdev")
            for link in links
            if link.startswith(_VERBS_FILE)
        ]


def read_ports(sys_folder: str) -> List[Message]:
    folder = sys_folder + "/class/infiniband"
    found = [
        (adapter, number)
        for adapter in _names_in(folder)
        for number in _names_in(os.path.join(folder, adapter, "ports"))
    ]
    return [_read_port(os.path.join(folder, name), number) for name, number in found[:MAX_PORTS]]


def allowed_ports(ports: Sequence[str], choice: str) -> List[str]:
    """By NCCL_IB_HCA: a list of `adapter[:port]`, where `^` excludes and `=` forbids prefixes."""
    excludes, is_exact = choice.startswith("^"), choice.lstrip("^").startswith("=")
    entries = [entry.split(":") for entry in choice.lstrip("^=").split(",") if entry]

    def is_listed(port: str) -> bool:
        adapter, _, number = port.rpartition(":")
        return any(
            (adapter == entry[0] if is_exact else adapter.startswith(entry[0]))
            and entry[1:2] in ([], [""], [number])
            for entry in entries
        )

    return [port for port in ports if not entries or is_listed(port) != excludes]


def _is_named(port: str, ports: Sequence[str], choice: str) -> bool:
    """Whether NCCL_IB_HCA asks for this very port."""
    entries, adapter = choice.lstrip("=").split(","), _adapter_of(port)
    is_only_port = [_adapter_of(each) for each in ports].count(adapter) == 1
    return port in entries or (is_only_port and adapter in entries)


def _adapter_of(port: str) -> str:
    return port.rpartition(":")[0]


def _read_port(adapter: str, number: str) -> Message:
    folder = os.path.join(adapter, "ports", number)
    state, rate = _STATE.fullmatch(_text(folder, "state")), _RATE.match(_text(folder, "rate"))
    errors = {name: _count(folder, "counters", name) for name in _ERROR_COUNTERS}
    return {
        "name": "{}:{}".format(os.path.basename(adapter), number),
        "model": "{} {}".format(_text(adapter, "device/device"), _text(folder, "link_layer")),
        "state": state.group(1) if state else None,
        "rate_gbit_per_s": float(rate.group(1)) if rate else None,
        "pcie_width": _pcie_width(adapter + "/device"),
        "times_down": _count(folder, "counters/link_downed"),
        "errors": {name: count for name, count in errors.items() if count is not None},
        "received_bytes": _data_bytes(folder, "port_rcv_data"),
        "sent_bytes": _data_bytes(folder, "port_xmit_data"),
    }


def _pcie_width(device: str) -> Optional[int]:
    if _text(device, "power/runtime_status") == "suspended":  # asking would wake it
        return None
    width = _count(device, "current_link_width")
    return width if width and width <= _MAX_PCIE_WIDTH else None


def _data_bytes(port: str, name: str) -> Optional[int]:
    words = _count(port, "counters", name)
    return None if words is None else words * _WORD_BYTES


def _count(*path: str) -> Optional[int]:
    """None also for all ones in 64 bits, which is no count."""
    text = _text(*path)
    return int(text) if _NUMBER.fullmatch(text) and int(text) < 2**60 else None


def _text(*path: str) -> str:
    return read_text(os.path.join(*path)).strip()[:64]


def _names_in(folder: str) -> List[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder))
    return []

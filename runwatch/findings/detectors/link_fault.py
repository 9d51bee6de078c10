"""A port of the job that is down, flaps, gathers errors or is slow; a narrow PCIe link."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from runwatch.findings.machine.debouncer import MAX_EVIDENCE
from runwatch.findings.machine.device_ports import DownedPort, downed_ports
from runwatch.findings.machine.link_use import (
    UsedPort,
    below_peers,
    pcie_widths,
    port_rates,
    readings_version,
    used_ports,
)
from runwatch.findings.machine.periodic import PeriodicDetector, rank_numbers, single_host
from runwatch.model.findings import Evidence, Finding, Severity
from runwatch.model.text import sanitize
from runwatch.model.units import counted
from runwatch.runs.job import JobMember
from runwatch.runs.links import Rise
from runwatch.runs.run import RunData

_LATE_STEP_S = 60.0  # a step's line can be written this long after the fault that ended the run
_MAX_STEP_GAP_S = 300.0
_READ_AFTER_END_S = 60.0
_CABLE = "Have its cable, transceiver and switch port checked; `ibstat` shows its state."
_NPU_CABLE = "Have its cable, optical module and switch port checked."
_SLOT = "Have the card reseated, or its slot checked; `lspci -vv` shows the width as LnkSta."


@dataclass(frozen=True, slots=True)
class _Fault:
    sign: str  # faults with one sign make one finding
    host: str | None
    members: Sequence[JobMember]
    text: str
    severity: Severity = "warning"
    active: bool = True
    advice: str = _CABLE
    device: int | None = None
    lines: Sequence[str] = ()  # that a tool printed


@dataclass
class LinkFault(PeriodicDetector):
    """It is critical only for a port that went down as the steps ceased, which can be a cause."""

    kind = "link_fault"

    errors: int = 100
    quiet_s: float = 600.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._inputs: object = None
        self._faults: list[_Fault] = []
        self._ports: list[UsedPort] = []
        self._shortfalls: list[_Fault] = []

    def poll(self, run: RunData, now: float) -> Iterator[Finding]:
        # What happens to the links after the run is none of its business.
        is_current = run.ended_at is None or now <= run.ended_at + _READ_AFTER_END_S
        if run.job and is_current:
            self._follow_readings(run)
            of_ports = (self._port_fault(used, run, now) for used in self._ports)
            self._faults = [*filter(None, of_ports), *self._shortfalls]
        of_devices = [_device_fault(port, run) for port in downed_ports(run)]
        for _, faults in groupby(sorted([*self._faults, *of_devices], key=_group), _group):
            yield self._finding(list(faults), is_over=run.ended_at is not None)

    def _follow_readings(self, run: RunData) -> None:
        inputs = readings_version(run)
        if inputs != self._inputs:
            self._inputs, self._ports = inputs, used_ports(run)
            self._shortfalls = list(_shortfalls(run, self._ports))

    def _port_fault(self, used: UsedPort, run: RunData, now: float) -> _Fault | None:
        port = used.history.latest
        if not (port.is_down or used.history.downs or used.history.errors):
            return None
        subject = f"Port {port.name} on {used.host}"
        downs = _during(used.history.downs, used.members)
        is_ours = bool(downs) or run.ended_at is None
        if downs or (port.is_down and is_ours):
            times = _total(downs).total()
            text = f"{subject} went down {'once' if times == 1 else f'{times:,} times'}"
            if port.is_down:
                text = f"{text}, and is still down" if downs else f"{subject} is down"
            if downs and _has_stopped_run(downs[-1], port.is_down, run):
                return _Fault("down", used.host, used.members, text, "critical")
            active = port.is_down or now - downs[-1].at < self.quiet_s
            return _Fault("down", used.host, used.members, text, active=active)
        rises = _during(used.history.errors, used.members)
        if (last := self._last_burst(rises)) is None:
            return None
        counts = ", ".join(f"{count:,} {name}" for name, count in _total(rises).most_common())
        text = f"{subject} has gathered errors since the launch: {counts}"
        return _Fault("errors", used.host, used.members, text, active=now - last.at < self.quiet_s)

    def _last_burst(self, rises: Sequence[Rise]) -> Rise | None:
        """The latest rise that, with others just before it, makes enough errors."""
        if _total(rises).total() < self.errors:
            return None
        for last in reversed(rises):
            recent = [rise for rise in rises if 0 <= last.at - rise.at <= self.quiet_s]
            if len(recent) > 1 and _total(recent).total() >= self.errors:
                return last
        return None

    def _finding(self, faults: Sequence[_Fault], is_over: bool) -> Finding:
        first = faults[0]
        more = f"; likewise {counted(len(faults) - 1, 'other link')}" if faults[1:] else ""
        lines = [line for each in faults for line in (each.text, *each.lines)]
        return Finding(
            kind=self.kind,
            severity=first.severity,
            summary=sanitize(first.text + more),
            advice=first.advice,
            evidence=tuple(Evidence(sanitize(line)) for line in lines[:MAX_EVIDENCE]),
            device=None if more else first.device,
            ranks=rank_numbers(member for each in faults for member in each.members),
            host=single_host(each.host for each in faults),
            active=first.active and (first.severity == "critical" or not is_over),
        )


def _group(fault: _Fault) -> tuple[str, str, bool]:
    return fault.sign, fault.severity, fault.active


def _device_fault(port: DownedPort, run: RunData) -> _Fault:
    text = f"The network port of device {port.device}" + (f" on {port.host}" if port.host else "")
    if port.downs_at:
        times, last = len(port.downs_at), port.downs_at[-1]
        text += f" went down {'once' if times == 1 else f'{times:,} times'} since the launch"
        text += ", and is still down" if port.is_down else ""
        is_cause = _has_stopped_run(Rise(last, last, {}), port.is_down, run)
    else:
        text += " is down"
        is_cause = bool(port.members) and run.step is None
    severity: Severity = "critical" if is_cause else "warning"
    return _Fault(
        "device",
        port.host,
        port.members,
        text,
        severity,
        advice=_NPU_CABLE,
        device=port.device,
        lines=port.lines,
    )


def _shortfalls(run: RunData, ports: Sequence[UsedPort]) -> Iterator[_Fault]:
    for link, usual in below_peers(port_rates(ports)):
        text = f"Port {link.name} on {link.host} runs at {link.value:g} Gb/s"
        yield _Fault("rate", link.host, link.members, f"{text}, and its peers at {usual:g}")
    if run.step is None:  # some devices narrow their link while they are idle
        return
    for link, usual in below_peers(pcie_widths(run, ports)):
        text = f"The PCIe link of {link.name} on {link.host} is x{link.value:g}"
        text += f", and those of its peers x{usual:g}"
        yield _Fault("width", link.host, link.members, text, advice=_SLOT)


def _during(rises: Iterable[Rise], members: Sequence[JobMember]) -> list[Rise]:
    start = min(member.process.launched_at for member in members)
    end = max(member.gone_at or float("inf") for member in members)
    return [rise for rise in rises if start <= rise.since <= end]


def _total(rises: Iterable[Rise]) -> Counter[str]:
    total: Counter[str] = Counter()
    for rise in rises:
        total.update(rise.counts)
    return total


def _has_stopped_run(down: Rise, is_still_down: bool, run: RunData) -> bool:
    """Whether the steps ceased at about that time, and it is still down or a rank has died."""
    if run.completed:
        return False
    stepped_at = run.stepped_at or down.since
    step_gap_s = max(_MAX_STEP_GAP_S, 2 * (run.pace_s or 0) * run.record_spacing)
    if down.since > stepped_at + step_gap_s:
        return False
    if any(member.gone_at for member in run.members):
        return stepped_at <= down.at + _LATE_STEP_S
    return is_still_down and stepped_at <= down.at

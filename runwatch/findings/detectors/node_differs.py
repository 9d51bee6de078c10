"""A node whose driver, CANN, or NCCL or HCCL settings differ from the rest of the job's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from runwatch.findings.machine.debouncer import MAX_EVIDENCE
from runwatch.findings.machine.link_use import links_of, readings_version
from runwatch.findings.machine.periodic import PeriodicDetector, single_host
from runwatch.findings.majority import majority
from runwatch.model.findings import Evidence, Finding
from runwatch.model.text import sanitize
from runwatch.model.units import counted
from runwatch.runs.run import RunData

_UNSET = "unset"
_INTERFACE_SETTINGS = ("_IFNAME", "_HCA", "_GID_INDEX")  # each node may need its own

_ValuesByHost = dict[str, set[str]]


@dataclass
class NodeDiffers(PeriodicDetector):
    kind = "node_differs"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._inputs: object = None
        self._findings: tuple[Finding, ...] = ()

    def poll(self, run: RunData, now: float) -> tuple[Finding, ...]:
        if len(run.hosts) < 2 or (run.ended_at and self._inputs):
            return self._findings
        inputs = readings_version(run)
        if inputs != self._inputs:
            self._inputs, self._findings = inputs, tuple(self._compare(run))
        return self._findings

    def _compare(self, run: RunData) -> Iterator[Finding]:
        facts = _versions(run) | _settings(run)
        found = [each for name, values in facts.items() for each in _differences(name, values)]
        if not found:
            return
        more = f"; {counted(len(found) - 1, 'more difference')}" if found[1:] else ""
        yield Finding(
            kind=self.kind,
            severity="info",
            summary=sanitize(found[0][1] + more),
            advice="Unless this is meant, set all of the job's nodes up alike.",
            evidence=tuple(Evidence(sanitize(text)) for _, text in found[:MAX_EVIDENCE]),
            host=single_host(host for host, _ in found),
        )


def _versions(run: RunData) -> dict[str, _ValuesByHost]:
    versions: dict[str, _ValuesByHost] = defaultdict(lambda: defaultdict(set))
    for member in run.members:
        if member.device and member.device.driver:
            versions["The driver"][member.host].add(member.device.driver)
        if (links := links_of(member, run)) and links.setup.cann:
            versions["CANN"][member.host].add(links.setup.cann)
    return versions


def _settings(run: RunData) -> dict[str, _ValuesByHost]:
    seen: dict[str, list[Mapping[str, str]]] = defaultdict(list)
    for member in run.members:
        links = links_of(member, run)
        settings = links.setup.settings if links else None
        if settings is not None and settings not in seen[member.host]:
            seen[member.host].append(settings)
    names = {name for variants in seen.values() for each in variants for name in each}
    return {
        name: {host: {each.get(name, _UNSET) for each in seen[host]} for host in seen}
        for name in sorted(names)
    }


def _differences(name: str, by_host: _ValuesByHost) -> Iterator[tuple[str | None, str]]:
    """Each host that stands apart, and how. Of two hosts, neither is the odd one."""
    if any(len(each) > 1 for each in by_host.values()):
        return  # it differs by rank
    values = {host: min(by_host[host]) for host in sorted(by_host)}
    is_interface = name.endswith(_INTERFACE_SETTINGS)
    usual = majority(list(values.values()))
    if usual is None:
        if len(values) == 2 and not is_interface:
            yield None, f"{name} is " + " and ".join(f"{v} on {h}" for h, v in values.items())
        return
    odd = [host for host, value in values.items() if value != usual]
    if len(odd) == 1 or not is_interface:
        rest = f"{usual} on {counted(len(values) - len(odd), 'other node')}"
        yield from ((host, f"{name} is {values[host]} on {host}, and {rest}") for host in odd)

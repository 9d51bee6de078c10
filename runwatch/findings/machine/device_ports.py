"""The devices' own network ports, as side evidence tells of them after a failure."""

from collections.abc import Iterator
from dataclasses import dataclass

from runwatch.model.text import sanitize
from runwatch.runs.job import JobMember
from runwatch.runs.run import RunData


@dataclass(frozen=True, slots=True)
class DownedPort:
    host: str | None
    device: int | None
    members: tuple[JobMember, ...]
    is_down: bool
    downs_at: tuple[float, ...]  # since the launch, in order
    lines: tuple[str, ...]  # of the tool


def downed_ports(run: RunData) -> Iterator[DownedPort]:
    """A job on one host uses no port, and ports that are all down were never cabled."""
    told = [(found, port) for found in run.evidence.reports if (port := found.report.port)]
    if not told or (run.job and len({member.host for member in run.members}) < 2):
        return
    members = {(member.host, member.process.pid): member for member in run.members}
    are_cabled = not all(port.is_down for _, port in told)
    for found, port in told:
        member = members.get((found.host or "", found.pid or 0))
        # A gathered file does not say when the launch was.
        launched_at = member.process.launched_at if member else float("inf")
        downs = [down for down in port.downs if launched_at <= found.fetched_at - down.age_s]
        was_needed = member is None or run.step is None or not port.downs
        if downs or (port.is_down and are_cabled and was_needed):
            lines = ["link status: DOWN"] * port.is_down + [down.line for down in downs]
            yield DownedPort(
                found.host,
                found.report.identity.device,
                (member,) if member else (),
                port.is_down,
                tuple(sorted(found.fetched_at - down.age_s for down in downs)),
                tuple(sanitize(f"{found.kind}: {line}") for line in lines),
            )

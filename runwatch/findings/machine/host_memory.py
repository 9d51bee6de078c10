"""The host memory that a run may use: its hosts' own, and the limits of its ranks' cgroups."""

from collections import defaultdict
from typing import NamedTuple

from runwatch.findings.machine.periodic import fresh_system_readings
from runwatch.runs.run import RunData


class HostMemory(NamedTuple):
    used: int
    total: int
    is_limit: bool = False


def host_memories(run: RunData, now: float) -> dict[str, list[HostMemory]]:
    """By the name of each host that has been read lately. No list is empty."""
    readings = fresh_system_readings(run, now)
    pids = defaultdict(set)
    if any(host.memory_limits for host, _ in readings):
        for member in run.members:
            pids[member.host].add(member.process.pid)
    memories = defaultdict(list)
    for host, system in readings:
        if system.mem_used_bytes and system.mem_total_bytes:
            memories[host.name].append(HostMemory(system.mem_used_bytes, system.mem_total_bytes))
        for limit in host.memory_limits:
            if limit.limit_bytes > 0 and not pids[host.name].isdisjoint(limit.pids):
                memories[host.name].append(HostMemory(limit.used_bytes, limit.limit_bytes, True))
    return dict(memories)

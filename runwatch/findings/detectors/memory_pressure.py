"""Device or host memory that is nearly full. A caching allocator's reserve alone is normal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from runwatch.findings.machine.debouncer import MAX_EVIDENCE, Debouncer
from runwatch.findings.machine.host_memory import host_memories
from runwatch.findings.machine.periodic import (
    PeriodicDetector,
    members_with_fresh_device,
    single_host,
)
from runwatch.model.findings import Evidence, Finding, Severity
from runwatch.model.readings import LogId
from runwatch.model.text import sanitize
from runwatch.model.units import counted, gib, named_ranks
from runwatch.runs.run import RunData

_HYSTERESIS_PERCENT = 2  # once a finding is open
_FLUSH = "allocator cache flushes"
_LOGS_SEARCHED = 4
_USE_LESS = "Cut the micro-batch or the size of the inputs, or recompute activations."
_Message = tuple[Severity, str, str]
_ALLOCATED: _Message = ("warning", "Tensors fill the device of {who}: {size}", _USE_LESS)
_RESERVED: _Message = (
    "info",
    "The device of {who} is nearly full, {size}, which may be only the allocator's reserve",
    "Log the allocator's peak, max_memory_allocated(), to see how much room is left.",
)
_HOST: _Message = (
    "warning",
    "Host memory is nearly full on {who}: {size}",
    "The kernel may kill a rank. Use fewer data loader workers, or cache and offload less.",
)


class _Usage(NamedTuple):
    host: str
    rank: int | None
    used: float
    total: float
    is_limit: bool = False

    def __str__(self) -> str:
        whose = "the job's limit of " if self.is_limit else ""
        return f"{gib(self.used)} of {whose}{gib(self.total)} GiB ({self.used / self.total:.0%})"


@dataclass
class MemoryPressure(PeriodicDetector):
    kind = "memory_pressure"

    allocated_percent: float = 93.0
    device_percent: float = 97.0
    host_percent: float = 95.0
    flushes: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._debouncer: dict[_Message, Debouncer[object, _Usage]] = {
            message: Debouncer(open_after_s=60, close_after_s=120)
            for message in (_ALLOCATED, _RESERVED, _HOST)
        }
        self._flushing: Debouncer[LogId, tuple[int, Evidence]] = Debouncer(
            open_after_s=0, close_after_s=600
        )
        self._searched: dict[LogId, object] = {}

    def poll(self, run: RunData, now: float) -> Iterator[Finding]:
        allocated, reserved = _device_usages(run, now)
        hosts: dict[object, _Usage] = {
            name: _Usage(name, None, *max(memories, key=lambda each: each.used / each.total))
            for name, memories in host_memories(run, now).items()
        }
        for message, usages, percent in (
            (_ALLOCATED, allocated, self.allocated_percent),
            (_RESERVED, reserved, self.device_percent),
            (_HOST, hosts, self.host_percent),
        ):
            debouncer = self._debouncer[message]
            full = {}
            for key, usage in usages.items():
                excess = 100 * usage.used / usage.total - percent
                if excess >= 0 or (excess >= -_HYSTERESIS_PERCENT and debouncer.is_open(key)):
                    full[key] = usage
            in_view = hosts.keys() if message is _HOST else allocated.keys() | reserved.keys()
            debouncer.update(now, full, in_view.__contains__, at_once=self.just_connected(now))
            if run.ended_at:
                debouncer.end()
            for group in debouncer.groups():
                yield self._finding(
                    message, [episode.details for episode in group], group[0].active
                )
        yield from self._flushes(run, now)

    def _finding(self, message: _Message, usages: list[_Usage], active: bool) -> Finding:
        severity, summary, advice = message
        usages.sort(key=lambda usage: -usage.used / usage.total)
        ranks = tuple(sorted(usage.rank for usage in usages if usage.rank is not None))
        host = single_host(usage.host for usage in usages)
        who = (host or counted(len(usages), "host")) if message is _HOST else named_ranks(ranks)
        return Finding(
            kind=self.kind,
            severity=severity,
            summary=summary.format(who=who, size=f"{'up to ' * (len(usages) > 1)}{usages[0]}"),
            advice=advice,
            evidence=tuple(
                Evidence(f"{x.host}{'' if x.rank is None else f' rank {x.rank}'}: {x}")
                for x in usages[:MAX_EVIDENCE]
            ),
            ranks=ranks,
            host=host,
            active=active,
        )

    def _flushes(self, run: RunData, now: float) -> Iterator[Finding]:
        """DeepSpeed says so whenever it had to empty the cache to find room."""
        training_logs = [log for log in run.logs if log.tracks and not log.is_metric_file]
        for log in training_logs[:_LOGS_SEARCHED]:
            state = (log.modified_at, log.caught_up, run.step)
            if self._searched.get(log.id) != state:
                self._searched[log.id] = state
                lines = [line for line in log.stream.last_lines() if _FLUSH in line]
                repeats = {}
                if len(lines) >= self.flushes:
                    repeats[log.id] = (
                        len(lines),
                        Evidence(sanitize(lines[-1]).strip()[:300], log.id),
                    )
                self._flushing.update(now, repeats, log.id.__eq__)
        for episode, *_ in self._flushing.groups():
            count, quote = episode.details
            yield Finding(
                kind=self.kind,
                severity="warning",
                summary=f"The allocator flushed its cache to find room at {count} recent steps",
                advice=f"Each flush costs time. {_USE_LESS}",
                evidence=(quote,),
                active=episode.active,
            )


def _device_usages(run: RunData, now: float) -> tuple[dict[object, _Usage], dict[object, _Usage]]:
    """By the log where it gives allocated memory, and by the device where it does not."""
    logged = {
        rank.rank: size
        for rank in run.ranks
        if rank.latest
        and (
            size := rank.latest.get("mem_peak_allocated_bytes")
            or rank.latest.get("mem_allocated_bytes")
        )
    }
    allocated: dict[object, _Usage] = {}
    reserved: dict[object, _Usage] = {}
    for member in members_with_fresh_device(run, now):
        device, rank = member.device, member.process.rank
        if not device or not (total := device.mem_total_bytes):
            continue
        if rank in logged and logged[rank] <= total:  # more is a sum, or an estimate
            allocated[member] = _Usage(member.host, rank, logged[rank], total)
        elif device.mem_used_bytes:
            reserved[member] = _Usage(member.host, rank, device.mem_used_bytes, total)
    return allocated, reserved

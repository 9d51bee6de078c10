"""Memory that grows steadily, on a device, in a log or on a host, and when it will be full."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from runwatch.findings.detector import Detector, step_evidence
from runwatch.findings.machine.debouncer import MAX_EVIDENCE, Debouncer
from runwatch.findings.machine.growth import Growth, GrowthTracker, find_steady_growth
from runwatch.findings.machine.host_memory import host_memories
from runwatch.findings.machine.periodic import (
    device_label,
    members_with_fresh_device,
    remaining_run_s,
    single_host,
)
from runwatch.findings.machine.workload import work_grew
from runwatch.model.findings import Evidence, Finding
from runwatch.model.steps import StepTable
from runwatch.model.units import counted, duration, gib, named_ranks
from runwatch.runs.job import JobMember
from runwatch.runs.run import RunData

_GIB = 2**30
_LOGGED_METRICS = ("mem_allocated_bytes", "mem_peak_allocated_bytes")
_MIN_RECORDS = 48
_MAX_RECORDS = 600
_RANKS_PER_CHECK = 16
_WARNING_RATIO = 1.25  # growth that is a warning even if the device's size is unknown
_DEVICE_ADVICE = "Look for tensors kept from step to step, such as a loss summed without .item()."
_HOST_ADVICE = (
    "Look for lists or caches that grow with each batch, also in the data loader's workers."
)


@dataclass(frozen=True, slots=True)
class _Creep:
    growth: Growth
    period: str
    left_s: float | None
    alarming: bool
    evidence: tuple[Evidence, ...]
    rank: int | None = None
    host: str | None = None
    step: int | None = None


@dataclass
class MemoryCreep(Detector):
    kind = "memory_creep"
    reads_steps = False

    growth_gib: float = 1.0
    warm_up_s: float = 300.0

    def __post_init__(self) -> None:
        self._device_growth: GrowthTracker[JobMember] = GrowthTracker(self.growth_gib * _GIB)
        self._host_growth: GrowthTracker[str] = GrowthTracker(self.growth_gib * _GIB)
        self._devices: Debouncer[object, _Creep] = Debouncer(open_after_s=0, close_after_s=600)
        self._hosts: Debouncer[str, _Creep] = Debouncer(open_after_s=0, close_after_s=600)
        self._checked_step: dict[
            int | None, int
        ] = {}  # the step at which each rank's table was last checked
        self._rank_offset = 0
        self._cached_findings: tuple[Finding, ...] | None = None

    def check(self, run: RunData, now: float) -> tuple[Finding, ...]:
        self._read_logs(run, now)
        if run.job and self._device_growth.due(now):
            self._read_devices(run, now)
            self._cached_findings = None
        if run.job and self._host_growth.due(now):
            self._read_hosts(run, now)
            self._cached_findings = None
        if run.ended_at:
            self._devices.end()
            self._hosts.end()
        if self._cached_findings is None:
            self._cached_findings = tuple(self._findings())
        return self._cached_findings

    def _read_devices(self, run: RunData, now: float) -> None:
        warm = [
            member
            for member in (
                members_with_fresh_device(run, now) if run.step is not None or not run.logs else ()
            )
            if member.mem_used_bytes and now >= self._warm_at(member)
        ]
        if not warm:
            return
        older = {m: past for m in warm if (past := m.memory.series()).x[0] < now - 60}
        self._device_growth.backfill(now, older, max(map(self._warm_at, older), default=now))
        found = self._device_growth.update(now, warm, [m.mem_used_bytes or 0 for m in warm])
        remaining_s = remaining_run_s(run)
        creeps: dict[object, _Creep] = {}
        for member, growth in found.items():
            if (device := member.device) and device.mem_total_bytes and device.mem_used_bytes:
                limit = growth.end + device.mem_total_bytes - device.mem_used_bytes
                creep = _creep_over_time(growth, limit, remaining_s, device_label(member))
                creeps[member] = replace(creep, rank=member.process.rank, host=member.host)
        self._devices.update(now, creeps, set[object](warm).__contains__)

    def _warm_at(self, member: JobMember) -> float:
        return (member.process.started_at or member.process.launched_at) + self.warm_up_s

    def _read_hosts(self, run: RunData, now: float) -> None:
        warm = run.job is not None and now - run.job.launched_at >= self.warm_up_s
        sizes = {
            name: min(memories, key=lambda each: each.total)
            for name, memories in host_memories(run, now).items()
            if warm
        }
        found = self._host_growth.update(now, list(sizes), [m.used for m in sizes.values()])
        remaining_s = remaining_run_s(run)
        creeps = {
            n: replace(_creep_over_time(g, sizes[n].total, remaining_s, n), host=n)
            for n, g in found.items()
        }
        # Caches fill host memory anyway, so report only hosts that will soon be full.
        self._hosts.update(now, {n: c for n, c in creeps.items() if c.alarming}, sizes.__contains__)

    def _read_logs(self, run: RunData, now: float) -> None:
        if not any(metric in run.timeline.current.columns for metric in _LOGGED_METRICS):
            return
        self._rank_offset = (
            self._rank_offset + _RANKS_PER_CHECK
            if self._rank_offset < len(run.ranks) - _RANKS_PER_CHECK
            else 0
        )
        ranks = run.ranks[self._rank_offset : self._rank_offset + _RANKS_PER_CHECK]
        size = min(filter(None, (rank.mem_total_bytes for rank in ranks)), default=None)
        tables = {None: run.timeline.current} | {r.rank: r.table for r in ranks if len(r.table)}
        for rank, table in tables.items():
            if self._checked_step.get(rank) != (step := int(table.steps[-1])):
                self._checked_step[rank] = step
                creep = self._in_table(run, table, size, rank)
                key = ("log", rank)
                self._devices.update(now, {key: creep} if creep else {}, {key}.__contains__)
                self._cached_findings = None

    def _in_table(
        self, run: RunData, table: StepTable, size: int | None, rank: int | None
    ) -> _Creep | None:
        metric = next((name for name in _LOGGED_METRICS if name in table.columns), "")
        length = len(table) - int(table.steps.searchsorted(max(run.timeline.restarts, default=0)))
        for count in (length * 9 // 10, length // 3, length // 16):
            stride = count // _MAX_RECORDS | 1  # odd, so as not to miss what is logged every tenth
            window = table.rows(slice(len(table) - count, None, stride))
            logged = window.series(metric)
            if len(logged) < _MIN_RECORDS:
                break
            min_growth = max(self.growth_gib * _GIB, 0.05 * logged.y[0])
            growth = find_steady_growth(
                logged.x.astype(np.float64), logged.y[:, None], min_growth
            ).get(0)
            third = len(window) // 3
            if growth is None or work_grew(window, slice(third), slice(-third, None)):
                continue
            last, pace_s = int(logged.x[-1]), run.pace_s
            first = last - round(growth.span)
            alarming = growth.end >= _WARNING_RATIO * growth.start and metric == _LOGGED_METRICS[0]
            if size:
                alarming = growth.reaches(size, (run.total_steps or float("inf")) - last)
            left_s = growth.until(size) * pace_s if size and pace_s else None
            period = f"since step {first}"
            evidence = (
                step_evidence(run, first, last)
                if rank is None
                else (_quote(f"rank {rank}", growth, period),)
            )
            return _Creep(
                growth, period, left_s, alarming and not run.completed, evidence, rank, step=first
            )
        return None

    def _findings(self) -> Iterator[Finding]:
        for on_host, groups in ((False, self._devices.groups()), (True, self._hosts.groups())):
            for group in groups:
                creeps, active = [episode.details for episode in group], group[0].active
                creeps.sort(
                    key=lambda c: (not c.alarming, c.left_s is None, c.left_s or -c.growth.end)
                )
                worst, host = creeps[0], single_host(creep.host for creep in creeps)
                ranks = tuple(sorted({creep.rank for creep in creeps if creep.rank is not None}))
                subject = f"Device memory of {named_ranks(ranks)}" if ranks else "Device memory"
                if on_host:
                    subject = f"Host memory on {host or counted(len(creeps), 'host')}"
                summary = f"{subject} grew steadily {_rise(worst.growth, worst.period)}"
                if active and worst.left_s is not None:
                    summary += f"; at this rate it is full in about {duration(worst.left_s)}"
                yield Finding(
                    kind=self.kind,
                    severity="warning" if worst.alarming else "info",
                    summary=summary,
                    advice=_HOST_ADVICE if on_host else _DEVICE_ADVICE,
                    evidence=tuple(each for c in creeps[:MAX_EVIDENCE] for each in c.evidence)[
                        :MAX_EVIDENCE
                    ],
                    ranks=ranks,
                    host=host,
                    step=worst.step,
                    active=active,
                )


def _creep_over_time(growth: Growth, limit: float, remaining_s: float, where: str) -> _Creep:
    period = f"in {duration(growth.span)}"
    evidence = (_quote(where, growth, period),)
    return _Creep(growth, period, growth.until(limit), growth.reaches(limit, remaining_s), evidence)


def _quote(where: str, growth: Growth, period: str) -> Evidence:
    return Evidence(f"{where}: {_rise(growth, period)}")


def _rise(growth: Growth, period: str) -> str:
    return f"from {gib(growth.start)} to {gib(growth.end)} GiB {period}"

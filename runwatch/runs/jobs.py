"""Join the ranks that each host reports into jobs."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from runwatch.model.devices import Device
from runwatch.model.readings import DeviceReading, LogId, ProcessReading, RankProcess, StackReading
from runwatch.model.stacks import Frame, Stack
from runwatch.model.text import plain
from runwatch.runs.history import History
from runwatch.runs.motion import Motion
from runwatch.runs.placement import counterpart, lists_same_ids, place

_Launcher = tuple[str, int, float]  # its host, its process id and when it started
_VITALS_KEPT = 128  # points; three such histories for each of 8,192 ranks take 50 MB


@dataclass(eq=False, slots=True)
class Member:
    """One rank of a job. An elastic restart gives it a new process."""

    host: str
    process: RankProcess
    gone_at: float | None = None
    device: Device | None = None
    device_read_at: float | None = None
    mem_used_bytes: int | None = None
    memory: History = field(default_factory=History)
    util: History = field(default_factory=lambda: History(_VITALS_KEPT))
    temp: History = field(default_factory=lambda: History(_VITALS_KEPT))
    power: History = field(default_factory=lambda: History(_VITALS_KEPT))
    throttled_since: float | None = None  # without a break
    throttled_at: float | None = None
    former_pids: tuple[int, ...] = ()
    most_devices: int = 0  # that its host has listed
    motion: Motion = field(default_factory=Motion)
    stack: Stack | None = None
    stack_at: float = 0.0

    def measure(self, reading: DeviceReading, same_ids: bool) -> None:
        if reading.at == self.device_read_at or not reading.devices:
            return
        device, used = place(self.process, reading.devices, same_ids)
        self.most_devices = max(self.most_devices, len(reading.devices))
        if self.device and (device is None or len(reading.devices) < self.most_devices):
            # A rank does not move when a device fails. If its own is gone, its last reading ages.
            if (own := counterpart(self.device, reading.devices)) is None:
                return
            if own is not device:
                device, used = own, own.mem_used_bytes
        self.device, self.mem_used_bytes, self.device_read_at = device, used, reading.at
        self.memory.add(reading.at, used)
        if device:
            self.util.add(reading.at, device.util_percent)
            self.temp.add(reading.at, device.temp_c)
            self.power.add(reading.at, device.power_w)
        if device and device.throttling:
            self.throttled_since, self.throttled_at = self.throttled_since or reading.at, reading.at
        else:
            self.throttled_since = None


@dataclass(eq=False, slots=True)
class Job:
    id: str
    meeting_point: tuple[str, int | None]  # where its ranks meet, and how many they are
    launched_at: float
    members: dict[int | tuple[str, int], Member] = field(default_factory=dict)
    logs: dict[LogId, None] = field(default_factory=dict)

    @property
    def world_size(self) -> int | None:
        return self.meeting_point[1]

    @property
    def alive(self) -> bool:
        return any(member.gone_at is None for member in self.members.values())

    @property
    def presumed(self) -> bool:
        return all(member.process.presumed for member in self.members.values())

    def admit(self, host: str, process: RankProcess, at: float) -> Member:
        if process.rank is not None:  # A spawned worker is numbered once all of them work.
            self.members.pop((host, process.pid), None)
        self.meeting_point = (self.meeting_point[0], self.world_size or process.world_size)
        key = (host, process.pid) if process.rank is None else process.rank
        member = self.members[key] = self.members.get(key) or Member(host, process)
        if member.process.pid != process.pid:
            member.motion, member.stack = Motion(), None
            member.former_pids = (*member.former_pids[-7:], member.process.pid)
            member.device, member.device_read_at, member.most_devices = None, None, 0
        member.host, member.process, member.gone_at = host, process, None
        if process.activity:
            member.motion.add(at, process.activity)
        self.logs.update(dict.fromkeys((*process.own_logs, *process.shared_logs)))
        return member


class Jobs:
    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._launched: defaultdict[_Launcher, dict[str | None, Job]] = defaultdict(dict)
        self._living: dict[str, list[Member]] = {}
        self._devices: dict[str, DeviceReading] = {}

    def __iter__(self) -> Iterator[Job]:
        return iter(self._jobs)

    def see_processes(self, reading: ProcessReading) -> None:
        launches: defaultdict[tuple[_Launcher, str | None], list[RankProcess]] = defaultdict(list)
        for process in reading.ranks:
            launcher = (reading.host, process.launcher_pid, process.launched_at)
            launches[launcher, process.rendezvous].append(process)
        # A reboot hands out the same process ids again.
        present = {(process.pid, process.started_at) for process in reading.ranks}
        before = {
            (m.process.pid, m.process.started_at): m for m in self._living.get(reading.host, ())
        }
        newcomers = (each for each in reading.ranks if (each.pid, each.started_at) not in before)
        starters = {(process.launcher_pid, process.launched_at) for process in newcomers}
        for identity in before.keys() - present:
            before[identity].gone_at = reading.at
            if identity in starters:
                self._forget(before[identity])
        living = self._living[reading.host] = []
        for (launcher, _), processes in launches.items():
            job = self._job_of(launcher, processes)
            living += [job.admit(reading.host, process, reading.at) for process in processes]
        if devices := self._devices.get(reading.host):
            self.see_devices(devices)

    def see_devices(self, reading: DeviceReading) -> None:
        self._devices[reading.host] = reading
        members = self._living.get(reading.host, ())
        same_ids = lists_same_ids([member.process for member in members], reading.devices)
        for member in members:
            member.measure(reading, same_ids)

    def see_stacks(self, reading: StackReading) -> None:
        stacks = {stack.pid: stack for stack in reading.stacks}
        for member in self._living.get(reading.host, ()):
            if stack := stacks.get(member.process.pid):
                frames = tuple(
                    Frame(plain(f.function), plain(f.file), f.line) for f in stack.frames
                )
                member.stack = Stack(stack.pid, frames, stack.error and plain(stack.error))
                member.stack_at = reading.at

    def _forget(self, starter: Member) -> None:
        """It passed for a rank until the workers that it spawned came into view."""
        for job in self._jobs:
            job.members = {key: each for key, each in job.members.items() if each is not starter}
        self._jobs = [job for job in self._jobs if job.members]
        for known in self._launched.values():
            for rendezvous in [key for key, job in known.items() if not job.members]:
                del known[rendezvous]

    def _job_of(self, launcher: _Launcher, processes: Sequence[RankProcess]) -> Job:
        known, rendezvous = self._launched[launcher], processes[0].rendezvous
        if rendezvous not in known:
            host, _, launched_at = launcher
            meeting_point = (_address(host, processes[0]), processes[0].world_size)
            job = self._continued(processes, meeting_point) or self._joined(
                processes, meeting_point
            )
            if job is None:
                job = Job(self._unused_id(meeting_point[0]), meeting_point, launched_at)
                self._jobs.append(job)
            known[rendezvous] = job
        return known[rendezvous]

    def _continued(
        self, processes: Sequence[RankProcess], meeting_point: tuple[str, int | None]
    ) -> Job | None:
        """An ended job whose log these ranks write on: one run, restarted."""
        logs = {log for process in processes for log in (*process.own_logs, *process.shared_logs)}
        for job in reversed(self._jobs):
            if not job.alive and not logs.isdisjoint(job.logs):
                job.meeting_point = meeting_point
                job.members.clear()
                return job
        return None

    def _joined(
        self, processes: Sequence[RankProcess], meeting_point: tuple[str, int | None]
    ) -> Job | None:
        """A job that meets at the same place and still lacks these ranks."""
        if processes[0].rendezvous is None:
            return None
        for job in reversed(self._jobs):
            free = all(process.rank not in job.members for process in processes)
            if job.meeting_point == meeting_point and job.alive and free:
                return job
        return None

    def _unused_id(self, address: str) -> str:
        taken = {job.id for job in self._jobs}
        name = plain(address)
        names = (name, *(f"{name}-{number}" for number in range(2, len(taken) + 2)))
        return next(name for name in names if name not in taken)


def _address(host: str, process: RankProcess) -> str:
    if process.rendezvous is None:
        return f"{host}:pid{process.launcher_pid}"
    address, _, port = process.rendezvous.rpartition(":")
    return f"{host}:{port}" if _is_loopback(address) else process.rendezvous


def _is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address.strip("[]"))
    except ValueError:
        return address.partition(".")[0] == "localhost"
    return parsed.is_loopback or parsed.is_unspecified

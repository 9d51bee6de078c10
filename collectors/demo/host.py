"""One simulated host, reporting what the probe would find on it."""

from collections.abc import Iterator

from runwatch.collectors.demo.job import Job
from runwatch.collectors.vendors.registry import device_tools
from runwatch.collectors.vendors.tool import Output, Report
from runwatch.model.readings import (
    DeviceReading,
    HostStatus,
    LogChunk,
    LogId,
    ProcessReading,
    RankProcess,
    Reading,
)

_CHUNK_BYTES = 1 << 20
_CUT_OFF = "the connection timed out; check that the host is up and that the network reaches it"


class SimulatedHost:
    def __init__(self, job: Job, number: int) -> None:
        self.name = job.hostname(number)
        self._job = job
        self._number = number
        self._ranks = job.ranks_of(number)
        self._ending = job.ending(number)
        trainer, program = job.scenario.trainer, job.scenario.hardware.program
        self._tool = next(tool for tool in device_tools() if tool.program == program)
        self._processes = tuple(self._process(rank) for rank in self._ranks)
        writers = self._ranks[:1] if trainer.ranks_share_a_log else self._ranks
        self._logs = {rank: self._log_of(rank) for rank in writers}
        self._sizes: dict[LogId, int] = {}
        self._steps_written = 0
        self._ended = False
        self._reachable: bool | None = None

    def readings(self, at: float) -> Iterator[Reading]:
        """What is new since the last call."""
        step = self._job.steps_done(at)
        reachable = not any(f.cuts_off(self._number, step) for f in self._job.scenario.faults)
        if reachable != self._reachable:
            self._reachable = reachable
            if reachable:
                yield HostStatus(self.name, at, "ok", hostname=self.name)
            else:
                yield HostStatus(self.name, at, "unreachable", _CUT_OFF)
        if reachable:
            running = at < self._ending.at
            yield ProcessReading(self.name, at, self._processes if running else ())
            report = self._read_devices(at, running)
            yield DeviceReading(self.name, at, report.devices, report.error)
            if not self._ended:
                yield from self._new_output(at, step, running)

    def _log_of(self, rank: int) -> LogId:
        return LogId(self.name, self._job.scenario.trainer.log_path(self._job, rank))

    def _process(self, rank: int) -> RankProcess:
        job, trainer = self._job, self._job.scenario.trainer
        logs = (self._log_of(rank),)
        return RankProcess(
            pid=job.pid(rank),
            launcher_pid=job.launcher_pid(self._number),
            launched_at=job.launched_at,
            rank=rank,
            local_rank=rank - self._ranks.start,
            world_size=job.world_size,
            rendezvous=f"{job.hostname(0)}:6000",
            command=trainer.command,
            own_logs=() if trainer.ranks_share_a_log else logs,
            shared_logs=logs if trainer.ranks_share_a_log else (),
        )

    def _read_devices(self, at: float, running: bool) -> Report:
        job, hardware = self._job, self._job.scenario.hardware
        gauges = [job.busy_gauges(r, at) if running else job.idle_gauges(r) for r in self._ranks]
        conversation = self._tool.read()
        arguments = next(conversation)
        try:
            while True:
                printed = hardware.answer(hardware, arguments, gauges)
                arguments = conversation.send(Output(0, printed))
        except StopIteration as end:
            report: Report = end.value
            return report

    def _new_output(self, at: float, step: int, running: bool) -> Iterator[LogChunk]:
        job, trainer = self._job, self._job.scenario.trainer
        numbers = range(self._steps_written + 1, step + 1)
        self._steps_written, self._ended = max(step, self._steps_written), not running
        for rank, log in self._logs.items():
            opening = "" if log in self._sizes else trainer.opening(job, rank)
            steps = "".join(trainer.steps(job, rank, numbers)) if numbers else ""
            closing = "" if running else self._ending.last_words or trainer.closing(job, rank)
            if closing:
                written_at = self._ending.at
            else:
                written_at = job.ended_at(step) if steps else job.training_at
            yield from self._append(log, (opening + steps + closing).encode(), at, written_at)

    def _append(self, log: LogId, data: bytes, at: float, written_at: float) -> Iterator[LogChunk]:
        if not data and log in self._sizes:
            return
        offset = self._sizes.get(log, 0)
        size = self._sizes[log] = offset + len(data)
        for start in range(0, len(data) or 1, _CHUNK_BYTES):
            piece = data[start : start + _CHUNK_BYTES]
            yield LogChunk(log, at, offset + start, piece, size, written_at)

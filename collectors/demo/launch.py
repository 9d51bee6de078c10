"""One job's share of one host: its ranks and their logs."""

from collections.abc import Iterator
from dataclasses import replace

from runwatch.collectors.demo import processes
from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.scenario import DeviceFigures
from runwatch.collectors.probe.masking import python_script
from runwatch.model.readings import EvidenceReading, LogChunk, LogId, RankProcess

_STEPS_PER_CHUNK = 3000  # about a megabyte


class Launch:
    def __init__(self, job: SimulatedJob, host: int) -> None:
        self.job = job
        self.ranks = job.ranks_of(host)
        self._host = host
        self._ending = job.ending(host)
        writers = self.ranks[:1] if job.scenario.trainer.ranks_share_a_log else self.ranks
        self._logs = {
            rank: LogId(job.hostname(host), job.scenario.trainer.log_path(job, rank))
            for rank in writers
        }
        self._processes = tuple(self._process(rank) for rank in self.ranks)
        self._sizes: dict[LogId, int] = {}
        self._steps_written = job.scenario.resumed_from
        self._ended = False

    def running(self, at: float) -> bool:
        return at < self._ending.at

    def processes(self, at: float) -> tuple[RankProcess, ...]:
        if not self.running(at):
            return ()
        if self.job.scenario.sketched:
            return self._processes
        return tuple(
            replace(process, activity=processes.activity(self.job, rank, at))
            for rank, process in zip(self.ranks, self._processes, strict=True)
        )

    def gauges(self, at: float) -> Iterator[tuple[int, DeviceFigures]]:
        """Each of its devices, by index."""
        job, step = self.job, self.job.steps_done(at)
        for rank in self.ranks:
            gauges = job.busy_gauges(rank, at, step) if self.running(at) else job.idle_gauges(rank)
            for fault in job.scenario.faults:
                gauges = fault.alter_gauges(gauges, job, rank, at)
            yield job.device_of(rank), gauges

    def new_output(self, at: float) -> Iterator[LogChunk | EvidenceReading]:
        if self._ended:
            return
        job, trainer = self.job, self.job.scenario.trainer
        numbers = range(self._steps_written + 1, job.steps_done(at) + 1)
        self._steps_written += len(numbers)
        self._ended = not self.running(at)
        for rank, log in self._logs.items():
            printed = numbers if trainer.prints_steps(job, rank) else range(0)
            if log not in self._sizes:
                opening = trainer.opening(job, rank).encode()
                more = len(printed) and len(printed) * len(trainer.steps(job, rank, printed[-1:]))
                yield self._append(log, opening, at, job.training_at, more)
            for start in range(0, len(printed), _STEPS_PER_CHUNK):
                batch = printed[start : start + _STEPS_PER_CHUNK]
                data = trainer.steps(job, rank, batch).encode()
                more = (printed.stop - batch.stop) * len(data) // len(batch)
                if data:
                    yield self._append(log, data, at, job.ended_at(printed[-1]), more)
            if self._ended and (closing := self._ending.last_words or trainer.closing(job, rank)):
                yield self._append(log, closing.encode(), at, self._ending.at)
        if self._ended:
            yield from self._plogs(at)

    def _plogs(self, at: float) -> Iterator[EvidenceReading]:
        job, host = self.job, self.job.hostname(self._host)
        for fault in job.scenario.faults:
            for rank in self.ranks:
                for file in fault.plogs(job, rank):
                    data, pid = file.text.encode(), job.pid(rank)
                    yield EvidenceReading(host, at, "plog", file.path, data, pid, file.at)

    def _append(
        self, log: LogId, data: bytes, at: float, written_at: float, more: int = 0
    ) -> LogChunk:
        """`more` estimates the bytes that follow at once; a long log is never held whole."""
        offset = self._sizes.get(log, 0)
        end = self._sizes[log] = offset + len(data)
        return LogChunk(log, at, offset, data, end + more, written_at)

    def _process(self, rank: int) -> RankProcess:
        job, scenario = self.job, self.job.scenario
        shared = scenario.trainer.ranks_share_a_log
        logs = (self._logs[self.ranks[0] if shared else rank],)
        devices = ",".join(str(job.device_of(each)) for each in self.ranks)
        return RankProcess(
            pid=job.pid(rank),
            launcher_pid=job.launcher_pid(self._host),
            launched_at=job.launched_at,
            started_at=job.launched_at + 2,
            rank=rank,
            local_rank=rank - self.ranks.start,
            world_size=job.world_size,
            rendezvous=f"{job.hostname(0)}:{6000 + scenario.first_device}",
            command=scenario.trainer.command,
            user=scenario.user,
            working_folder=scenario.folder,
            script=python_script(scenario.trainer.command.split()),
            visible_devices={scenario.hardware.visibility_variable: devices},
            own_logs=() if shared else logs,
            shared_logs=logs if shared else (),
        )

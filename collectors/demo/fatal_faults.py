"""Faults that end a job. Each begins on one rank, which takes the others with it."""

from dataclasses import dataclass, replace

from runwatch.collectors.demo import crash_output, plog
from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.scenario import DeviceFigures, Fault, JobEnd, WrittenFile

_FULL = 0.985


@dataclass(frozen=True)
class FatalFault(Fault):
    step: int
    rank: int

    def last_step(self) -> int:
        return self.step - 1

    def ending(self, job: SimulatedJob, host: int) -> JobEnd:
        ranks = job.ranks_of(host)
        at = self.failed_at(job) + (3 if self.rank in ranks else 9)
        errors = self.errors(job, ranks)
        summary = crash_output.torchrun_summary(job, next(iter(errors)), at)
        return JobEnd(at, "".join(errors.values()) + summary)

    def failed_at(self, job: SimulatedJob) -> float:
        return job.stopped_at + job.scenario.step_time_s / 2

    def errors(self, job: SimulatedJob, ranks: range) -> dict[int, str]:
        """What the ranks of one host print, in the order in which they exit."""
        raise NotImplementedError


@dataclass(frozen=True)
class Preempted(Fault):
    """Slurm takes the nodes back."""

    step: int

    def last_step(self) -> int:
        return self.step - 1

    def ending(self, job: SimulatedJob, host: int) -> JobEnd:
        at = job.stopped_at + job.scenario.step_time_s / 2
        return JobEnd(at, crash_output.preempted(job, at) * (host == 0))


@dataclass(frozen=True)
class OutOfMemory(FatalFault):
    filling_steps: int = 25

    def alter_memory(self, share: float, rank: int, step: int) -> float:
        if rank != self.rank:
            return share
        filled = max(0, 1 - (self.last_step() - step) / self.filling_steps)
        return share + (_FULL - share) * filled

    def errors(self, job: SimulatedJob, ranks: range) -> dict[int, str]:
        if self.rank in ranks:
            return {self.rank: crash_output.out_of_memory(job, self.rank)}
        return {rank: crash_output.lost_peer(rank) for rank in ranks[:3]}


class BrokenHbm(FatalFault):
    """An NPU's memory fails. Its neighbours notice first, so the launcher blames one of them."""

    def alter_gauges(
        self, gauges: DeviceFigures, job: SimulatedJob, rank: int, at: float
    ) -> DeviceFigures:
        return replace(gauges, broken=rank == self.rank and at >= self.failed_at(job))

    def errors(self, job: SimulatedJob, ranks: range) -> dict[int, str]:
        if self.rank not in ranks:
            return {rank: crash_output.closed_connection(rank) for rank in ranks[:3]}
        at = self.failed_at(job)
        neighbours = [rank for rank in ranks if rank != self.rank][1::3]
        errors = {rank: crash_output.suspect_remote(job, rank, at + 0.2) for rank in neighbours}
        return errors | {self.rank: crash_output.hbm_ecc(job, self.rank, at + 1.1)}


class PortDown(FatalFault):
    """The InfiniBand port of one rank goes down, and both ends of its link give up."""

    def errors(self, job: SimulatedJob, ranks: range) -> dict[int, str]:
        per_host = job.scenario.ranks_per_host
        if self.rank in ranks:
            other = (self.rank + per_host) % job.world_size
            error = crash_output.port_error(job, self.rank)
            return {self.rank: error + crash_output.retries_exceeded(job, self.rank, other)}
        rank = ranks[self.rank % per_host]
        return {rank: crash_output.retries_exceeded(job, rank, self.rank)}


@dataclass(frozen=True)
class HcclTimeout(FatalFault):
    """One rank never comes to an all-reduce. Only the others complain, once HCCL gives up."""

    timeout_s: float = 68

    def failed_at(self, job: SimulatedJob) -> float:
        return super().failed_at(job) + self.timeout_s

    def errors(self, job: SimulatedJob, ranks: range) -> dict[int, str]:
        waiting = [rank for rank in ranks if rank != self.rank][:3]
        return {
            rank: crash_output.notify_timeout(job, rank, self.failed_at(job)) for rank in waiting
        }

    def plogs(self, job: SimulatedJob, rank: int) -> list[WrittenFile]:
        errors = [] if rank == self.rank else [plog.timed_out(job, rank, self.failed_at(job))]
        return [plog.joined(job, rank), *errors]

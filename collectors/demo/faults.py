"""The things that can go wrong in a scenario."""

import math
from dataclasses import dataclass, replace

from runwatch.collectors.demo import crashes
from runwatch.collectors.demo.job import Job
from runwatch.collectors.demo.scenario import Ending, Fault, Step

_SPIKE_STEPS = 30
_FILLING_STEPS = 25
_FULL = 0.985


@dataclass(frozen=True)
class LossSpike(Fault):
    """A bad batch: the gradient jumps, and the loss comes back over a dozen steps."""

    step: int

    def bend_step(self, step: Step) -> Step:
        since = step.number - self.step
        if not 0 <= since < _SPIKE_STEPS:
            return step
        return replace(
            step,
            loss=step.loss + 3.4 * math.exp(-since / 3),
            grad_norm=step.grad_norm * (1 + 38 * math.exp(-since / 1.2)),
        )


@dataclass(frozen=True)
class NanLoss(Fault):
    """The weights are ruined, and the job carries on regardless."""

    step: int

    def bend_step(self, step: Step) -> Step:
        if step.number < self.step:
            return step
        return replace(step, loss=math.nan, grad_norm=math.nan)


@dataclass(frozen=True)
class OutOfMemory(Fault):
    """One rank fills its GPU and dies during `step`, and takes the others with it."""

    step: int
    rank: int

    def bend_memory(self, share: float, rank: int, step: int) -> float:
        if rank != self.rank:
            return share
        filled = max(0, 1 - (self.last_step() - step) / _FILLING_STEPS)
        return share + (_FULL - share) * filled

    def last_step(self) -> int:
        return self.step - 1

    def ending(self, job: Job, host: int) -> Ending:
        died_at = job.ended_at(self.last_step()) + job.scenario.step_time_s / 2
        ranks = job.ranks_of(host)
        if self.rank in ranks:
            at, first = died_at + 3, self.rank
            errors = crashes.out_of_memory(job, self.rank)
        else:
            at, first = died_at + 9, ranks[0]
            errors = "".join(crashes.lost_peer(rank) for rank in ranks[:3])
        return Ending(at, errors + crashes.torchrun_summary(job, first, at))


@dataclass(frozen=True)
class LostHost(Fault):
    """The way to a host is cut. Its ranks go on training, unseen."""

    step: int
    host: int

    def cuts_off(self, host: int, step: int) -> bool:
        return host == self.host and step >= self.step

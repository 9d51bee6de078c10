"""Faults that a job lives through."""

import math
from dataclasses import dataclass, replace

import numpy as np

from runwatch.collectors.demo.curves import SimulatedSteps
from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.scenario import DeviceFigures, Fault, JobEnd


@dataclass(frozen=True)
class SpikeFault(Fault):
    """A bad batch: the gradient jumps, and the loss comes back over a dozen steps."""

    step: int

    def alter_steps(self, steps: SimulatedSteps) -> None:
        spike = slice(self.step, self.step + 30)
        since = np.arange(len(steps.loss[spike]))
        steps.loss[spike] += 3.4 * np.exp(-since / 3)
        steps.grad_norm[spike] *= 1 + 38 * np.exp(-since / 1.2)


@dataclass(frozen=True)
class DivergenceFault(Fault):
    """The loss turns and climbs towards that of a model that knows only word frequencies."""

    step: int

    def alter_steps(self, steps: SimulatedSteps) -> None:
        loss = steps.loss[self.step :]
        lost = 1 - np.exp(-((np.arange(len(loss)) / 260) ** 2))
        loss += 4.6 * lost
        steps.grad_norm[self.step :] *= 1 + 5 * lost


@dataclass(frozen=True)
class DriftFault(Fault):
    """Rounding errors add up, and the loss slowly leaves that of the same run elsewhere."""

    step: int

    def alter_steps(self, steps: SimulatedSteps) -> None:
        since = np.maximum(np.arange(len(steps.loss)) - self.step, 0)
        drift = 0.09 * (1 - np.exp(-((since / 900) ** 2)))
        rounding = 0.003 * np.random.RandomState(self.step).randn(len(since))
        steps.loss[:] *= 1 + drift + rounding
        steps.grad_norm[:] *= 1 + 3 * (drift + rounding)


@dataclass(frozen=True)
class NanFault(Fault):
    """The weights are ruined, and the job carries on regardless."""

    step: int

    def alter_steps(self, steps: SimulatedSteps) -> None:
        steps.loss[self.step :] = steps.grad_norm[self.step :] = math.nan


@dataclass(frozen=True)
class Overheating(Fault):
    """One device holds its clock down, and every step waits for it."""

    step: int
    rank: int

    def alter_steps(self, steps: SimulatedSteps) -> None:
        steps.duration_s[self.step :] *= 1.45

    def alter_gauges(
        self, gauges: DeviceFigures, job: SimulatedJob, rank: int, at: float
    ) -> DeviceFigures:
        if gauges.pid is None or job.steps_done(at) + 1 < self.step:
            return gauges
        if rank != self.rank:  # waiting in a collective counts as use, but draws little power
            return replace(gauges, power_w=gauges.power_w * 0.78, temp_c=gauges.temp_c - 4)
        return replace(
            gauges,
            util_percent=100,
            temp_c=87 + gauges.temp_c % 3,
            power_w=gauges.power_w * 0.66,
            throttled=True,
        )


@dataclass(frozen=True)
class StuckLoader(Fault):
    """One rank never gets its batch for `step`, and the others wait for it."""

    step: int
    rank: int

    def last_step(self) -> int:
        return self.step - 1

    def ending(self, job: SimulatedJob, host: int) -> JobEnd:
        return JobEnd(math.inf, "")

    def starves(self, rank: int) -> bool:
        return rank == self.rank

    def alter_gauges(
        self, gauges: DeviceFigures, job: SimulatedJob, rank: int, at: float
    ) -> DeviceFigures:
        if at < job.stopped_at + job.scenario.step_time_s:
            return gauges
        idle = job.idle_gauges(rank)
        spins = rank != self.rank
        return replace(
            gauges,
            util_percent=100 if spins else 0,
            temp_c=idle.temp_c + 2 * spins,
            power_w=idle.power_w * (1.9 if spins else 1.5),
        )


@dataclass(frozen=True)
class LostHost(Fault):
    """The way to a host is cut. Its ranks go on training, unseen."""

    step: int
    host: int

    def cuts_off(self, host: int, step: int) -> bool:
        return host == self.host and step >= self.step

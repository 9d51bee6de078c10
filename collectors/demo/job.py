"""The simulated job. Every figure is a function of the rank and the step or time."""

import math
from functools import lru_cache

from runwatch.collectors.demo.noise import Noise
from runwatch.collectors.demo.scenario import Ending, Gauges, Scenario, Step

_START_UP_S = 75.0
_FIRST_STEP_EXTRA_S = 9.0  # compilation and the first collectives
_WARM_UP_STEPS = 200
_PEAK_LR = 3e-4
_SAMPLES_PER_RANK = 8
_REMEMBERED_STEPS = 4096


class Job:
    def __init__(self, scenario: Scenario, opened_at: float) -> None:
        self.scenario = scenario
        self.world_size = scenario.hosts * scenario.ranks_per_host
        self.ranks_per_stage = max(1, self.world_size // scenario.pipeline_stages)
        self.batch_size = _SAMPLES_PER_RANK * self.world_size
        stops = (fault.last_step() for fault in scenario.faults)
        self.last_step = min([scenario.total_steps, *(stop for stop in stops if stop is not None)])
        self._step_zero_at = opened_at - (scenario.opens_at_step + 0.5) * scenario.step_time_s
        self.launched_at = self._step_zero_at - _START_UP_S
        self.training_at = self._step_zero_at - _FIRST_STEP_EXTRA_S
        self._timing, self._loss, self._gradient, self._memory, self._load = (
            Noise(scenario.seed, name) for name in ("timing", "loss", "gradient", "memory", "load")
        )
        # Where every rank logs, each asks for the same steps.
        self.step = lru_cache(_REMEMBERED_STEPS)(self._step)

    def hostname(self, host: int) -> str:
        return f"node{host + 1:0{max(2, len(str(self.scenario.hosts)))}}"

    def ranks_of(self, host: int) -> range:
        count = self.scenario.ranks_per_host
        return range(host * count, (host + 1) * count)

    def launcher_pid(self, host: int) -> int:
        return 41_200 + host * 7_919 % 900_000

    def pid(self, rank: int) -> int:
        host, local_rank = divmod(rank, self.scenario.ranks_per_host)
        return self.launcher_pid(host) + 67 + local_rank

    def ended_at(self, number: int) -> float:
        if number == 0:
            return self.training_at
        return self._step_zero_at + (number + 0.005 * self._timing.at(number)) * (
            self.scenario.step_time_s
        )

    def steps_done(self, at: float) -> int:
        nearest = round((at - self._step_zero_at) / self.scenario.step_time_s)
        return max(0, min(nearest - (self.ended_at(nearest) > at), self.last_step))

    def ending(self, host: int) -> Ending:
        endings = (fault.ending(self, host) for fault in self.scenario.faults)
        return next(filter(None, endings), Ending(self.ended_at(self.last_step) + 2, ""))

    def memory_mib(self, rank: int, step: int) -> int:
        """Earlier pipeline stages hold the activations of more micro-batches."""
        stage = rank // self.ranks_per_stage / self.scenario.pipeline_stages
        share = 0.78 - 0.26 * stage + 0.006 * self._memory.at(-1, rank)
        share += 0.004 * self._memory.drift(step / 5, rank)
        for fault in self.scenario.faults:
            share = fault.bend_memory(share, rank, step)
        return round(share * self.scenario.hardware.total_mib)

    def busy_gauges(self, rank: int, at: float) -> Gauges:
        hardware = self.scenario.hardware
        elapsed = at - self.launched_at
        load = self._load.drift(elapsed / 4, rank)
        warmth = 2.5 * self._load.at(-1, rank) + 0.8 * self._load.drift(elapsed / 45, rank)
        return Gauges(
            pid=self.pid(rank),
            process_mib=self.memory_mib(rank, self.steps_done(at)),
            util_percent=min(100, round(hardware.busy_percent + 2 * load)),
            temp_c=round(61 + warmth),
            power_w=hardware.busy_power_w * (1 + 0.025 * load),
        )

    def idle_gauges(self, rank: int) -> Gauges:
        own = self._load.at(-1, rank)
        return Gauges(None, 0, 0, round(42 + 2 * own), self.scenario.hardware.idle_power_w + own)

    def _step(self, number: int) -> Step:
        loss = 1.9 + 9.6 / (1 + number / 45) ** 0.85
        grad_norm = 0.45 + 6 / (1 + number / 20)
        decay = 0.55 + 0.45 * math.cos(math.pi * number / self.scenario.total_steps)
        step = Step(
            number,
            ended_at=self.ended_at(number),
            duration_s=self.ended_at(number) - self.ended_at(number - 1),
            loss=loss + 0.035 * self._loss.at(number) + 0.015 * self._loss.drift(number / 12, 1),
            grad_norm=grad_norm * (1 + 0.07 * self._gradient.at(number)),
            lr=_PEAK_LR * min(1, number / _WARM_UP_STEPS) * decay,
        )
        for fault in self.scenario.faults:
            step = fault.bend_step(step)
        return step

"""The simulated job. Every figure is a function of the rank and the step or time."""

import numpy as np

from runwatch.collectors.demo.curves import SimulatedSteps, retune
from runwatch.collectors.demo.noise import Noise
from runwatch.collectors.demo.scenario import DeviceFigures, JobEnd, Scenario

EVALUATION_S = 7.0
ROLLOUT_SHARE = 0.6  # of a step of reinforcement learning
SAVE_S = 5.0
_START_UP_S = 66.0
_FIRST_STEP_EXTRA_S = 9.0  # compilation and the first collectives


class SimulatedJob:
    def __init__(self, scenario: Scenario, opened_at: float) -> None:
        self.scenario = scenario
        self.world_size = scenario.hosts * scenario.ranks_per_host
        self.ranks_per_stage = max(1, self.world_size // len(scenario.stage_memory))
        self.batch_size = scenario.samples_per_rank * self.world_size
        stops = (fault.last_step() for fault in scenario.faults)
        self.last_step = min([scenario.total_steps, *(stop for stop in stops if stop is not None)])
        self.steps = _steps(scenario)

        spans = self.steps.duration_s.copy()
        for every, pause_s in (
            (scenario.evaluates_every, EVALUATION_S),
            (scenario.saves_every, SAVE_S),
        ):
            if every:
                spans[every + 1 :: every] += pause_s
        elapsed = spans.cumsum()
        reached = min(scenario.opens_at_step, self.last_step)
        since_s = (scenario.opens_at_step - reached + 0.5) * scenario.step_time_s
        self.ends = elapsed - elapsed[reached] + (opened_at - since_s)
        self.training_at = self.ended_at(scenario.resumed_from)
        self.under_way_at = self.ended_at(scenario.resumed_from + 1)
        self.launched_at = self.training_at - _START_UP_S
        self.stopped_at = self.ended_at(self.last_step)
        self._memory, self._load = (Noise(scenario.seed, name) for name in ("memory", "load"))

    def hostname(self, host: int) -> str:
        """`host` counts the job's own hosts, from 0."""
        width = max(2, len(str(self.scenario.hosts)))
        return f"node{self.scenario.first_host + host + 1:0{width}}"

    def ranks_of(self, host: int) -> range:
        count = self.scenario.ranks_per_host
        return range(host * count, (host + 1) * count)

    def device_of(self, rank: int) -> int:
        return self.scenario.first_device + rank % self.scenario.ranks_per_host

    def launcher_pid(self, host: int) -> int:
        scenario = self.scenario
        of_host = (scenario.first_host + host) * 7_919 % 900_000
        return 41_200 + of_host + scenario.first_device * 1_013 + scenario.resumed_from * 37

    def pid(self, rank: int) -> int:
        host, local_rank = divmod(rank, self.scenario.ranks_per_host)
        return self.launcher_pid(host) + 67 + local_rank

    def ended_at(self, number: int) -> float:
        return float(self.ends[number])

    def steps_done(self, at: float) -> int:
        ended = int(self.ends.searchsorted(at, "right")) - 1
        return max(self.scenario.resumed_from, min(ended, self.last_step))

    def ending(self, host: int) -> JobEnd:
        endings = (fault.ending(self, host) for fault in self.scenario.faults)
        return next(filter(None, endings), JobEnd(self.stopped_at + 2, ""))

    def starved(self, rank: int, at: float) -> bool:
        return at > self.stopped_at and any(f.starves(rank) for f in self.scenario.faults)

    def memory_mib(self, rank: int, step: int) -> int:
        stages = self.scenario.stage_memory
        share = stages[min(rank // self.ranks_per_stage, len(stages) - 1)]
        share += 0.003 * self._memory.at(-1, rank) + 0.002 * self._memory.drift(step / 5, rank)
        for fault in self.scenario.faults:
            share = fault.alter_memory(share, rank, step)
        return round(share * self.scenario.hardware.total_mib)

    def busy_gauges(self, rank: int, at: float, step: int) -> DeviceFigures:
        hardware = self.scenario.hardware
        elapsed = at - self.launched_at
        load = self._load.drift(elapsed / 4, rank)
        warmth = 2.5 * self._load.at(-1, rank) + 0.8 * self._load.drift(elapsed / 45, rank)
        return DeviceFigures(
            pid=self.pid(rank),
            process_mib=self.memory_mib(rank, step) + self._rollout_mib(at, step),
            util_percent=min(100, round(hardware.busy_percent + 2 * load)),
            temp_c=round(61 + warmth),
            power_w=hardware.busy_power_w * (1 + 0.025 * load),
        )

    def idle_gauges(self, place: int) -> DeviceFigures:
        own = self._load.at(-1, place)
        return DeviceFigures(
            None, 0, 0, round(42 + 2 * own), self.scenario.hardware.idle_power_w + own
        )

    def _rollout_mib(self, at: float, step: int) -> int:
        scenario = self.scenario
        if scenario.rollout_memory and at - self.ends[step] < ROLLOUT_SHARE * scenario.step_time_s:
            return round(scenario.rollout_memory * scenario.hardware.total_mib)
        return 0


def earlier_launches(latest: SimulatedJob) -> list[SimulatedJob]:
    """Those that it continues, oldest first."""
    jobs = [latest]
    for scenario in reversed(latest.scenario.earlier):
        jobs.insert(0, SimulatedJob(scenario, jobs[0].launched_at - scenario.relaunched_after_s))
    return jobs[:-1]


def _steps(scenario: Scenario) -> SimulatedSteps:
    random = np.random.RandomState(scenario.seed)
    numbers = np.arange(scenario.total_steps + 1, dtype=np.float64)
    jitter = 0.07 if scenario.rollout_memory else 0.007  # answers differ in length
    duration_s = scenario.step_time_s * (1 + jitter * random.randn(len(numbers)))
    duration_s[0] = 0
    duration_s[scenario.resumed_from + 1] += _FIRST_STEP_EXTRA_S
    steps = SimulatedSteps(duration_s, *scenario.curve(numbers, random))
    if scenario.lr:
        retune(steps, scenario.lr, scenario.samples_per_rank)
    for fault in scenario.faults:
        fault.alter_steps(steps)
    return steps

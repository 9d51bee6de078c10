"""The readings of a healthy run that is restarted, rotated and cut off now and then."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from runwatch.model.readings import (
    DeviceReading,
    HostStatus,
    LogChunk,
    LogId,
    ProcessReading,
    RankProcess,
    Reading,
)
from tests.support.scene import GIB, START, device, megatron, process, traceback

STEP_S = 10
PER_HOST = 8
PRINTERS = 4  # ranks that print the steps, each to a log of its own
SPARE = "spare"  # the host of the short jobs
_CHECKPOINT_STEPS = 100


class LongRun:
    def __init__(self, hosts: int, emit: Callable[[Reading], None]) -> None:
        self.now = START
        self.step = 0
        self._emit = emit
        self._random = np.random.default_rng(0)
        self._hosts = [f"node{number:03}" for number in range(hosts)]
        self._printed = [LogId(self._hosts[0], f"/logs/rank{n}.log") for n in range(PRINTERS)]
        self._sizes: dict[LogId, int] = {}
        self._generations: dict[LogId, int] = {}
        self._launches = 0
        self._ranks: dict[str, tuple[RankProcess, ...]] = {}
        self._launch()
        for host in (*self._hosts, SPARE):
            emit(HostStatus(host, self.now, "ok"))

    def train(self, seconds: int, peak_gib: int = 0) -> None:
        """With `peak_gib`, the last rank holds that much at this one reading."""
        steps = self.step + 1 + np.arange(seconds // STEP_S)
        noise = self._random.normal(1, [[0.004], [0.05], [0.01]], (3, len(steps)))
        figures = noise * [2 + 9 / steps**0.25, steps * 0 + 1.25, steps * 0 + STEP_S]
        ages = self.now - START + STEP_S * (steps - self.step)
        text = "".join(
            megatron(step, loss, total=400_000, grad_norm=norm, seconds=took, at=age)
            for step, age, loss, norm, took in zip(
                steps.tolist(), ages.tolist(), *figures.tolist(), strict=True
            )
        )
        self.now, self.step = self.now + seconds, int(steps[-1])
        self._survey(peak_gib)
        for log in self._printed:
            self._write(log, text)

    def crash(self) -> None:
        self._write(self._printed[1], traceback(1, "RuntimeError: CUDA error: launch failure"))
        self.now += 2
        self._ranks = dict.fromkeys(self._hosts, ())
        self._survey()

    def resume(self) -> None:
        self.now += 60
        self.step -= self.step % _CHECKPOINT_STEPS + _CHECKPOINT_STEPS
        self._launch()
        self._survey()

    def rotate(self) -> None:
        for log in self._printed:
            self._sizes[log], self._generations[log] = 0, self._generations.get(log, 0) + 1

    def connect(self, up: bool) -> None:
        for host in self._hosts[::4]:
            self._emit(HostStatus(host, self.now, "ok" if up else "stale", None if up else "cut"))

    def run_short_job(self) -> None:
        """A new job with a new log, from start to finish."""
        self._launches += 1
        log = LogId(SPARE, f"/logs/trial{self._launches}.log")
        rank = self._process(0, world_size=1, rendezvous=f"{SPARE}:7000", own=log)
        self._emit(ProcessReading(SPARE, self.now, (rank,)))
        self._write(log, "".join(megatron(n, 5 - n / 10, total=20) for n in range(1, 21)))
        self._emit(ProcessReading(SPARE, self.now, ()))

    def _launch(self) -> None:
        self._launches += 1
        for number, host in enumerate(self._hosts):
            self._ranks[host] = tuple(
                self._process(
                    rank,
                    world_size=PER_HOST * len(self._hosts),
                    rendezvous=f"{self._hosts[0]}:6000",
                    own=self._printed[rank] if rank < PRINTERS else None,
                )
                for rank in range(PER_HOST * number, PER_HOST * (number + 1))
            )

    def _process(self, rank: int, **details: object) -> RankProcess:
        launcher = 10_000 * self._launches
        ids = {"pid": launcher + 1 + rank % PER_HOST, "launcher_pid": launcher}
        times = {"launched_at": self.now, "started_at": self.now}
        return process(rank, per_host=PER_HOST, **ids, **times, **details)

    def _survey(self, peak_gib: int = 0) -> None:
        usual = tuple(
            device(
                index,
                *[(rank.pid, 40) for rank in self._ranks[self._hosts[0]][index : index + 1]],
                util_percent=self._random.uniform(90, 99),
                temp_c=self._random.uniform(55, 65),
                power_w=self._random.uniform(300, 340),
            )
            for index in range(PER_HOST)
        )
        for host, ranks in self._ranks.items():
            devices = usual
            if peak_gib and host == self._hosts[-1]:
                held = (replace(usual[-1].processes[0], mem_bytes=peak_gib * GIB),)
                devices = (*usual[:-1], replace(usual[-1], processes=held))
            self._emit(ProcessReading(host, self.now, ranks))
            self._emit(DeviceReading(host, self.now, devices))

    def _write(self, log: LogId, text: str) -> None:
        data, offset = text.encode(), self._sizes.get(log, 0)
        size = self._sizes[log] = offset + len(data)
        generation = self._generations.get(log, 0)
        self._emit(LogChunk(log, self.now, offset, data, size, self.now, generation, on_disk=True))

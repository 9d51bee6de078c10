"""What Megatron-LM writes, and where. Many lines are printed at once, a column at a time."""

import math
import time
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from runwatch.collectors.demo import megatron
from runwatch.collectors.demo.curves import PRETRAINING_LR, Column
from runwatch.collectors.demo.job import SAVE_S, SimulatedJob
from runwatch.collectors.demo.trainers import (
    ALLOCATED,
    PEAK_ALLOCATED,
    RESERVED,
    SEQUENCE_LENGTH,
    is_due,
    seconds,
)

Characters = NDArray[np.uint8]  # a row for each line

_TFLOP_PER_SAMPLE = 118.0
_LINE_END = " | number of skipped iterations:   0 | number of nan iterations:   0 |\n"


def lines(*parts: str | Characters) -> str:
    """Each string is the same on every line."""
    count = next(len(part) for part in parts if not isinstance(part, str))
    return _joined(count, *parts).tobytes().decode()


def whole(values: Column, width: int, fill: str = " ") -> Characters:
    """As `{:8}` prints a whole number."""
    left = np.rint(values).astype(np.int64)
    characters = np.empty((width, len(values)), np.uint8)
    for place in reversed(range(width)):
        rest = left // 10
        characters[place] = left - rest * 10 + ord("0")
        if place < width - 1:
            characters[place][left == 0] = ord(fill)
        left = rest
    return characters.T


def fixed(values: Column, decimals: int) -> Characters:
    """As `{:.3f}` prints a positive number, padded to the width of the largest."""
    units, fraction = np.divmod(np.rint(values * 10**decimals), 10**decimals)
    width = len(str(int(units.max())))
    return _joined(len(values), whole(units, width), ".", whole(fraction, decimals, "0"))


def scientific(values: Column) -> Characters:
    """As `{:.6E}` prints a positive number."""
    exponents = np.floor(np.log10(values * (1 + 5e-8)))
    signs = np.where(exponents < 0, ord("-"), ord("+")).astype(np.uint8)[:, None]
    mantissas = fixed(values / 10**exponents, 6)
    return _joined(len(values), mantissas, "E", signs, whole(np.abs(exponents), 2, "0"))


def local_times(times: Column) -> Characters:
    seconds = times.astype(np.int64) + time.localtime(times[-1]).tm_gmtoff
    characters = seconds.astype("datetime64[s]").astype("S19").view(np.uint8).reshape(-1, 19)
    characters[:, 10] = ord(" ")
    return characters


def _joined(count: int, *parts: str | Characters) -> Characters:
    blocks = [
        np.broadcast_to(np.frombuffer(part.encode(), np.uint8), (count, len(part)))
        if isinstance(part, str)
        else part
        for part in parts
    ]
    joined = np.empty((count, sum(block.shape[1] for block in blocks)), np.uint8)
    return np.concatenate(blocks, axis=1, out=joined)


class Megatron:
    """Each node tees its ranks into one log. The last rank prints the steps, rank 0 the rest."""

    command = "python -u pretrain_gpt.py"
    ranks_share_a_log = True

    def log_path(self, job: SimulatedJob, rank: int) -> str:
        launched = datetime.fromtimestamp(job.launched_at)
        return f"{job.scenario.folder}/logs/train_{launched:%Y%m%d_%H%M%S}.log"

    def opening(self, job: SimulatedJob, rank: int) -> str:
        ranks = range(rank, rank + job.scenario.ranks_per_host)
        memory = (_memory_line(job, each) for each in ranks if each % job.ranks_per_stage == 0)
        return (_arguments(job) if rank == 0 else "") + "".join(memory)

    def prints_steps(self, job: SimulatedJob, rank: int) -> bool:
        return _is_last_node(job, rank) or (rank == 0 and bool(job.scenario.saves_every))

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str:
        return "".join(line for number in numbers for line in _lines_at(job, rank, number))

    def closing(self, job: SimulatedJob, rank: int) -> str:
        return f"[after training is done] datetime: {seconds(job.stopped_at)}\n" * (rank == 0)


class BulkMegatron(Megatron):
    """The same lines, fast enough for a million steps. Every figure must be above zero."""

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str:
        steps, rows = job.steps, slice(numbers.start, numbers.stop)
        counts = np.arange(numbers.start, numbers.stop, dtype=np.float64)
        return megatron.lines(
            " [",
            megatron.local_times(job.ends[rows]),
            "] iteration ",
            megatron.whole(counts, 8),
            f"/{job.scenario.total_steps:8} | consumed samples: ",
            megatron.whole(counts * job.batch_size, 12),
            " | elapsed time per iteration (ms): ",
            megatron.fixed(steps.duration_s[rows] * 1000, 1),
            " | throughput per GPU (TFLOP/s/GPU): ",
            megatron.fixed(_tflop_per_device(job) / steps.duration_s[rows], 1),
            " | learning rate: ",
            megatron.scientific(steps.lr[rows]),
            f" | global batch size: {job.batch_size:5} | lm loss: ",
            megatron.scientific(steps.loss[rows]),
            " | loss scale: 1.0 | grad norm: ",
            megatron.fixed(steps.grad_norm[rows], 3),
            _LINE_END,
        )


def _is_last_node(job: SimulatedJob, rank: int) -> bool:
    return rank + job.scenario.ranks_per_host == job.world_size


def _lines_at(job: SimulatedJob, rank: int, number: int) -> Iterator[str]:
    """What has been written by the end of this step, since the end of the one before."""
    scenario, before = job.scenario, number - 1
    if before > scenario.resumed_from:
        if _is_last_node(job, rank) and is_due(before, scenario.evaluates_every):
            yield _validation_line(job, before)
        if rank == 0 and is_due(before, scenario.saves_every):
            yield _save_lines(job, before)
    if _is_last_node(job, rank):
        yield _step_line(job, number)


def _validation_line(job: SimulatedJob, number: int) -> str:
    loss = job.steps.loss[max(number - 15, 1) : number + 1].mean() + 0.04
    return (
        f" validation loss at iteration {number} | lm loss value: {loss:.6E} |"
        f" lm loss PPL: {math.exp(loss):.6E} | \n"
    )


def _checkpoint_folder(job: SimulatedJob) -> str:
    return f"{job.scenario.folder}/checkpoints"


def _shard(job: SimulatedJob) -> str:
    return f"[ t 1/1, p 1/{len(job.scenario.stage_memory)} ]"


def _save_lines(job: SimulatedJob, number: int) -> str:
    folder = _checkpoint_folder(job)
    return (
        f"saving checkpoint at iteration {number:7} to {folder} in torch format\n"
        f"  [{seconds(job.ended_at(number) + SAVE_S)}] successfully saved checkpoint from"
        f" iteration {number:7} to {folder} {_shard(job)}\n"
    )


def _load_lines(job: SimulatedJob) -> str:
    folder, step = _checkpoint_folder(job), job.scenario.resumed_from
    if not step:
        return ""
    return (
        f" loading checkpoint from {folder} at iteration {step}\n"
        " checkpoint version 3.0\n"
        f"  successfully loaded checkpoint from {folder} {_shard(job)} at iteration {step}\n"
    )


def _arguments(job: SimulatedJob) -> str:
    folder = _checkpoint_folder(job) if job.scenario.saves_every else None
    arguments = {
        "bf16": True,
        "global_batch_size": job.batch_size,
        "load": folder,
        "log_interval": 1,
        "lr": job.scenario.lr or PRETRAINING_LR,
        "micro_batch_size": job.scenario.micro_batch_size,
        "pipeline_model_parallel_size": len(job.scenario.stage_memory),
        "save": folder,
        "save_interval": job.scenario.saves_every,
        "seq_length": SEQUENCE_LENGTH,
        "train_iters": job.scenario.total_steps,
        "world_size": job.world_size,
        **job.scenario.arguments,
    }
    return (
        f"{' arguments ':-^59}\n"
        + "".join(f"  {name + ' ':.<48} {value}\n" for name, value in sorted(arguments.items()))
        + f"{' end of arguments ':-^59}\n"
        + _load_lines(job)
        + f"[before the start of training step] datetime: {seconds(job.training_at)}\n"
    )


def _memory_line(job: SimulatedJob, rank: int) -> str:
    held = job.memory_mib(rank, 1)
    return (
        f"[Rank {rank}] (after {job.scenario.resumed_from + 1} iterations) memory (MB)"
        f" | allocated: {held * ALLOCATED:.2f}"
        f" | max allocated: {held * PEAK_ALLOCATED:.2f} | reserved: {held * RESERVED:.1f}"
        f" | max reserved: {held * RESERVED:.1f}\n"
    )


def _step_line(job: SimulatedJob, number: int) -> str:
    steps = job.steps
    duration_s = steps.duration_s[number]
    # Megatron prints a loss only if it is >= 0, which NaN is not.
    loss = "" if math.isnan(steps.loss[number]) else f" lm loss: {steps.loss[number]:.6E} |"
    return (
        f" [{seconds(job.ended_at(number))}] iteration {number:8}/{job.scenario.total_steps:8} |"
        f" consumed samples: {number * job.batch_size:12} |"
        f" elapsed time per iteration (ms): {duration_s * 1000:.1f} |"
        f" throughput per GPU (TFLOP/s/GPU): {_tflop_per_device(job) / duration_s:.1f} |"
        f" learning rate: {steps.lr[number]:.6E} |"
        f" global batch size: {job.batch_size:5} |{loss} loss scale: 1.0 |"
        f" grad norm: {steps.grad_norm[number]:.3f}{_LINE_END}"
    )


def _tflop_per_device(job: SimulatedJob) -> float:
    return _TFLOP_PER_SAMPLE * job.batch_size / job.world_size

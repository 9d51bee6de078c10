"""The lines that training frameworks write, and where they write them."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from runwatch.collectors.demo.job import Job

_SEQUENCE_LENGTH = 4096
_TFLOP_PER_SAMPLE = 118.0
# Of what the vendor's tool lists for a process, the rest is the runtime's and the collectives'.
_RESERVED, _PEAK_ALLOCATED, _ALLOCATED = 0.96, 0.91, 0.64


class Megatron:
    """Each node tees its ranks into one log. The last rank prints the steps, rank 0 the rest."""

    command = "python -u pretrain_gpt.py"
    ranks_share_a_log = True

    def log_path(self, job: Job, rank: int) -> str:
        return f"/workspace/logs/train_{datetime.fromtimestamp(job.launched_at):%Y%m%d_%H%M%S}.log"

    def opening(self, job: Job, rank: int) -> str:
        if rank != 0:
            return ""
        arguments = {
            "bf16": True,
            "global_batch_size": job.batch_size,
            "log_interval": 1,
            "pipeline_model_parallel_size": job.scenario.pipeline_stages,
            "seq_length": _SEQUENCE_LENGTH,
            "train_iters": job.scenario.total_steps,
            "world_size": job.world_size,
        }
        return (
            f"{' arguments ':-^59}\n"
            + "".join(f"  {name + ' ':.<48} {value}\n" for name, value in arguments.items())
            + f"{' end of arguments ':-^59}\n"
            + f"[before the start of training step] datetime: {_seconds(job.training_at)}\n"
        )

    def steps(self, job: Job, rank: int, numbers: range) -> Iterator[str]:
        ranks = range(rank, rank + job.scenario.ranks_per_host)
        if 1 in numbers:
            first_of_stages = (r for r in ranks if r % job.ranks_per_stage == 0)
            yield from (self._memory_line(job, first) for first in first_of_stages)
        if job.world_size - 1 in ranks:
            yield from (self._step_line(job, number) for number in numbers)

    def closing(self, job: Job, rank: int) -> str:
        done = f"[after training is done] datetime: {_seconds(job.ended_at(job.last_step))}\n"
        return done if rank == 0 else ""

    def _memory_line(self, job: Job, rank: int) -> str:
        held = job.memory_mib(rank, 1)
        return (
            f"[Rank {rank}] (after 1 iterations) memory (MB) | allocated: {held * _ALLOCATED:.2f}"
            f" | max allocated: {held * _PEAK_ALLOCATED:.2f} | reserved: {held * _RESERVED:.1f}"
            f" | max reserved: {held * _RESERVED:.1f}\n"
        )

    def _step_line(self, job: Job, number: int) -> str:
        step = job.step(number)
        tflops = _TFLOP_PER_SAMPLE * job.batch_size / job.world_size / step.duration_s
        # Megatron prints a loss only if it is >= 0, which NaN is not.
        loss = "" if math.isnan(step.loss) else f" lm loss: {step.loss:.6E} |"
        return (
            f" [{_seconds(step.ended_at)}] iteration {number:8}/{job.scenario.total_steps:8} |"
            f" consumed samples: {number * job.batch_size:12} |"
            f" elapsed time per iteration (ms): {step.duration_s * 1000:.1f} |"
            f" throughput per GPU (TFLOP/s/GPU): {tflops:.1f} | learning rate: {step.lr:.6E} |"
            f" global batch size: {job.batch_size:5} |{loss} loss scale: 1.0 |"
            f" grad norm: {step.grad_norm:.3f} |"
            " number of skipped iterations:   0 | number of nan iterations:   0 |\n"
        )


class Paddle:
    """Every rank writes every step to its own `workerlog.N`, with its own memory."""

    command = "python -u run_pretrain.py"
    ranks_share_a_log = False

    def log_path(self, job: Job, rank: int) -> str:
        return f"/workspace/log/workerlog.{rank % job.scenario.ranks_per_host}"

    def opening(self, job: Job, rank: int) -> str:
        messages = (
            "***** Running training *****",
            "  Total train batch size (w. parallel, distributed & accumulation) = "
            f"{job.batch_size}",
            f"  Total optimization steps = {job.scenario.total_steps:,}",
        )
        return "".join(_paddle_line(job.training_at, message) for message in messages)

    def steps(self, job: Job, rank: int, numbers: range) -> Iterator[str]:
        # Above anything that the memory's drift reaches: a peak never falls.
        usual_peak = job.memory_mib(rank, 1) / 1024 * 1.05
        for number in numbers:
            step, held = job.step(number), job.memory_mib(rank, number) / 1024
            peak, rate = max(held, usual_peak), 1 / step.duration_s
            tokens = job.batch_size // job.world_size * _SEQUENCE_LENGTH
            yield _paddle_line(
                step.ended_at,
                f"loss: {step.loss:.8f}, learning_rate: {step.lr:.4g}, global_step: {number}, "
                f"grad_norm: {step.grad_norm:.4f}, "
                f"current_memory_allocated: {held * _ALLOCATED:.3f}, "
                f"current_memory_reserved: {held * _RESERVED:.3f}, "
                f"max_memory_allocated: {peak * _PEAK_ALLOCATED:.3f}, "
                f"max_memory_reserved: {peak * _RESERVED:.3f}, "
                f"interval_runtime: {step.duration_s:.4f}, "
                f"interval_samples_per_second: {job.batch_size * rate:.4f}, "
                f"interval_tokens_per_second_per_device: {tokens * rate:.4f}, "
                f"interval_steps_per_second: {rate:.4f}",
            )

    def closing(self, job: Job, rank: int) -> str:
        return _paddle_line(job.ended_at(job.last_step), "Training completed.")


def _paddle_line(at: float, message: str) -> str:
    return (
        f"\x1b[32m[{_seconds(at)},{int(at % 1 * 1000):03}] [    INFO]\x1b[0m - {message}\x1b[0m\n"
    )


@lru_cache(4096)
def _seconds(at: float) -> str:
    return datetime.fromtimestamp(at).isoformat(" ", "seconds")

"""What Paddle, Diffusers and verl write, and where."""

import math
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from runwatch.collectors.demo.job import EVALUATION_S, ROLLOUT_SHARE, SimulatedJob
from runwatch.collectors.demo.noise import Noise

SEQUENCE_LENGTH = 4096
# Of what the vendor's tool lists for a process, the rest is the runtime's and the collectives'.
RESERVED, PEAK_ALLOCATED, ALLOCATED = 0.96, 0.91, 0.64


class Paddle:
    """Every rank writes every step to its own `workerlog.N`, with its own memory."""

    command = "python -u run_pretrain.py"
    ranks_share_a_log = False

    def log_path(self, job: SimulatedJob, rank: int) -> str:
        return f"{job.scenario.folder}/log/workerlog.{rank % job.scenario.ranks_per_host}"

    def opening(self, job: SimulatedJob, rank: int) -> str:
        return "".join(_paddle_line(job.training_at, message) for message in _banner(job, ","))

    def prints_steps(self, job: SimulatedJob, rank: int) -> bool:
        return True

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str:
        return "".join(self._lines(job, rank, numbers))

    def closing(self, job: SimulatedJob, rank: int) -> str:
        return _paddle_line(job.stopped_at, "Training completed.")

    def _lines(self, job: SimulatedJob, rank: int, numbers: range) -> Iterator[str]:
        # Above anything that the memory's drift reaches: a peak never falls.
        usual_peak = job.memory_mib(rank, 1) / 1024 * 1.03
        tokens = job.batch_size // job.world_size * SEQUENCE_LENGTH
        steps = job.steps
        for number in numbers:
            yield from self._after_evaluation(job, number - 1)
            at, held = job.ended_at(number), job.memory_mib(rank, number) / 1024
            peak, rate = max(held, usual_peak), 1 / float(steps.duration_s[number])
            yield _paddle_line(
                at,
                f"loss: {steps.loss[number]:.8f}, learning_rate: {steps.lr[number]:.4g}, "
                f"global_step: {number}, grad_norm: {steps.grad_norm[number]:.4f}, "
                f"current_memory_allocated: {held * ALLOCATED:.3f}, "
                f"current_memory_reserved: {held * RESERVED:.3f}, "
                f"max_memory_allocated: {peak * PEAK_ALLOCATED:.3f}, "
                f"max_memory_reserved: {peak * RESERVED:.3f}, "
                f"interval_runtime: {1 / rate:.4f}, "
                f"interval_samples_per_second: {job.batch_size * rate:.4f}, "
                f"interval_tokens_per_second_per_device: {tokens * rate:.4f}, "
                f"interval_steps_per_second: {rate:.4f}",
            )
            if is_due(number, job.scenario.evaluates_every):
                yield _paddle_line(at, "***** Running Evaluation *****")
            else:
                yield from self._save(job, number, at)

    def _after_evaluation(self, job: SimulatedJob, number: int) -> Iterator[str]:
        if is_due(number, job.scenario.evaluates_every):
            at = job.ended_at(number) + EVALUATION_S
            loss = job.steps.loss[max(number - 7, 1) : number + 1].mean() + 0.06
            yield _paddle_line(at, f"eval_loss: {loss:.8f}, eval_runtime: {EVALUATION_S:.4f}")
            yield from self._save(job, number, at)

    def _save(self, job: SimulatedJob, number: int, at: float) -> Iterator[str]:
        if is_due(number, job.scenario.saves_every):
            yield _paddle_line(at, f"Saving model checkpoint to ./output/checkpoint-{number}")


class Diffusers:
    """The first rank of each host draws a progress bar."""

    command = "python -u train_text_to_image.py"
    ranks_share_a_log = True

    def log_path(self, job: SimulatedJob, rank: int) -> str:
        return f"{job.scenario.folder}/diffusion/train.log"

    def opening(self, job: SimulatedJob, rank: int) -> str:
        prefix = f"{datetime.fromtimestamp(job.training_at):%m/%d/%Y %H:%M:%S} - INFO - __main__ - "
        return "".join(f"{prefix}{message}\n" for message in _banner(job, "")) * (rank == 0)

    def prints_steps(self, job: SimulatedJob, rank: int) -> bool:
        return True

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str:
        return "".join(self._frame(job, number) for number in numbers)

    def closing(self, job: SimulatedJob, rank: int) -> str:
        return "\n"

    def _frame(self, job: SimulatedJob, number: int) -> str:
        total, pace_s = job.scenario.total_steps, job.steps.duration_s[number]
        spent, left = job.ended_at(number) - job.training_at, (total - number) * pace_s
        return (
            f"\rSteps: {number / total:4.0%}|{'█' * (10 * number // total):10}| {number}/{total} "
            f"[{_clock(spent)}<{_clock(left)}, {pace_s:5.2f}s/it, "
            f"lr={job.steps.lr[number]:.3g}, step_loss={job.steps.loss[number]:.3g}]"
        )


class Verl:
    """Ray gathers all output in the driver's log, on the first host."""

    command = "ray::WorkerDict"
    ranks_share_a_log = True

    def log_path(self, job: SimulatedJob, rank: int) -> str:
        return f"{job.scenario.folder}/verl/grpo.log"

    def opening(self, job: SimulatedJob, rank: int) -> str:
        return self._line(job, f"Total training steps: {job.scenario.total_steps}") * (rank == 0)

    def prints_steps(self, job: SimulatedJob, rank: int) -> bool:
        return rank == 0

    def steps(self, job: SimulatedJob, rank: int, numbers: range) -> str:
        return "".join(self._step_line(job, number) for number in numbers)

    def closing(self, job: SimulatedJob, rank: int) -> str:
        return self._line(job, "'Final validation metrics: None'") * (rank == 0)

    def _step_line(self, job: SimulatedJob, number: int) -> str:
        noise, steps = Noise(job.scenario.seed, "rollout"), job.steps
        learnt = 1 - math.exp(-number / 130)
        reward = 0.21 + 0.5 * learnt + 0.03 * noise.at(number)
        length = 610 + 380 * learnt + 22 * noise.at(number, 1)
        step_s, usual_s = steps.duration_s[number], job.scenario.step_time_s
        update_s = 0.28 * usual_s * (1 + 0.02 * noise.at(number, 2))
        figures = {
            "actor/entropy": 0.62 - 0.3 * learnt + 0.01 * noise.at(number, 3),
            "actor/kl_loss": 0.04 * learnt * (1 + 0.05 * noise.at(number, 4)),
            "actor/pg_loss": steps.loss[number],
            "actor/grad_norm": steps.grad_norm[number],
            "actor/lr": steps.lr[number],
            "critic/score/mean": reward,
            "critic/rewards/mean": reward,
            "response_length/mean": length,
            "response_length/clip_ratio": 0.03 * learnt,
            "timing_s/gen": step_s - (1 - ROLLOUT_SHARE) * usual_s,
            "timing_s/update_actor": update_s,
            "timing_s/step": step_s,
        }
        pairs = "".join(f" - {name}:{value:.6g}" for name, value in figures.items())
        return self._line(job, f"step:{number}{pairs} - perf/throughput:{64 * length / step_s:.3f}")

    def _line(self, job: SimulatedJob, message: str) -> str:
        return f"\x1b[36m(TaskRunner pid={job.launcher_pid(0) + 31})\x1b[0m {message}\n"


@lru_cache(4096)
def seconds(at: float) -> str:
    return datetime.fromtimestamp(at).isoformat(" ", "seconds")


def _banner(job: SimulatedJob, thousands: str) -> tuple[str, ...]:
    return (
        "***** Running training *****",
        f"  Total train batch size (w. parallel, distributed & accumulation) = {job.batch_size}",
        f"  Total optimization steps = {job.scenario.total_steps:{thousands}}",
    )


def is_due(number: int, every: int | None) -> bool:
    return every is not None and number > 0 and number % every == 0


def _paddle_line(at: float, message: str) -> str:
    return f"\x1b[32m[{seconds(at)},{int(at % 1 * 1000):03}] [    INFO]\x1b[0m - {message}\x1b[0m\n"


def _clock(span_s: float) -> str:
    minutes, second = divmod(int(span_s), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute:02}:{second:02}"

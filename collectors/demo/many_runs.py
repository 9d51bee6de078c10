"""The scenarios with many runs: a shared cluster, a sweep, and a week of restarts."""

from dataclasses import replace

from runwatch.collectors.demo.curves import denoising, policy_gradient
from runwatch.collectors.demo.fatal_faults import BrokenHbm, OutOfMemory, Preempted
from runwatch.collectors.demo.faults import DivergenceFault
from runwatch.collectors.demo.hardware import ASCEND_910B, H100
from runwatch.collectors.demo.megatron import Megatron
from runwatch.collectors.demo.scenario import Fault, Scenario
from runwatch.collectors.demo.trainers import Diffusers, Verl

_HOUR_S = 3_600

SHARED = Scenario(
    "four people's jobs on four hosts; one has died, and an idle process holds a GPU",
    H100,
    Megatron(),
    folder="/home/alice/gpt-7b",
    opens_at_step=5_200,
    evaluates_every=500,
    saves_every=1_000,
    history_s=3 * _HOUR_S,
    strangers={(3, 7): 71_680},
    beside=(
        Scenario(
            "ran out of memory a few minutes ago",
            H100,
            Megatron(),
            faults=(OutOfMemory(step=1_381, rank=2),),
            user="bob",
            folder="/home/bob/code-1b",
            hosts=1,
            first_host=2,
            ranks_per_host=4,
            stage_memory=(0.8,),
            opens_at_step=1_400,
            total_steps=8_000,
            step_time_s=3.1,
            evaluates_every=250,
            saves_every=500,
            seed=2,
        ),
        Scenario(
            "a diffusion model",
            H100,
            Diffusers(),
            curve=denoising,
            user="carol",
            folder="/home/carol/sdxl-lora",
            hosts=1,
            first_host=2,
            ranks_per_host=2,
            first_device=4,
            stage_memory=(0.41,),
            opens_at_step=2_100,
            total_steps=15_000,
            step_time_s=1.3,
            seed=3,
        ),
        Scenario(
            "reinforcement learning",
            H100,
            Verl(),
            curve=policy_gradient,
            user="dave",
            folder="/home/dave/math-grpo",
            hosts=1,
            first_host=3,
            ranks_per_host=4,
            stage_memory=(0.55,),
            rollout_memory=0.25,
            opens_at_step=180,
            total_steps=600,
            step_time_s=48,
            seed=4,
        ),
    ),
)


def _trial(number: int, lr: float, samples_per_rank: int, *faults: Fault) -> Scenario:
    """Two trials share a host."""
    host, half = divmod(number, 2)
    step_time_s = 0.3 + 0.15 * samples_per_rank
    return Scenario(
        "six runs that differ in learning rate and batch size; one diverges",
        H100,
        Megatron(),
        faults=faults,
        lr=lr,
        samples_per_rank=samples_per_rank,
        folder=f"/home/alice/sweep/lr{lr:g}-bs{4 * samples_per_rank}",
        hosts=1,
        first_host=host,
        ranks_per_host=4,
        first_device=4 * half,
        stage_memory=(0.6,),
        opens_at_step=round((2_700 - 20 * number) / step_time_s),
        total_steps=5_000,
        step_time_s=step_time_s,
        evaluates_every=200,
        saves_every=500,
        seed=number + 1,
    )


SWEEP = replace(
    _trial(0, 1e-4, 8),
    beside=(
        _trial(1, 1e-4, 16),
        _trial(2, 6e-4, 8),
        _trial(3, 6e-4, 16),
        _trial(4, 3e-3, 8, DivergenceFault(step=1_350)),
        _trial(5, 3e-3, 16),
    ),
)

_FIRST_SETTINGS = Scenario(
    "a week of one training in five launches; the same NPU has failed twice",
    ASCEND_910B,
    Megatron(),
    folder="/home/alice/gpt-70b",
    total_steps=16_000,
    step_time_s=58,
    evaluates_every=500,
    saves_every=250,
)
_LATER_SETTINGS = replace(_FIRST_SETTINGS, micro_batch_size=2, step_time_s=51)


def _ended(settings: Scenario, resumed_from: int, fault: Fault, wait_hours: float) -> Scenario:
    return replace(
        settings,
        resumed_from=resumed_from,
        faults=(fault,),
        opens_at_step=fault.last_step() or 0,
        relaunched_after_s=wait_hours * _HOUR_S,
    )


RESTARTS = replace(
    _LATER_SETTINGS,
    resumed_from=8_750,
    opens_at_step=9_840,
    history_s=900,
    earlier=(
        _ended(_FIRST_SETTINGS, 0, Preempted(step=2_391), wait_hours=2.5),
        _ended(_FIRST_SETTINGS, 2_250, BrokenHbm(step=4_688, rank=14), wait_hours=6),
        _ended(_LATER_SETTINGS, 4_500, Preempted(step=7_062), wait_hours=1),
        _ended(_LATER_SETTINGS, 7_000, BrokenHbm(step=8_957, rank=14), wait_hours=4),
    ),
)

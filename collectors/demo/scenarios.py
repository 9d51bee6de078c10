"""The scenarios of `--demo`."""

from collections.abc import Mapping

from runwatch.collectors.demo.curves import denoising, policy_gradient
from runwatch.collectors.demo.fatal_faults import BrokenHbm, HcclTimeout, OutOfMemory, PortDown
from runwatch.collectors.demo.faults import (
    DivergenceFault,
    DriftFault,
    LostHost,
    NanFault,
    Overheating,
    SpikeFault,
    StuckLoader,
)
from runwatch.collectors.demo.hardware import ASCEND_910B, H100
from runwatch.collectors.demo.many_runs import RESTARTS, SHARED, SWEEP
from runwatch.collectors.demo.megatron import BulkMegatron, Megatron
from runwatch.collectors.demo.scenario import Scenario
from runwatch.collectors.demo.trainers import Diffusers, Paddle, Verl

DEFAULT_SCENARIO = "spike"

SCENARIOS: Mapping[str, Scenario] = {
    "spike": Scenario(
        "16 Ascend NPUs, a log for each rank; the loss spiked and recovered",
        ASCEND_910B,
        Paddle(),
        faults=(SpikeFault(step=412),),
        evaluates_every=100,
        saves_every=200,
    ),
    "healthy": Scenario(
        "16 NVIDIA GPUs under Megatron; nothing is wrong",
        H100,
        Megatron(),
    ),
    "nan": Scenario(
        "the loss turned NaN, which Megatron shows by leaving it out",
        H100,
        Megatron(),
        faults=(NanFault(step=457),),
    ),
    "oom": Scenario(
        "one rank ran out of memory and took the others with it",
        H100,
        Megatron(),
        faults=(OutOfMemory(step=471, rank=11),),
    ),
    "unreachable": Scenario(
        "one of two hosts stopped answering while the job runs on",
        ASCEND_910B,
        Paddle(),
        faults=(LostHost(step=455, host=1),),
    ),
    "hang": Scenario(
        "one rank is stuck in the data loader while its peers wait; try --stacks",
        H100,
        Megatron(),
        faults=(StuckLoader(step=441, rank=13),),
        stage_memory=(0.72,),
        history_s=300,
    ),
    "hardware": Scenario(
        "an NPU's memory failed, and its neighbours reported first",
        ASCEND_910B,
        Megatron(),
        faults=(BrokenHbm(step=468, rank=14),),
    ),
    "network": Scenario(
        "an InfiniBand port went down",
        H100,
        Megatron(),
        faults=(PortDown(step=466, rank=12),),
    ),
    "timeout": Scenario(
        "HCCL timed out; the log shows only victims, and the plogs whom they waited for",
        ASCEND_910B,
        Megatron(),
        faults=(HcclTimeout(step=441, rank=12),),
    ),
    "divergence": Scenario(
        "the loss turned and keeps climbing",
        ASCEND_910B,
        Megatron(),
        faults=(DivergenceFault(step=1_150),),
        opens_at_step=1_500,
    ),
    "port": Scenario(
        "a run moved to Ascend drifts from its GPU baseline, and one setting differs",
        ASCEND_910B,
        Megatron(),
        faults=(DriftFault(step=200),),
        opens_at_step=1_000,
        arguments={"attention_softmax_in_fp32": False},
        baseline=Scenario(
            "gpu-baseline",
            H100,
            Megatron(),
            first_host=2,
            opens_at_step=3_000,
            arguments={"attention_softmax_in_fp32": True},
            history_s=0,
        ),
        tolerance="2%",
    ),
    "noisy": Scenario(
        "a diffusion loss that is all noise to the eye; nothing is wrong",
        ASCEND_910B,
        Diffusers(),
        curve=denoising,
        hosts=1,
        stage_memory=(0.62,),
        opens_at_step=5_000,
        step_time_s=1.3,
    ),
    "straggler": Scenario(
        "one GPU is too hot and holds its clock down, which slows every step",
        H100,
        Megatron(),
        faults=(Overheating(step=640, rank=6),),
        stage_memory=(0.72,),
        opens_at_step=800,
        history_s=900,
    ),
    "leak": Scenario(
        "one rank's memory creeps up, and will be full within the hour",
        H100,
        Megatron(),
        faults=(OutOfMemory(step=3_000, rank=5, filling_steps=2_800),),
        stage_memory=(0.62,),
        opens_at_step=1_800,
        history_s=3_600,
    ),
    "imbalance": Scenario(
        "one pipeline stage holds 49 GB beside others at 40 and 41",
        ASCEND_910B,
        Paddle(),
        stage_memory=(41 / 64, 40 / 64, 40 / 64, 49 / 64),
    ),
    "rl": Scenario(
        "GRPO under verl: the reward climbs, and rollouts take most of each step",
        ASCEND_910B,
        Verl(),
        curve=policy_gradient,
        stage_memory=(0.55,),
        rollout_memory=0.25,
        opens_at_step=180,
        total_steps=600,
        step_time_s=48,
        history_s=900,
    ),
    "several": Scenario(
        "two runs on the same hosts, idle GPUs, and another user's process",
        H100,
        Megatron(),
        ranks_per_host=4,
        stage_memory=(0.74, 0.7),
        beside=(
            Scenario(
                "a diffusion model",
                H100,
                Diffusers(),
                curve=denoising,
                ranks_per_host=2,
                first_device=4,
                stage_memory=(0.41,),
                opens_at_step=700,
                total_steps=15_000,
                step_time_s=1.3,
                seed=2,
            ),
        ),
        strangers={(0, 7): 17_420},
    ),
    "shared": SHARED,
    "sweep": SWEEP,
    "restarts": RESTARTS,
    "finished": Scenario(
        "the run reached its last step",
        ASCEND_910B,
        Paddle(),
        opens_at_step=515,
        total_steps=500,
        evaluates_every=120,
    ),
    "huge": Scenario(
        "8,192 GPUs on 1,024 hosts, a million steps in; nothing is wrong",
        H100,
        BulkMegatron(),
        hosts=1_024,
        stage_memory=(0.78, 0.76, 0.74, 0.72),
        opens_at_step=1_000_000,
        total_steps=1_200_000,
        history_s=0,
        sketched=True,
    ),
}

"""The scenarios of `--demo`."""

from collections.abc import Mapping

from runwatch.collectors.demo.faults import LossSpike, LostHost, NanLoss, OutOfMemory
from runwatch.collectors.demo.hardware import ASCEND_910B, H100
from runwatch.collectors.demo.scenario import Scenario
from runwatch.collectors.demo.trainers import Megatron, Paddle

DEFAULT_SCENARIO = "spike"

SCENARIOS: Mapping[str, Scenario] = {
    "spike": Scenario(
        "16 Ascend NPUs, a log for each rank; the loss spiked and recovered",
        ASCEND_910B,
        Paddle(),
        faults=(LossSpike(step=412),),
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
        faults=(NanLoss(step=457),),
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
}

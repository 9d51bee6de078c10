"""Test hosts that look like the nodes of a job, at the cost of a few sleeping processes."""

from tests.support.host import Host
from tests.support.stand_in_tools import Chip, npu_table

RANKS_A_NODE = 8
LOG = "train.log"
_LAUNCHER = """
export MASTER_ADDR=node001 MASTER_PORT=6000 WORLD_SIZE={world_size}
for local in $(seq 0 {last}); do
    RANK=$(({first} + local)) LOCAL_RANK=$local sleep 3600 >>{log} 2>&1 &
    echo $! >>pids
done
wait
"""


def step_line(step: int) -> str:
    return (
        f" iteration {step:8}/  100000 | consumed samples: {step * 4096:12} |"
        f" elapsed time per iteration (ms): {2000 + step % 7:.1f} | learning rate: 1.000000E-04 |"
        f" global batch size:  4096 | lm loss: {2 + 9 / (step + 9):.6E} | loss scale: 1.0 |"
        f" grad norm: {1 + step % 5 / 50:.3f} | number of skipped iterations:   0 |"
        " number of nan iterations:   0 |\n"
    )


def device_table(pids: list[int], tick: int = 0) -> str:
    """Use, heat and power differ from chip to chip and from tick to tick, as on a busy node."""
    chips = []
    for index, pid in enumerate(pids):
        wobble = (tick * 7 + index * 3) % 11
        figures = (85 + wobble, 55 + wobble % 4, 300 + (tick * 37 + index * 101) % 600 / 10)
        chips.append(Chip(43200, 65536, *figures, processes=[(pid, 40000)]))
    return npu_table(chips) + "\n"


def start_ranks(host: Host, node: int, nodes: int, steps: int) -> None:
    """The last node's log has the steps, as under Megatron."""
    lines = map(step_line, range(1, steps + 1)) if node == nodes - 1 else ()
    (host.home / LOG).write_text(f"> initializing node {node}\n{''.join(lines)}")
    first, world_size = node * RANKS_A_NODE, nodes * RANKS_A_NODE
    launcher = _LAUNCHER.format(world_size=world_size, first=first, last=RANKS_A_NODE - 1, log=LOG)
    (host.home / "launch.sh").write_text(launcher)
    pids = host.run(
        "touch pids; { setsid sh launch.sh </dev/null >/dev/null 2>&1 & };"
        f"until [ $(wc -l <pids) = {RANKS_A_NODE} ]; do sleep 0.01; done; cat pids"
    )
    (host.home / "table").write_text(device_table([*map(int, pids.split())]))
    (host.bin / "npu-smi").write_text(f"#!/bin/sh\nexec cat {host.home}/table\n")
    (host.bin / "npu-smi").chmod(0o755)

"""What the kernel and py-spy would say of a simulated rank and its host."""

from collections.abc import Sequence

from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.noise import Noise
from runwatch.model.stacks import Frame, SampledStack, Samples, Stack
from runwatch.model.system import Activity, Disk, System

_MIB, _GIB = 1 << 20, 1 << 30
_READ_BYTES_PER_S = 3 * _MIB
_LOADER_POLL_S = 5  # PyTorch wakes this often to see that its workers are alive
_TORCH = "/opt/conda/lib/python3.11/site-packages/torch"
_IN_THE_LOADER = (
    Frame("wait", "/opt/conda/lib/python3.11/threading.py", 331),
    Frame("get", "/opt/conda/lib/python3.11/queue.py", 180),
    Frame("_try_get_data", f"{_TORCH}/utils/data/dataloader.py", 1275),
    Frame("__next__", f"{_TORCH}/utils/data/dataloader.py", 732),
)
_IN_ALL_REDUCE = (Frame("all_reduce", f"{_TORCH}/distributed/distributed_c10d.py", 2935),)
_IN_BACKWARD = (
    Frame("_engine_run_backward", f"{_TORCH}/autograd/graph.py", 841),
    Frame("backward", f"{_TORCH}/autograd/__init__.py", 354),
)
_IN_FORWARD = (Frame("forward", "/workspace/model.py", 212),)
_SAMPLES_PER_S = 20
_STEP = (  # the share of a step, the frames and the script's line
    (0.52, _IN_BACKWARD, 163),
    (0.33, _IN_FORWARD, 157),
    (0.12, _IN_ALL_REDUCE, 171),
    (0.03, _IN_THE_LOADER, 148),
)


def activity(job: SimulatedJob, rank: int, at: float) -> Activity:
    worked_s, waited_s = min(at, job.stopped_at) - job.launched_at, max(at - job.stopped_at, 0)
    cpu_s, wakeups = 0.9 * worked_s, int(35 * worked_s)
    io_bytes = int(_READ_BYTES_PER_S * worked_s)
    if job.starved(rank, at):
        wakeups += int(waited_s / _LOADER_POLL_S)
        return Activity("S", "futex_wait_queue", cpu_s, wakeups, io_bytes)
    return Activity("R", None, cpu_s + waited_s, wakeups, io_bytes)  # a collective spins


def stack(job: SimulatedJob, rank: int, at: float) -> Stack:
    if job.starved(rank, at):
        inner: tuple[Frame, ...] = _IN_THE_LOADER
        line = 148
    else:
        inner, line = (_IN_ALL_REDUCE, 171) if at > job.stopped_at else (_IN_BACKWARD, 163)
    return Stack(job.pid(rank), inner + _in_script(line))


def samples(job: SimulatedJob, rank: int, at: float, seconds: int) -> Stack:
    parts = [(share, inner + _in_script(line)) for share, inner, line in _STEP]
    if at > job.stopped_at:
        parts = [(1.0, stack(job, rank, at).frames)]
    frames: list[Frame] = []
    stacks = []
    for share, part in parts:
        positions = tuple(range(len(frames), len(frames) + len(part)))
        stacks.append(SampledStack(round(share * seconds * _SAMPLES_PER_S), positions))
        frames += part
    return Stack(job.pid(rank), samples=Samples(tuple(frames), tuple(stacks)))


def _in_script(line: int) -> tuple[Frame, ...]:
    script = "/workspace/train.py"
    return Frame("train_step", script, line), Frame("<module>", script, 241)


def system(job: SimulatedJob, host: int, at: float, pids: Sequence[int]) -> System:
    elapsed = at - job.launched_at
    load = 1 + 0.06 * Noise(job.scenario.seed, "system").drift(elapsed / 6, host)
    working = len(pids) * load if at <= job.stopped_at else 0
    return System(
        cpu_percent=1 + len(pids) + 2.2 * working,
        mem_used_bytes=int((21 + 29 * len(pids) + load) * _GIB),
        mem_total_bytes=1007 * _GIB,
        disk_read_bytes_per_s=working * _READ_BYTES_PER_S,
        disk_write_bytes_per_s=working * 2048,
        net_in_bytes_per_s=working * 1.4 * _MIB,
        net_out_bytes_per_s=working * 1.3 * _MIB,
        disks=(Disk("/workspace", 4100 * _GIB - int(2048 * elapsed), 7000 * _GIB, tuple(pids)),),
    )

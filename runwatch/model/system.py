"""A host apart from its accelerators. `None` always means unknown."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Disk:
    """A file system that a job writes its log or its checkpoints to."""

    mount: str
    free_bytes: int  # to this user
    total_bytes: int
    pids: tuple[int, ...] = ()  # the ranks that write there


@dataclass(frozen=True, slots=True)
class System:
    cpu_percent: float | None = None  # of all cores
    mem_used_bytes: int | None = None  # less the caches that the kernel can drop
    mem_total_bytes: int | None = None
    disk_read_bytes_per_s: float | None = None
    disk_write_bytes_per_s: float | None = None
    net_in_bytes_per_s: float | None = None
    net_out_bytes_per_s: float | None = None
    disks: tuple[Disk, ...] = ()
    rdma_in_bytes_per_s: float | None = None
    rdma_out_bytes_per_s: float | None = None


@dataclass(frozen=True, slots=True)
class MemoryLimit:
    """A cgroup's limit below the host's memory, such as a container's or a Slurm job's."""

    used_bytes: int  # less the caches that the kernel can drop
    limit_bytes: int
    pids: tuple[int, ...]  # the ranks under it


@dataclass(frozen=True, slots=True)
class CgroupKill:
    """A rise in a cgroup's count of kills for lack of memory. It does not say who was killed."""

    count: int
    pids: tuple[int, ...]  # the ranks that are in the cgroup, or were just now
    limit_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class KernelLine:
    """A device's or a switch's fault, or a kill for lack of memory."""

    at: float
    text: str


@dataclass(frozen=True, slots=True)
class Activity:
    """What a rank's main thread is doing. The counts only ever rise."""

    state: str  # the kernel's letter: R running, S asleep, D in I/O
    wchan: str | None = None  # the kernel function that it waits in
    cpu_s: float | None = None
    wakeups: int | None = None
    io_bytes: int | None = None  # read and written, by all its threads and its child processes
    compiling: bool = False  # a compiler is at work among its child processes

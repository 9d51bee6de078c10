"""Read processes and descriptors from /proc, where any entry can vanish or be refused."""

import os
import threading
import time
from contextlib import suppress
from typing import Dict, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from .launchers import VARIABLES

_KERNEL_THREAD = 0x00200000
_CLOCK_BOOTTIME = 7  # `time` names it only from Python 3.7
TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_IMAGE_READ_TIMEOUT_S = 0.25
_KEPT_VARIABLES = frozenset(
    [
        *VARIABLES,
        "PYTHONUNBUFFERED",
        "VIRTUAL_ENV",
        "CONDA_PREFIX",
        "TMUX",
        "TMUX_PANE",
        "MLFLOW_TRACKING_URI",
        "SLURM_JOB_NAME",
        "WANDB_NAME",
        "ASCEND_HOME_PATH",
    ]
)
SETTING_PREFIXES = ("NCCL_", "HCCL_")  # kept too; `rank_setup` decides what may leave the node
_SHELLS = frozenset(["sh", "bash", "dash", "ash", "zsh", "ksh", "csh", "tcsh", "fish"])


class Image(NamedTuple):
    """What a process was started with."""

    argv: List[str]
    environ: Dict[str, str]  # only the variables of the allow-list
    is_python: bool = False
    refused: bool = False  # it is another user's
    pending: bool = False  # the kernel has not answered yet


class Process(NamedTuple):
    pid: int
    parent: int
    name: str
    state: str
    started: int  # in clock ticks since boot; with the pid, it names a process for good
    image: Image

    @property
    def age_s(self) -> float:
        return seconds_since(self.started)

    @property
    def is_shell(self) -> bool:
        return any(os.path.basename(word).lstrip("-") in _SHELLS for word in self.image.argv[:1])


class ImageReader:
    """Reads on a thread of its own, because a wedged process blocks its `environ` and `cmdline`."""

    def __init__(self, pid: int, key: object, more_variables: Sequence[str]) -> None:
        self.key = key  # changes when the image does
        self.image = Image([], {}, pending=True)
        self._more_variables = more_variables
        thread = threading.Thread(target=self._read, args=(pid,), daemon=True)
        thread.start()
        thread.join(_IMAGE_READ_TIMEOUT_S)

    def _read(self, pid: int) -> None:
        argv = read_text("/proc/{}/cmdline".format(pid)).rstrip("\0").split("\0")
        programs = (argv[0], read_link("/proc/{}/exe".format(pid)))
        is_python = any(os.path.basename(path).startswith("python") for path in programs)
        try:
            with open("/proc/{}/environ".format(pid), "rb") as file:
                pairs = [entry.partition("=") for entry in os.fsdecode(file.read()).split("\0")]
        except OSError as error:
            self.image = Image(argv, {}, is_python, refused=isinstance(error, PermissionError))
        else:
            kept = _KEPT_VARIABLES.union(self._more_variables)
            environ = {
                name: value[:512]
                for name, _, value in pairs
                if name in kept or name.startswith(SETTING_PREFIXES)
            }
            self.image = Image(argv, environ, is_python)


def read_process(
    pid: int, reader: Optional[ImageReader], more_variables: Sequence[str]
) -> Optional[Tuple[Process, ImageReader]]:
    """None for the dead and for the kernel's threads. `reader` is the one from the last time."""
    head, _, rest = read_text("/proc/{}/stat".format(pid)).rpartition(")")
    name, fields = head.partition("(")[2], rest.split()
    try:
        state, parent, flags, started = fields[0], int(fields[1]), int(fields[6]), int(fields[19])
    except (IndexError, ValueError):
        return None
    if state in "ZX" or flags & _KERNEL_THREAD:
        return None
    # `exec` moves the environment. Where the kernel hides its address, a new name must do.
    address = "".join(fields[47:49]).strip("0")
    key = (started, address or (name, seconds_since(started) < 2))
    if not reader or reader.key != key:
        reader = ImageReader(pid, key, more_variables)
    return Process(pid, parent, name, state, started, reader.image), reader


def seconds_since(ticks: int) -> float:
    return time.clock_gettime(_CLOCK_BOOTTIME) - ticks / TICKS_PER_S


def read_text(path: str) -> str:
    """By bare system calls, which take half as long as a file object."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return os.fsdecode(b"".join(iter(lambda: os.read(descriptor, 8192), b"")))
        finally:
            os.close(descriptor)
    return ""


def read_link(path: str) -> str:
    with suppress(OSError):
        return os.readlink(path)
    return ""


def read_field(path: str, name: str) -> List[str]:
    """The words after `name:` in a file such as `status` or `fdinfo`."""
    for line in read_text(path).splitlines():
        if line.startswith(name + ":"):
            return line.split()[1:]
    return []


def container_pid(pid: int) -> Optional[int]:
    ids = read_field("/proc/{}/status".format(pid), "NSpid")
    return int(ids[-1]) if len(ids) > 1 else None


class Descriptor(NamedTuple):
    pid: int
    number: int

    @property
    def path(self) -> str:
        return "/proc/{}/fd/{}".format(self.pid, self.number)

    @property
    def link(self) -> str:
        return read_link(self.path)

    @property
    def writes(self) -> bool:
        return any(int(flags, 8) & (os.O_WRONLY | os.O_RDWR) for flags in self.info("flags"))

    def info(self, name: str) -> List[str]:
        return read_field("/proc/{}/fdinfo/{}".format(self.pid, self.number), name)


def descriptors(pid: int) -> List[Descriptor]:
    return [Descriptor(pid, number) for number in _numbers_in("/proc/{}/fd".format(pid))]


def thread_names(pid: int) -> Iterator[str]:
    folder = "/proc/{}/task".format(pid)
    return (read_text("{}/{}/comm".format(folder, each)) for each in _numbers_in(folder))


def _numbers_in(folder: str) -> List[int]:
    with suppress(OSError):
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    return []

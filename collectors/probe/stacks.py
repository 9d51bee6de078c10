"""Take or sample the ranks' Python stacks with py-spy, when asked, and without pausing them."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

from .device_tools import ChildProcesses, search_path
from .frames import Message, Send
from .procfs import Process, read_link

MAX_CONCURRENT_DUMPS = 4
DUMP_TIMEOUT_S = 5.0
SAMPLING_GRACE_S = 1.0
_MAX_SAMPLERS = 32
_MAX_RATE_HZ = 20
_MAX_SAMPLES = 600  # of one rank
_MAX_SAMPLES_BYTES = 1 << 20
_RECORDED_STACK = re.compile(r"thread \((\w+)\)(?:: ([^;]*))?;(.+) (\d{1,9})")
_RECORDED_FRAME = re.compile(r"(\S+) \((.*?)(?::(\d{1,9}))?\)")
_ATTEMPTS = 4
_MAX_FRAMES = 256
_MAX_TEXT = 500
_GONE = "the process has ended"
_MISSING = "py-spy was not found on the host; run `pip install py-spy` in the job's environment"
_REFUSED = (
    "py-spy may not read the process; as root run `sysctl kernel.yama.ptrace_scope=0`, "
    "or give the container `--cap-add SYS_PTRACE`"
)


class _NoStack(Exception):
    """Why not, with the remedy."""


class StackTaker:
    def __init__(self, send: Send, calls: ChildProcesses) -> None:
        self.ranks: Dict[int, Process] = {}  # by pid; no other process is ever looked at
        self._send = send
        self._calls = calls
        self._slots = threading.Semaphore(MAX_CONCURRENT_DUMPS)
        self._samplers = threading.Semaphore(_MAX_SAMPLERS)
        self._stuck: Dict[int, "subprocess.Popen[bytes]"] = {}  # by the rank's pid

    def take(self, number: int, pid: int, seconds: int = 0) -> None:
        """Send the rank's stack, or its samples over so many seconds."""
        reply: Message = {"kind": "stack", "id": number, "pid": pid, "frames": [], "error": None}
        try:
            if seconds:
                reply["samples"] = self._samples(pid, seconds)
            else:
                with self._slots:
                    reply["frames"] = self._frames(pid)
        except _NoStack as error:
            reply["error"] = str(error)
        self._send(reply, b"")

    def _frames(self, pid: int) -> List[List[object]]:
        # A rank that runs on can change its stack under the read. The next one usually holds.
        for _ in range(_ATTEMPTS):
            done = self._run(pid, ["dump", "--json"])
            frames = main_frames(done.stdout, pid)
            if frames:
                return frames
            reason = _passing_failure(done, pid)
        raise _NoStack(reason)

    def _samples(self, pid: int, seconds: int) -> Message:
        # No rank waits for its turn: shares compare only over the same window.
        if not self._samplers.acquire(blocking=False):
            raise _NoStack("at most {} ranks of a host are sampled".format(_MAX_SAMPLERS))
        try:
            done = self._run(pid, record_arguments(seconds), seconds)
        finally:
            self._samplers.release()
        samples = main_samples(done.stdout, pid)
        if not samples["stacks"]:
            raise _NoStack(_passing_failure(done, pid))
        if len(json.dumps(samples)) > _MAX_SAMPLES_BYTES:
            raise _NoStack("the samples are too large to send; profile for a shorter time")
        return samples

    def _run(
        self, pid: int, arguments: List[str], seconds: int = 0
    ) -> "subprocess.CompletedProcess[bytes]":
        rank = self.ranks.get(pid)
        if not rank:
            raise _NoStack(_GONE)
        program = find_py_spy(rank)
        if not program:
            raise _NoStack(_MISSING)
        late = (
            "py-spy did not answer within {:.0f} s; check the host's driver and mounts with dmesg"
        )
        earlier = self._stuck.get(pid)
        if earlier and earlier.poll() is None:
            raise _NoStack(late.format(DUMP_TIMEOUT_S))
        argv = [program, arguments[0], "--nonblocking", *arguments[1:], "-p", str(pid)]
        try:
            call = self._calls.start(argv)
        except OSError as error:
            raise _NoStack(
                "{} cannot be started ({}); install py-spy again".format(program, error.strerror)
            ) from None
        try:
            stdout, stderr = _output(call, seconds)
        except subprocess.TimeoutExpired:
            self._calls.kill(call)  # Not waited for: it may be stuck in the kernel.
            self._stuck[pid] = call
            raise _NoStack(late.format(DUMP_TIMEOUT_S)) from None
        finally:
            self._calls.forget(call)
        return subprocess.CompletedProcess(argv, call.returncode, stdout, stderr)


def _output(call: "subprocess.Popen[bytes]", seconds: int) -> Tuple[bytes, bytes]:
    if seconds:
        with suppress(subprocess.TimeoutExpired):
            return call.communicate(timeout=seconds + SAMPLING_GRACE_S)
        # py-spy counts samples, and overruns on a busy host. Interrupted, it prints what it has.
        call.send_signal(signal.SIGINT)
    return call.communicate(timeout=DUMP_TIMEOUT_S)


def _passing_failure(done: "subprocess.CompletedProcess[bytes]", pid: int) -> str:
    """Why py-spy gave nothing. Raises _NoStack if asking again cannot help."""
    stderr = done.stderr.decode(errors="replace").strip()
    if not read_link("/proc/{}/exe".format(pid)):
        raise _NoStack(_GONE)
    if "permission denied" in stderr.lower() or "not permitted" in stderr:
        raise _NoStack(_REFUSED)
    return "py-spy found no stack ({}); ask again, or run `pip install -U py-spy`".format(
        stderr.partition("\n")[0][:200] or "it gave no reason"
    )


def record_arguments(seconds: int) -> List[str]:
    rate = max(1, min(_MAX_RATE_HZ, _MAX_SAMPLES // seconds))
    what = ["--idle", "--threads", "--full-filenames", "--format", "raw"]
    return ["record", *what, "-r", str(rate), "-d", str(seconds), "-o", "/dev/stdout"]


def main_samples(record: bytes, pid: int) -> Message:
    """The main thread's distinct frames, and its stacks as counts and positions among those."""
    threads: Dict[str, List[Tuple[int, str]]] = {}
    for line in record.decode(errors="replace").split("\n"):
        found = _RECORDED_STACK.fullmatch(line)
        if found:
            thread, name, calls, count = found.groups()
            is_main = name == "MainThread" or thread == str(pid)
            threads.setdefault("main" if is_main else thread, []).append((int(count), calls))
    only = next(iter(threads.values())) if len(threads) == 1 else []
    positions: Dict[Tuple[str, str, int], int] = {}
    stacks = []
    for times, calls in threads.get("main", only):
        stack = []
        for call in calls.split(";")[::-1][:_MAX_FRAMES]:
            found = _RECORDED_FRAME.fullmatch(call)
            if found:
                frame = _text(found.group(1)), _text(found.group(2)), int(found.group(3) or 0)
                stack.append(positions.setdefault(frame, len(positions)))
        if stack:
            stacks.append([times, stack])
    return {"frames": sorted(positions, key=positions.__getitem__), "stacks": stacks}


def main_frames(dump: bytes, pid: int) -> Optional[List[List[object]]]:
    """The function, file and line of each frame of the main thread, the innermost first."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError):
        threads = json.loads(dump.decode(errors="replace"))
        named = [each for each in threads if each.get("thread_name") == "MainThread"]
        # Threads have no names in a program that has not imported `threading`.
        first = [each for each in threads if each.get("os_thread_id") == pid]
        [main] = named[:1] or first[:1] or threads
        return [
            [_text(frame["name"]), _text(frame["filename"]), int(frame["line"])]
            for frame in main["frames"][:_MAX_FRAMES]
        ]
    return None


def _text(value: str) -> str:
    """In the form that `frames.encode` can send, whatever the node's locale."""
    return os.fsdecode(value[:_MAX_TEXT].encode(errors="replace"))


def find_py_spy(rank: Optional[Process]) -> Optional[str]:
    beside = _environment_folders(rank) if rank else []
    folders = [*search_path(), *beside, os.path.expanduser("~/.local/bin")]
    return shutil.which("py-spy", path=os.pathsep.join(filter(os.path.isabs, folders)))


def _environment_folders(rank: Process) -> List[str]:
    """Beside the rank's Python. Another user or a container does not choose what we run."""
    home, image = "/proc/{}/".format(rank.pid), rank.image
    with suppress(OSError):
        if os.stat(home).st_uid == os.getuid() and os.path.samefile(home + "root", "/"):
            pythons = [word for word in image.argv[:1] if "/" in word] + [read_link(home + "exe")]
            working = read_link(home + "cwd")
            prefixes = filter(None, map(image.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
            beside = [os.path.dirname(os.path.join(working, each)) for each in pythons if each]
            return beside + [os.path.join(prefix, "bin") for prefix in prefixes]
    return []

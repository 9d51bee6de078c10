"""Turn what one host's probe says about the host itself into readings."""

from collections.abc import Callable

from runwatch.collectors.link import Frame
from runwatch.model.readings import KernelReading, Reading, SystemReading
from runwatch.model.system import Disk, KernelLine, System
from runwatch.model.text import plain


class Vitals:
    """One for each host, kept across its connections."""

    def __init__(self, host: str, emit: Callable[[Reading], None]) -> None:
        self.has_reported = False  # the probe sends its first `kernel` before its first `system`
        self._host = host
        self._emit = emit
        self._readable: bool | None = None
        self._last_lines: dict[str, int] = {}  # by boot; a new probe reads the log from its start

    def system(self, frame: Frame) -> None:
        disks = tuple(
            Disk(plain(disk["mount"]), disk["free_bytes"], disk["total_bytes"], tuple(disk["pids"]))
            for disk in frame.message["disks"]
        )
        system = System(**frame.message["figures"], disks=disks)
        self._emit(SystemReading(self._host, frame.at, system))
        self.has_reported = True

    def kernel(self, frame: Frame, boot_id: str) -> None:
        last, readable = self._last_lines.get(boot_id, -1), frame.message["readable"]
        new = [line for line in frame.message["lines"] if line["number"] > last]
        if new or readable != self._readable:
            self._last_lines[boot_id] = new[-1]["number"] if new else last
            self._readable = readable
            lines = tuple(KernelLine(frame.at - each["age_s"], plain(each["text"])) for each in new)
            self._emit(KernelReading(self._host, frame.at, lines, readable))

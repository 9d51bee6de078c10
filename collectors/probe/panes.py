"""Find the tmux pane that a job prints to, and take its text without changing anything."""

import json
import os
import re
import select
import subprocess
import time
from itertools import takewhile
from typing import Iterable, List, NamedTuple, Optional

from .holders import is_ours
from .lineage import Processes, ancestors
from .procfs import Process, descriptors
from .roles import is_interactive_shell

_PREFIX = "/dev/tmux:"  # No such file, but a place that no stuck mount can hold up.
_PATIENCE_S = 2.0
_FACTS = "#{pane_tty} #{alternate_on} #{pane_height} #{cursor_y} #{history_size} #{history_limit}"


class Pane(NamedTuple):
    server: int
    socket: str
    id: str
    terminal: str
    command: int  # the process that was started from the pane's prompt
    started: int
    typed: str  # its arguments, which stay on the node

    @property
    def path(self) -> str:
        """Each command has a log of its own, though the pane is the same."""
        return "tmux pane {} (process {})".format(self.id, self.command)

    @property
    def source(self) -> str:
        return _PREFIX + json.dumps(self)


class Screen(NamedTuple):
    lines: List[str]  # those above the cursor, unwrapped
    current: str  # the cursor's own, which may still change
    overflowed: bool  # older rows are gone, perhaps the start of the first line too


def pane_at(source: str) -> Optional[Pane]:
    return Pane(*json.loads(source[len(_PREFIX) :])) if source.startswith(_PREFIX + "[") else None


def find_pane(rank: Process, terminals: Iterable[str], processes: Processes) -> Optional[Pane]:
    line = [rank, *ancestors(rank, processes)]
    environ = next((each.image.environ for each in line if "TMUX" in each.image.environ), {})
    address = re.fullmatch(r"(.+),(\d+),-?\d+", environ.get("TMUX", ""))
    pane = environ.get("TMUX_PANE", "")
    if not (address and re.fullmatch(r"%\d+", pane)):
        return None
    server = processes.get(int(address.group(2)))
    if not (server and server.name.startswith("tmux") and is_ours(server)):
        return None
    served = {"/dev/pts/" + n for each in descriptors(server.pid) for n in each.info("tty-index")}
    terminal = min(served.intersection(terminals), default=None)
    if not terminal:
        return None
    above = takewhile(lambda each: each is not server and not is_interactive_shell(each), line[1:])
    command = [rank, *above][-1]
    typed = " ".join(command.image.argv[1:])
    socket = os.path.join("/proc/{}/cwd".format(server.pid), address.group(1))
    return Pane(server.pid, socket, pane, terminal, command.pid, command.started, typed)


def capture(pane: Pane, rows: Optional[int]) -> Optional[Screen]:
    """The screen and so many rows of history, or all. None if it does not show the job now."""
    # One call, so that no output arrives between the cursor's position and the text.
    start = "-{}".format(rows or "")
    words = ["display-message", "-p", "-t", pane.id, _FACTS, ";"]
    words += ["capture-pane", "-p", "-J", "-S", start, "-t", pane.id]
    head, *lines = _ask(pane, words).decode(errors="replace").split("\n")
    facts = re.fullmatch(re.escape(pane.terminal) + r" 0 (\d+) (\d+) (\d+) (\d+)", head)
    if not facts:
        return None
    height, cursor, history, limit = map(int, facts.groups())
    lines = [line.rstrip() for line in lines[: cursor - height]]
    # tmux drops a tenth of a full history at a time.
    return Screen(lines[:-1], lines[-1], history >= 0.89 * limit) if lines else None


def _ask(pane: Pane, words: List[str]) -> bytes:
    """Raises OSError. The server's own program is run, since other versions cannot talk to it."""
    deadline = time.monotonic() + _PATIENCE_S
    parts = []
    with subprocess.Popen(
        ["tmux", "-u", "-S", pane.socket, *words],
        executable="/proc/{}/exe".format(pane.server),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as call:
        assert call.stdout
        while select.select([call.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            parts.append(os.read(call.stdout.fileno(), 1 << 16))
            if not parts[-1]:
                return b"".join(parts)
        call.kill()
    raise TimeoutError("tmux does not answer")

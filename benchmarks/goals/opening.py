"""From launch until the last step of the large log shows in a 160 by 50 tmux pane.

The pane is read every 50 ms. SSH is a real OpenSSH server on loopback. toolong is `tl` from the
PATH, or else is installed into an environment of its own, since it pins an old Textual.
"""

import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.big_log import STEPS, big_log
from benchmarks.commands import RUNWATCH, fresh_user
from benchmarks.goals import Row
from tests.support.cluster import Cluster

_GOAL_S = 2
_PATIENCE_S = 90
_LAST_STEP = f"{STEPS:,}"
_LOADING = "loading…"

Command = Sequence[str | Path]
Wait = Callable[[Callable[[str], bool]], float]


def measure(scratch: Path) -> Iterator[Row]:
    toolong = _toolong(scratch)
    (scratch / "cluster").mkdir()
    with big_log(scratch, steps=10) as log:  # compiles the bytecode
        with _pane(scratch, [RUNWATCH, log]) as seconds_until:
            seconds_until(lambda screen: "loss" in screen)
        if toolong:
            with _pane(scratch, [toolong, log]) as seconds_until:
                seconds_until(lambda screen: "iteration" in screen)
    with big_log(scratch) as log, Cluster(scratch / "cluster") as cluster:
        host = cluster.add_host("node01")
        remote = [RUNWATCH, "-F", cluster.ssh_config, f"{host.name}:{log}"]
        ssh = ["ssh", "-t", "-F", cluster.ssh_config, host.name]
        for where, ours, way in (
            ("locally", [RUNWATCH, log], []),
            ("over SSH", cluster.inside(*remote), cluster.inside(*ssh)),
        ):
            with _pane(scratch, ours) as seconds_until:
                shown_s = seconds_until(lambda screen: _LAST_STEP in screen)
                filled_s = seconds_until(lambda screen: _LOADING not in screen)
            beside = "could not be installed"
            if toolong:
                with _pane(scratch, [*way, toolong, log]) as seconds_until:
                    beside = _told(seconds_until(lambda screen: f" {STEPS}/" in screen))
            yield Row(
                f"Opening the {log.stat().st_size / 1e6:.0f} MB log in the app, {where}",
                f"last step: {_told(shown_s)}; whole history: {_told(filled_s)}",
                f"toolong: {beside}",
                f"the last step within {_GOAL_S} s",
                shown_s <= _GOAL_S,
            )


def _told(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < _PATIENCE_S else f"over {_PATIENCE_S} s"


def _toolong(scratch: Path) -> str | None:
    if found := shutil.which("tl"):
        return found
    programs = scratch / "toolong" / "bin"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=False)
    install = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "toolong"]
    subprocess.run(install, check=False, capture_output=True)
    return shutil.which("tl", path=programs)


@contextmanager
def _pane(scratch: Path, command: Command) -> Iterator[Wait]:
    """Gives a function that waits for a screen, and tells the seconds since the launch."""

    def tmux(*arguments: str) -> str:
        own_server = ["tmux", "-u", "-f", "/dev/null", "-S", str(scratch / f"tmux-{began}")]
        return subprocess.check_output([*own_server, *arguments], env=environment, text=True)

    def seconds_until(shows: Callable[[str], bool]) -> float:
        while not shows(tmux("capture-pane", "-p")) and time.monotonic() - began < _PATIENCE_S:
            time.sleep(0.05)
        return time.monotonic() - began

    environment, began = fresh_user(scratch), time.monotonic()
    tmux("new-session", "-d", "-x", "160", "-y", "50", shlex.join(map(str, command)))
    try:
        yield seconds_until
    finally:
        tmux("kill-server")

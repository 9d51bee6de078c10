"""Reach a host through a local command that ends in a `sh`: `docker exec -i NAME sh`, or `sh`."""

import os
import selectors
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress

from runwatch.collectors.channel import Channel, Unreachable

_COMPLAINT_BYTES = 4096
# Some builds of Python for macOS have no poll.
_Selector = getattr(selectors, "PollSelector", selectors.DefaultSelector)


class CommandTransport:
    def __init__(self, argv: Sequence[str], *, python: str | None = None) -> None:
        """`python` is tried first for the probe, if the command passes its environment on."""
        self._argv = tuple(argv)
        self._variables = {"RUNWATCH_PYTHON": python} if python else {}

    def open(self) -> Channel:
        try:
            return _CommandChannel(self._argv, os.environ | self._variables)
        except OSError as error:
            raise Unreachable(
                f"cannot run {self._argv[0]}: {error.strerror}; check that it is installed"
            ) from error


class _CommandChannel:
    def __init__(self, argv: Sequence[str], environment: dict[str, str]) -> None:
        # Unlike a pipe, a socket can be shut down under a thread that is waiting on it.
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.PIPE,
                    env=environment,
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                raise
        self._complaint = b""
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    def receive(self, timeout_s: float) -> bytes | None:
        try:
            with _Selector() as selector:
                selector.register(self._socket, selectors.EVENT_READ)
                return self._socket.recv(1 << 18) if selector.select(timeout_s) else None
        except (OSError, ValueError):
            return b""

    def complaint(self) -> str:
        self._listener.join(0.5)
        return self._complaint.decode(errors="replace")

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        # The end of its input is the signal to go, and lets the probe end its tool call first.
        for ending in (signal.SIGTERM, signal.SIGKILL):
            try:
                self._process.wait(0.5)
                break
            except subprocess.TimeoutExpired:
                with suppress(OSError):
                    os.killpg(self._process.pid, ending)
        self._socket.close()

    def _listen(self) -> None:
        assert self._process.stderr
        with self._process.stderr as stderr:
            while data := os.read(stderr.fileno(), _COMPLAINT_BYTES):
                self._complaint = (self._complaint + data)[-_COMPLAINT_BYTES:]
        self._process.wait()

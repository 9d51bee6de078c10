"""The steps from a host's name to a shell on it."""

import contextlib
import logging
import shlex
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import paramiko

from runwatch.collectors.channel import Channel, Refused, Transport, Unreachable
from runwatch.collectors.ssh.deadline import Deadline
from runwatch.collectors.ssh.known_hosts import KnownHost
from runwatch.collectors.ssh.link import Link, first_server, open_link
from runwatch.collectors.ssh.login import log_in
from runwatch.collectors.ssh.options import SshOptions
from runwatch.collectors.ssh.settings import Settings, read_settings
from runwatch.collectors.ssh.shell import Shell, hang_up
from runwatch.collectors.targets import HostTarget

PATIENCE_S = 14.0  # so that the reason is known by the time a host is given up, at 15 s
HANDSHAKES_AT_ONCE = 8  # by default, sshd starts dropping logins at 10
_IDLE_POLL_S = 60.0  # paramiko wakes at each socket timeout, and sets it to 0.1 s

# With no handler, Python would print paramiko's tracebacks over the screen.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


def ssh_transports(targets: Sequence[HostTarget], options: SshOptions) -> list[Transport]:
    options.check()
    turns = Turns()
    return [SshTransport(target, options, turns) for target in targets]


class Turns:
    """Keeps the handshakes with each server under its MaxStartups."""

    def __init__(self) -> None:
        self._places: dict[str, threading.Semaphore] = {}

    @contextlib.contextmanager
    def take(self, server: str, deadline: Deadline) -> Iterator[None]:
        places = self._places.setdefault(server, threading.Semaphore(HANDSHAKES_AT_ONCE))
        if not places.acquire(timeout=deadline.left_s):
            raise Unreachable("earlier logins through the same server are stuck; check its load")
        try:
            yield
        finally:
            places.release()


@dataclass(frozen=True, slots=True)
class SshTransport:
    target: HostTarget
    options: SshOptions
    turns: Turns = field(default_factory=Turns)
    patience_s: float = PATIENCE_S

    def open(self) -> Channel:
        deadline = Deadline(self.patience_s)
        try:
            settings = read_settings(self.target, self.options, deadline)
            known = KnownHost(settings)
            with self.turns.take(first_server(settings), deadline):
                return _start_shell(open_link(settings, deadline), settings, known, deadline)
        except OSError as error:
            raise Unreachable(f"cannot start a connection ({error}); check `ulimit -a`") from None


def _start_shell(link: Link, settings: Settings, known: KnownHost, deadline: Deadline) -> Shell:
    session = paramiko.Transport(link.socket)
    security = session.get_security_options()
    security.key_types = known.known_first(security.key_types)
    # Not every wait in paramiko has a limit, but each ends with the connection.
    watchdog = threading.Timer(deadline.left_s, link.cut)
    watchdog.daemon = True
    watchdog.start()
    try:
        session.start_client()
        known.check(session.get_remote_server_key())
        log_in(session, settings, deadline)
        link.socket.settimeout(_IDLE_POLL_S)
        return Shell(session, link)
    except (Refused, OSError, EOFError, ValueError, paramiko.SSHException) as error:
        hang_up(session, link)
        raise _explain(error, link, settings, deadline) from None
    finally:
        watchdog.cancel()


def _explain(
    error: Exception, link: Link, settings: Settings, deadline: Deadline
) -> Refused | Unreachable:
    check = f"see what `{shlex.join(['ssh', '-v', *settings.ssh_arguments])}` says"
    if deadline.passed:
        return Unreachable(f"connected, but no login within {deadline.seconds:.0f} s; {check}")
    if isinstance(error, Refused):
        return error
    if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
        return Refused(f"its SSH server shares no algorithm with runwatch ({error}); {check}")
    if isinstance(error, paramiko.ChannelException):
        return Refused(f"it accepts the login but allows no commands; {check}")
    return link.failure() or Unreachable(
        f"port {settings.port} hung up before the login, or does not speak SSH; {check}"
    )

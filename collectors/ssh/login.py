"""Log in with the user's keys, from the agent and from files."""

import base64
import contextlib
import functools
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from paramiko.agent import AgentSSH
from paramiko.pkey import UnknownKeyType

from runwatch.collectors.channel import Refused
from runwatch.collectors.ssh.deadline import Deadline
from runwatch.collectors.ssh.settings import Settings

_loading = threading.Lock()


def log_in(session: paramiko.Transport, settings: Settings, deadline: Deadline) -> None:
    hints: list[str] = []
    offered = 0
    with _agent_keys(settings.agent_socket, deadline) as held:
        for key in _candidates(settings, held, hints):
            offered += 1
            if _accepts(session, settings.user, key):
                return
            if not session.is_active():
                break
    if not session.is_active():
        if offered < 2:
            raise EOFError
        hints.append("name the right key with -i and set `IdentitiesOnly yes`")
    cause = "the key was refused" if offered else "there is no key to log in with"
    remedy = hints[0] if hints else "name a key with -i, or install yours with `ssh-copy-id`"
    raise Refused(f"{cause} for user {settings.user}; {remedy}")


def _accepts(session: paramiko.Transport, user: str, key: paramiko.PKey) -> bool:
    try:
        further_methods = session.auth_publickey(user, key)
    except paramiko.BadAuthenticationType as error:
        methods = " or ".join(error.allowed_types)
        raise Refused(f"it takes no keys, only {methods}; ask for a login by key") from None
    except (paramiko.SSHException, EOFError):
        return False
    if further_methods:
        methods = " or ".join(further_methods)
        raise Refused(f"after the key it asks for {methods}; run runwatch from inside the cluster")
    return True


def _candidates(
    settings: Settings, held: Sequence[paramiko.PKey], hints: list[str]
) -> Iterator[paramiko.PKey]:
    """Named keys come first, since a server hangs up after a few wrong ones."""
    others = {key.asbytes(): key for key in held}
    for path in dict.fromkeys(settings.identity_files):
        if in_agent := others.pop(_public_half(path), None):
            yield in_agent
        elif os.path.exists(path):
            try:
                key = _load(path)
            except Refused as hint:
                hints.append(str(hint))
            else:
                others.pop(key.asbytes(), None)
                yield key
    if not settings.identities_only:
        yield from others.values()


def _public_half(path: str) -> bytes:
    try:
        return base64.b64decode(Path(path.removesuffix(".pub") + ".pub").read_text().split()[1])
    except (OSError, ValueError, IndexError):
        return b""


def _load(path: str) -> paramiko.PKey:
    try:
        with _loading:  # checking an RSA key is slow, so one host does it for all
            return _load_version(path, os.stat(path).st_mtime_ns)
    except (TypeError, paramiko.PasswordRequiredException):
        raise Refused(f"{path} is encrypted: run `ssh-add {path}` first") from None
    except OSError as error:
        raise Refused(f"{path} cannot be read ({error.strerror}): name a key with -i") from None
    except (ValueError, UnsupportedAlgorithm, UnknownKeyType, paramiko.SSHException):
        raise Refused(f"{path} is no RSA, ECDSA or Ed25519 private key: name one with -i") from None


@functools.lru_cache(maxsize=32)
def _load_version(path: str, _modified_ns: int) -> paramiko.PKey:
    return paramiko.PKey.from_path(path)


@contextlib.contextmanager
def _agent_keys(path: str | None, deadline: Deadline) -> Iterator[Sequence[paramiko.PKey]]:
    agent = AgentSSH()  # paramiko's own Agent knows neither IdentityAgent nor a time limit
    with socket.socket(socket.AF_UNIX) as connection:
        if path:
            # A forwarded agent is often dead or stuck; leave time for the key files.
            connection.settimeout(deadline.left_s / 2)
            with contextlib.suppress(OSError, paramiko.SSHException):
                connection.connect(path)
                agent._connect(connection)  # type: ignore[attr-defined]
        yield agent.get_keys()

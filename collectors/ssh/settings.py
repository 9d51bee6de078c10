"""What the user's SSH configuration says about one host."""

import getpass
import os
import re
import shutil
import subprocess
import threading
from dataclasses import dataclass

import paramiko

from runwatch.collectors.channel import Refused, Unreachable
from runwatch.collectors.ssh.deadline import Deadline
from runwatch.collectors.ssh.options import SshOptions
from runwatch.collectors.targets import HostTarget

_DEFAULT_KEYS = ["~/.ssh/id_rsa", "~/.ssh/id_ecdsa", "~/.ssh/id_ed25519"]
_DEFAULTS = {
    "port": "22",
    "identityagent": "SSH_AUTH_SOCK",
    "stricthostkeychecking": "ask",
    "userknownhostsfile": "~/.ssh/known_hosts ~/.ssh/known_hosts2",
    "globalknownhostsfile": "/etc/ssh/ssh_known_hosts /etc/ssh/ssh_known_hosts2",
}
# Hundreds of hosts must not become hundreds of processes at once.
_ssh_processes = threading.BoundedSemaphore(16)

_Values = dict[str, str]


@dataclass(frozen=True, slots=True)
class Settings:
    hostname: str
    port: int
    user: str
    identity_files: tuple[str, ...]
    identities_only: bool
    agent_socket: str | None
    host_key_alias: str | None
    user_known_hosts: tuple[str, ...]
    global_known_hosts: tuple[str, ...]
    accepts_new_keys: bool
    hashes_known_hosts: bool
    proxy_jump: str | None
    proxy_command: str | None
    config_file: str | None
    ssh_arguments: tuple[str, ...]  # with these, the user's own `ssh` goes the same way


def read_settings(target: HostTarget, options: SshOptions, deadline: Deadline) -> Settings:
    arguments = _ssh_arguments(target, options)
    if shutil.which("ssh"):
        found, keys = _ask_openssh(arguments, deadline)
    else:
        found, keys = _ask_paramiko(target, options)
    values = _DEFAULTS | found

    def text(key: str) -> str | None:
        return None if values.get(key, "none").lower() == "none" else values[key]

    def says(key: str, *answers: str) -> bool:
        return values.get(key, "").lower() in answers

    def expand(pattern: str) -> str:
        return _expand_tokens(pattern, values, target)

    def paths(patterns: list[str]) -> tuple[str, ...]:
        return tuple(os.path.expanduser(os.path.expandvars(expand(each))) for each in patterns)

    return Settings(
        hostname=values["hostname"],
        port=int(values["port"]),
        user=values["user"],
        identity_files=paths(keys),
        identities_only=says("identitiesonly", "yes", "true"),
        agent_socket=_agent_socket(expand(text("identityagent") or "")),
        host_key_alias=text("hostkeyalias"),
        user_known_hosts=paths((text("userknownhostsfile") or "").split()),
        global_known_hosts=paths((text("globalknownhostsfile") or "").split()),
        accepts_new_keys=says("stricthostkeychecking", "accept-new", "no", "off", "false"),
        hashes_known_hosts=says("hashknownhosts", "yes", "true"),
        proxy_jump=expand(text("proxyjump") or "") or None,
        proxy_command=expand(text("proxycommand") or "") or None,
        config_file=options.config_file and os.path.expanduser(options.config_file),
        ssh_arguments=arguments,
    )


def _ssh_arguments(target: HostTarget, options: SshOptions) -> tuple[str, ...]:
    words = ["-F", os.path.expanduser(options.config_file)] if options.config_file else []
    for path in options.identity_files:
        words += ["-i", path]
    if target.port:
        words += ["-p", str(target.port)]
    return (*words, f"{target.user}@{target.address}" if target.user else target.address)


def _ask_openssh(arguments: tuple[str, ...], deadline: Deadline) -> tuple[_Values, list[str]]:
    *flags, destination = arguments
    try:
        with _ssh_processes:
            done = subprocess.run(
                ["ssh", "-G", "-T", *flags, "--", destination],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=deadline.left_s,
            )
    except subprocess.TimeoutExpired:
        raise Unreachable(
            "`ssh -G` did not finish; check the `Match exec` lines of your SSH configuration"
        ) from None
    if done.returncode:
        cause = done.stderr.strip().partition("\n")[0].strip()
        raise Refused(f"ssh rejects its configuration ({cause}); correct that")
    pairs = [line.partition(" ")[::2] for line in done.stdout.splitlines()]
    return dict(pairs), [value for key, value in pairs if key == "identityfile"]


def _ask_paramiko(target: HostTarget, options: SshOptions) -> tuple[_Values, list[str]]:
    path = os.path.expanduser(options.config_file or "~/.ssh/config")
    try:
        exists = os.path.exists(path)
        config = paramiko.SSHConfig.from_path(path) if exists else paramiko.SSHConfig()
        found = config.lookup(target.address)
    except (OSError, ValueError, ImportError, paramiko.SSHException) as error:
        raise Refused(f"cannot read {path} ({error}); correct it, or install OpenSSH") from None
    if "include" in found:  # paramiko skips it, and with it perhaps a bastion
        raise Refused(f"{path} uses Include, which needs OpenSSH; install the `ssh` client")
    values = {key: value for key, value in found.items() if isinstance(value, str)}
    values["user"] = target.user or values.get("user") or getpass.getuser()
    if target.port:
        values["port"] = str(target.port)
    return values, [*options.identity_files, *found.get("identityfile", [])] or _DEFAULT_KEYS


def _expand_tokens(pattern: str, values: _Values, target: HostTarget) -> str:
    tokens = {
        "%%": "%",
        "%d": os.path.expanduser("~"),
        "%h": values["hostname"],
        "%k": values.get("hostkeyalias", target.address),
        "%n": target.address,
        "%p": values["port"],
        "%r": values["user"],
        "%u": os.environ.get("USER", values["user"]),
    }
    return re.sub("%.", lambda token: tokens.get(token[0], token[0]), pattern)


def _agent_socket(setting: str) -> str | None:
    if setting == "SSH_AUTH_SOCK":
        return os.environ.get(setting)
    return os.path.expanduser(os.path.expandvars(setting)) or None

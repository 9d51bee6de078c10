"""Host keys, checked as `ssh` checks them.

The files are read here because paramiko's loader fails on markers and knows no wildcards.
"""

import base64
import contextlib
import fnmatch
import functools
import hmac
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import paramiko

from runwatch.collectors.channel import Refused
from runwatch.collectors.ssh.settings import Settings


@dataclass(frozen=True, slots=True)
class Entry:
    marker: str  # "", "@revoked" or "@cert-authority"
    hosts: str
    key_type: str
    key: bytes
    path: str
    line: int

    def covers(self, name: str) -> bool:
        if self.hosts.startswith("|1|"):
            return _matches_hash(name, self.hosts)
        patterns = self.hosts.lower().split(",")
        hits = [each for each in patterns if _matches_pattern(name, each.removeprefix("!"))]
        return bool(hits) and not any(hit.startswith("!") for hit in hits)


class KnownHost:
    """What the user's files say about one host."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        bare = (settings.host_key_alias or settings.hostname).lower()
        has_port = settings.port != 22 and not settings.host_key_alias
        self._name = f"[{bare}]:{settings.port}" if has_port else bare
        paths = settings.user_known_hosts + settings.global_known_hosts
        entries = [entry for path in paths for entry in _read(path)]
        self._entries = [entry for entry in entries if entry.covers(self._name)]
        # With no key for this port, `ssh` also accepts one that is filed without a port.
        self._portless = [entry for entry in entries if has_port and entry.covers(bare)]
        self._keys = _marked("", self._entries)
        self._trusted = self._keys or _marked("", self._portless)

    def known_first(self, algorithms: Sequence[str]) -> list[str]:
        """A server has several keys: ask for one that can be checked."""
        known = {entry.key_type for entry in self._trusted}
        if "ssh-rsa" in known:
            known |= {"rsa-sha2-256", "rsa-sha2-512"}
        return sorted(algorithms, key=lambda algorithm: algorithm not in known)

    def check(self, key: paramiko.PKey) -> None:
        for entry in _marked("@revoked", self._entries + self._portless):
            if entry.key == key.asbytes():
                raise Refused(
                    f"its host key is revoked in {entry.path}:{entry.line}; ask its administrator"
                )
        if any(entry.key == key.asbytes() for entry in self._trusted):
            return
        if self._keys:
            raise self._changed(self._keys[0])
        if not self._settings.accepts_new_keys:
            raise self._unknown(key)
        self._remember(key)

    def _changed(self, entry: Entry) -> Refused:
        forget = shlex.join(["ssh-keygen", "-f", entry.path, "-R", self._name])
        return Refused(
            f"its host key has changed, which can mean an attack; if it was reinstalled, "
            f"run `{forget}`"
        )

    def _unknown(self, key: paramiko.PKey) -> Refused:
        # A plain `ssh` would be content with the certificate, and so would record no key.
        certified = _marked("@cert-authority", self._entries + self._portless)
        flags = ["-o", "HostKeyAlgorithms=-*cert*"] if certified else []
        command = shlex.join(["ssh", *flags, *self._settings.ssh_arguments])
        return Refused(
            f"its host key is not known yet; run `{command}` once and accept {key.fingerprint}"
        )

    def _remember(self, key: paramiko.PKey) -> None:
        hashed = self._settings.hashes_known_hosts
        name = paramiko.HostKeys.hash_host(self._name) if hashed else self._name
        for path in map(Path, self._settings.user_known_hosts[:1]):
            with contextlib.suppress(OSError):  # like `ssh`, go on with a read-only home
                path.parent.mkdir(mode=0o700, exist_ok=True)
                unfinished = path.is_file() and path.read_bytes()[-1:] not in (b"", b"\n")
                with path.open("a") as file:
                    file.write("\n" * unfinished + f"{name} {key.get_name()} {key.get_base64()}\n")


def _marked(marker: str, entries: Sequence[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry.marker == marker]


def _read(path: str) -> tuple[Entry, ...]:
    try:
        with open(path, errors="replace") as file:
            return _parse(file.read(), os.path.abspath(path))
    except OSError:
        return ()


@functools.lru_cache(maxsize=8)  # every host reads the same few files
def _parse(text: str, path: str) -> tuple[Entry, ...]:
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields or fields[0].startswith("#"):
            continue
        marker = fields.pop(0) if fields[0].startswith("@") else ""
        with contextlib.suppress(ValueError):
            hosts, key_type, key = fields[:3]
            blob = base64.b64decode(key, validate=True)
            entries.append(Entry(marker, hosts, key_type, blob, path, number))
    return tuple(entries)


def _matches_pattern(name: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:
        return name == pattern
    return fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))


def _matches_hash(name: str, hashed: str) -> bool:
    try:
        salt, digest = map(base64.b64decode, hashed.split("|")[2:])
    except ValueError:
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest

"""Ask a question at a socket on which a watched rank listens. No other is ever contacted."""

import ipaddress
import socket
import struct
import time
from contextlib import suppress
from typing import List, NamedTuple, Optional, Sequence, Set, Tuple

from .procfs import descriptors, read_link, read_text

ANSWER_TIMEOUT_S = 15.0
_LISTENING = "0A"

Address = Tuple[str, int]


class Listener(NamedTuple):
    host: str
    port: int
    inode: str


class AnswerTooLong(Exception):
    pass


def owned_address(pids: Sequence[int], port: int, loopback_only: bool) -> Optional[Address]:
    """Where to reach `port`, if these processes own every socket that listens on it.

    Sockets can share a port (SO_REUSEPORT), and the kernel then chooses who gets a connection.
    """
    own_network = read_link("/proc/self/ns/net")
    held: Set[str] = set()
    for pid in pids:
        if own_network and read_link("/proc/{}/ns/net".format(pid)) == own_network:
            held.update(each.link for each in descriptors(pid))
    listeners = _listeners_on(port) if held else []
    if any("socket:[{}]".format(each.inode) not in held for each in listeners):
        return None
    for listener in listeners:
        address = ipaddress.ip_address(listener.host)
        if address.is_unspecified:
            return ("127.0.0.1" if address.version == 4 else "::1"), port
        if address.is_loopback or not loopback_only:
            return listener.host, port
    return None


def _listeners_on(port: int) -> List[Listener]:
    listeners = []
    for table in ("tcp", "tcp6"):
        for line in read_text("/proc/self/net/" + table).splitlines()[1:]:
            fields = line.split()
            if len(fields) > 9 and fields[3] == _LISTENING:
                host, _, port_digits = fields[1].partition(":")
                if int(port_digits, 16) == port:
                    listeners.append(Listener(_decode_host(host), port, fields[9]))
    return listeners


def _decode_host(digits: str) -> str:
    """The kernel prints each 32-bit word in the machine's own byte order."""
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    return str(ipaddress.ip_address(struct.pack("={}I".format(len(words)), *words)))


def ask(address: Address, question: bytes, max_bytes: int) -> Optional[bytes]:
    """All that the server says until it hangs up; None if it does not do so in time."""
    deadline = time.monotonic() + ANSWER_TIMEOUT_S
    answer = bytearray()
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    with suppress(OSError), socket.socket(family) as connection:
        connection.settimeout(ANSWER_TIMEOUT_S)
        connection.connect(address)
        connection.sendall(question)
        while time.monotonic() < deadline:
            connection.settimeout(max(deadline - time.monotonic(), 0.001))
            received = connection.recv(65536)
            if not received:
                return bytes(answer)
            answer += received
            if len(answer) > max_bytes:
                raise AnswerTooLong
    return None

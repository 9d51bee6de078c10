"""Takes Python's place on a test host, and misbehaves as the host's name says."""

import os
import socket
import struct
import sys
import time
import zlib


def send(text, data=b"", compressed=False):
    sys.stdout.buffer.write(struct.pack(">II?", len(text), len(data), compressed) + text + data)
    sys.stdout.flush()


def misbehave(manner):
    while manner == "banner":
        os.write(1, b"Welcome! " * 4096)
    os.write(1, b"runwatch-probe:ready\n")
    os.read(0, 1)
    send(b'{"kind":"hello","clock":0,"hostname":"bad","boot_id":"1"}')
    if manner == "huge":
        os.write(1, struct.pack(">II?", 2**32 - 1, 2**32 - 1, False))
    if manner == "bomb":
        send(b'{"kind":"heartbeat","clock":0}', zlib.compress(bytes(64 << 20)), True)
    if manner == "types":
        send(b'{"kind":"system","clock":0,"disks":[],"figures":{"cpu_percent":"high"}}')
    while manner == "flood":
        send(b'{"kind":"system","clock":0,"disks":[],"figures":{}}')
    time.sleep(600)


if __name__ == "__main__" and "version_info" not in sys.argv[-1]:
    misbehave(socket.gethostname())

"""A real FUSE mount of one flat folder, which stops answering while a file named `wedge` is in it.

Run it on a test host: `python3 wedging_mount.py FOLDER MOUNT_POINT`. The mount exists only in that
host's namespace, and the kernel aborts it when the host's processes end.
"""

import ctypes
import errno
import os
import struct
import sys
import time

LOOKUP, GETATTR, OPEN, READ, WRITE, INIT = 1, 3, 14, 15, 16, 26
UNANSWERED = {2, 36, 42}  # FORGET, INTERRUPT, BATCH_FORGET
DIRECT_IO = 1


def attributes(node, path):
    status = os.stat(path)
    times = [int(status.st_mtime)] * 3
    return struct.pack(
        "<6Q10I", node, status.st_size, 0, *times, 0, 0, 0, status.st_mode, 1, *[0] * 5
    )


def answer(operation, node, body, paths):
    if operation == INIT:
        return struct.pack("<4I2HI", 7, 22, 0, 0, 0, 0, 4096)
    if operation == LOOKUP:
        path = os.path.join(paths[node], os.fsdecode(body.rstrip(b"\0")))
        if path not in paths:
            paths.append(path)
        node = paths.index(path)
        return struct.pack("<4Q2I", node, *[0] * 5) + attributes(node, path)
    if operation == GETATTR:
        return bytes(16) + attributes(node, paths[node])
    if operation == OPEN:
        return struct.pack("<Q2I", 0, DIRECT_IO, 0)
    if operation in (READ, WRITE):
        _, offset, size = struct.unpack_from("<QQI", body)
        with open(paths[node], "r+b") as file:
            file.seek(offset)
            return (
                file.read(size)
                if operation == READ
                else struct.pack("<2I", file.write(body[40:]), 0)
            )
    raise OSError(errno.ENOSYS, "not needed")


def serve(folder, point):
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"wedging", os.fsencode(point), b"fuse", 0, options) == 0
    paths = [None, folder]
    while True:
        # A request that is left unread can be killed, like one to a dead NFS server.
        while os.path.exists(f"{folder}/wedge"):
            time.sleep(0.05)
        request = os.read(device, 1 << 20)
        _, operation, unique, node = struct.unpack_from("<IIQQ", request)
        if operation in UNANSWERED:
            continue
        try:
            status, reply = 0, answer(operation, node, request[40:], paths)
        except OSError as error:
            status, reply = -error.errno, b""
        os.write(device, struct.pack("<IiQ", 16 + len(reply), status, unique) + reply)


if __name__ == "__main__":
    serve(*map(os.path.abspath, sys.argv[1:]))

"""Write TensorBoard event files, byte by byte."""

import struct

from google_crc32c import value as crc32c


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def nested(key, content):
    return bytes([key]) + varint(len(content)) + content


def record(content):
    def checked(data):
        crc = crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return checked(struct.pack("<Q", len(content))) + checked(content)


def event(step, tag, value, at=None):
    """`value`: a number, or a field of the summary's value as bytes."""
    field = value if isinstance(value, bytes) else b"\x15" + struct.pack("<f", value)
    summary = nested(0x0A, nested(0x0A, tag.encode()) + field)
    wall_time = struct.pack("<d", 1.8e9 + (2 * step if at is None else at))
    return record(b"\x09" + wall_time + b"\x10" + varint(step) + nested(0x2A, summary))


def loss_events(losses, first=1, at=0):
    steps = enumerate(losses, first)
    return b"".join(event(step, "train/loss", loss, at + 2 * step) for step, loss in steps)

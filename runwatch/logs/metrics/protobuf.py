"""The scalars in one TensorBoard event. Only a few fields matter, so no schema is compiled."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

# A key is a field's number times 8, plus its wire type.
_WALL_TIME, _STEP, _SUMMARY = 0x09, 0x10, 0x2A  # of Event
_VALUE = 0x0A  # of Summary
_TAG, _SIMPLE_VALUE, _TENSOR = 0x0A, 0x15, 0x42  # of Summary.Value
_DTYPE, _CONTENT = 0x08, 0x22  # of TensorProto
_FLOAT_KEYS, _INTEGER_KEYS, _HALF_KEYS = (0x2A, 0x2D, 0x32, 0x31), (0x3A, 0x52), (0x6A,)
_LAYOUTS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 14: "<f", 19: "<e"}  # by DataType
_BFLOAT16 = 14
_FIXED_BYTES = {1: 8, 5: 4}

MALFORMED = (IndexError, KeyError, ValueError, struct.error)


class Event(NamedTuple):
    wall_time: float
    step: int
    scalars: list[tuple[str, float]]


def read_event(record: bytes) -> Event:
    """Raises one of MALFORMED."""
    fields = dict(_fields(record))
    scalars = []
    for key, content in _fields(fields.get(_SUMMARY, b"")):
        value = dict(_fields(content)) if key == _VALUE else {}
        if _SIMPLE_VALUE in value:
            (number,) = struct.unpack("<f", value[_SIMPLE_VALUE])
        else:
            number = _scalar(value[_TENSOR]) if _TENSOR in value else None
        if number is not None:
            scalars.append((value.get(_TAG, b"").decode(errors="replace"), number))
    (wall_time,) = struct.unpack("<d", fields.get(_WALL_TIME, bytes(8)))
    return Event(wall_time, _varint(fields.get(_STEP, b"\0"), 0)[0], scalars)


def _scalar(tensor: bytes) -> float | None:
    """The value of a tensor of one number."""
    fields = list(_fields(tensor))
    dtype = dict(fields).get(_DTYPE, b"\0")[0]
    keys = (_CONTENT, *_FLOAT_KEYS, *_INTEGER_KEYS, *_HALF_KEYS)
    contents = [(key, content) for key, content in fields if key in keys and content]
    if dtype not in _LAYOUTS or len(contents) != 1:
        return None
    ((key, content),) = contents
    if key in _INTEGER_KEYS + _HALF_KEYS:
        bits, end = _varint(content, 0)
        if end < len(content):
            return None
        content = (bits % 2**64).to_bytes(8, "little")[: {3: 4, 9: 8}.get(dtype, 2)]
    if dtype == _BFLOAT16:
        content = b"\0\0" + content
    if len(content) != struct.calcsize(_LAYOUTS[dtype]):
        return None
    return float(struct.unpack(_LAYOUTS[dtype], content)[0])


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    position, size = 0, len(message)
    while position < size:
        key, start = _varint(message, position)
        if key & 7 == 2:
            length, start = _varint(message, start)
            position = start + length
        elif key & 7:
            position = start + _FIXED_BYTES[key & 7]
        else:
            position = _varint(message, start)[1]
        yield key, message[start:position]


def _varint(data: bytes, position: int) -> tuple[int, int]:
    if (byte := data[position]) < 0x80:
        return byte, position + 1
    number = 0
    for index, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise ValueError("unterminated number")

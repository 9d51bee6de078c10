"""Load a pickle of plain data. It has no way to name a class or to call anything."""

import struct
from collections.abc import Callable

from runwatch.model.problem import Problem

MAX_STEPS = 3_000_000
MAX_DEPTH = 32
_MAX_INTEGER_BYTES = 16
_MAX_HASHED_INTEGER = 1 << 60  # larger keys can be chosen to collide

_CONSTANTS = {ord("N"): None, 0x88: True, 0x89: False, ord(")"): ()}
_NUMBERS = {
    ord(code): struct.Struct(form)
    for code, form in {"K": "<B", "M": "<H", "J": "<i", "G": ">d", "j": "<I"}.items()
}
_TEXTS = {0x8C: 1, ord("X"): 4, ord("U"): 1, ord("T"): 4}  # the bytes that give the length
_PUTS = {ord("q"): 1, ord("r"): 4}
_SHORT_GET, _LONG_GET, _STOP = b"hj."
_SKIPPED = {0x80: 1, 0x95: 8}  # the protocol's number, and a frame's length


def load_plain(data: bytes) -> object:
    """Numbers, texts, lists, tuples and dictionaries. Raises Problem for anything else.

    A part that is referred to twice is shared, never copied, and may hold itself. So whoever
    reads the result must go only to a fixed depth, and must not print or compare a container.
    """
    try:
        return _Loader(data).load()
    except (IndexError, KeyError, struct.error):
        raise Problem("it is cut short or damaged") from None


class _Loader:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0
        self._stack: list[object] = []
        self._outer: list[list[object]] = []  # the stacks beneath each open mark
        self._memo: dict[int, object] = {}
        self._tuple_depths: dict[int, int] = {}  # by id
        self._others: dict[int, Callable[[], None]] = {
            ord("("): self._mark,
            ord("]"): lambda: self._stack.append([]),
            ord("}"): lambda: self._stack.append({}),
            ord("t"): lambda: self._add_tuple(self._since_mark()),
            ord("a"): lambda: self._extend(self._last(1)),
            ord("e"): lambda: self._extend(self._since_mark()),
            ord("s"): lambda: self._update(self._last(2)),
            ord("u"): lambda: self._update(self._since_mark()),
            0x85: lambda: self._add_tuple(self._last(1)),
            0x86: lambda: self._add_tuple(self._last(2)),
            0x87: lambda: self._add_tuple(self._last(3)),
            0x8A: self._add_long,
            0x94: lambda: self._memo.update({len(self._memo): self._stack[-1]}),
        }

    def load(self) -> object:
        """Most of a dump refers to texts seen before, so those steps make no call."""
        data, memo, at = self._data, self._memo, 0
        for _ in range(MAX_STEPS):
            code = data[at]
            if code == _SHORT_GET:
                self._stack.append(memo[data[at + 1]])
                at += 2
            elif code in _NUMBERS:
                form = _NUMBERS[code]
                (number,) = form.unpack_from(data, at + 1)
                self._stack.append(memo[number] if code == _LONG_GET else number)
                at += 1 + form.size
            elif code == _STOP:
                return self._stack.pop()
            else:
                self._at = at + 1
                self._step(code)
                at = self._at
        raise Problem("it holds too many values")

    def _step(self, code: int) -> None:
        if code in self._others:
            self._others[code]()
        elif code in _TEXTS:
            self._stack.append(self._take(self._unsigned(_TEXTS[code])).decode(errors="replace"))
        elif code in _PUTS:
            self._memo[self._unsigned(_PUTS[code])] = self._stack[-1]
        elif code in _CONSTANTS:
            self._stack.append(_CONSTANTS[code])
        elif code in _SKIPPED:
            self._take(_SKIPPED[code])
        else:
            raise Problem("it holds more than plain data")

    def _take(self, size: int) -> bytes:
        start, self._at = self._at, self._at + size
        if self._at > len(self._data):
            raise IndexError
        return self._data[start : self._at]

    def _unsigned(self, size: int) -> int:
        return int.from_bytes(self._take(size), "little")

    def _add_long(self) -> None:
        if (size := self._unsigned(1)) > _MAX_INTEGER_BYTES:
            raise Problem("it holds too large a number")
        self._stack.append(int.from_bytes(self._take(size), "little", signed=True))

    def _mark(self) -> None:
        _check_depth(len(self._outer) + 1)
        self._outer.append(self._stack)
        self._stack = []

    def _since_mark(self) -> list[object]:
        items, self._stack = self._stack, self._outer.pop()
        return items

    def _last(self, count: int) -> list[object]:
        return [self._stack.pop() for _ in range(count)][::-1]

    def _add_tuple(self, items: list[object]) -> None:
        made = tuple(items)
        inner = (self._tuple_depths.get(id(each), 0) for each in items if isinstance(each, tuple))
        self._tuple_depths[id(made)] = _check_depth(1 + max(inner, default=0))
        self._stack.append(made)

    def _extend(self, items: list[object]) -> None:
        if not isinstance(target := self._stack[-1], list):
            raise KeyError
        target += items

    def _update(self, items: list[object]) -> None:
        if not isinstance(target := self._stack[-1], dict):
            raise KeyError
        for index in range(0, len(items), 2):
            # Hashing a tuple walks all that it shares, which can take for ever.
            key = items[index]
            if type(key) is not str and not (type(key) is int and abs(key) < _MAX_HASHED_INTEGER):
                raise Problem("it has a key that is no text or small number")
            target[key] = items[index + 1]


def _check_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise Problem("it is nested too deeply")
    return depth

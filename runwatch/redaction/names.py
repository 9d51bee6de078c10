"""The names met so far, each with the stand-in that it keeps for good."""

import re
from collections import Counter

from runwatch.redaction.shapes import is_address, is_ordinary

STAND_IN = re.compile(r"(?:HOST|USER|IP)-\d+")
_TARGET = re.compile(
    r"(?:ssh://)?(?:\w+/)?(?:(?P<user>[^/]+)@)?"
    r"(?:\[(?P<bracketed>[^]]+)\]|(?P<bare>[\w.-]+|[\w:.]+))(?::\d+)?"
)
_SERIAL = re.compile(r"\d{2,}$")


class Names:
    def __init__(self) -> None:
        self.endings: set[str] = set()  # of the known hosts' domains
        self._stand_ins: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._full_names: dict[str, str] = {}
        self._own_names: dict[str, str] = {}
        self._series: set[str] = set()

    def __len__(self) -> int:
        return len(self._stand_ins)

    def get(self, name: str) -> str | None:
        """Whoever knows node01 also knows node07 for a host."""
        if STAND_IN.fullmatch(name):
            return name
        if known := self._stand_ins.get(name.lower()):
            return known
        return self.host(name) if name[-1].isdigit() and _series(name) in self._series else None

    def user(self, name: str) -> str:
        return self._add(name, "USER")

    def host(self, name: str) -> str:
        if is_address(name):
            return self._add(name, "IP")
        if STAND_IN.match(name):
            return name
        name = name.lower()
        short, dot, _ = name.partition(".")
        if dot:
            self.endings.add(name.rpartition(".")[2])
            # login.a.example and login.b.example are two hosts.
            if self._full_names.setdefault(short, name) == name:
                return self._stand_ins.setdefault(name, self.host(short))
        elif _SERIAL.search(name) and not name.isdecimal():
            self._series.add(_series(name))
        return self._add(name, "HOST")

    def target(self, typed: str, own_name: str | None = None) -> None:
        """A host as it is typed, and what it calls itself."""
        if not (parts := _TARGET.fullmatch(typed)):
            return
        if parts["user"]:
            self.user(parts["user"])
        stand_in = self.host(parts["bracketed"] or parts["bare"])
        if own_name:
            short = own_name.partition(".")[0].lower()
            # One address may lead to several hosts, by its ports.
            if self._own_names.setdefault(stand_in, short) == short and not is_ordinary(short):
                self._stand_ins.setdefault(short, stand_in)
            self.host(own_name)

    def _add(self, name: str, kind: str) -> str:
        if STAND_IN.fullmatch(name):
            return name
        if (key := name.lower()) not in self._stand_ins:
            self._counts[kind] += 1
            self._stand_ins[key] = f"{kind}-{self._counts[kind]}"
        return self._stand_ins[key]


def _series(name: str) -> str:
    return _SERIAL.sub(lambda digits: "#" * len(digits[0]), name.lower())

"""What a kind of side evidence is. Each file in `kinds/` holds one, and is found by being there."""

import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import ClassVar

from runwatch.evidence.report import RankReport
from runwatch.model.readings import EvidenceReading, Occasion

_PACKAGE = "runwatch.evidence.kinds"


@dataclass(frozen=True, slots=True)
class Files:
    """Files of one rank, as the rank sees them: inside its container, and from its working folder.

    A pattern may hold `*`, `{pid}`, `{rank}`, `{home}` and a variable of the rank's, as `{NAME}`.
    The first of `choices` whose variables are set is used, with all its patterns.
    """

    choices: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Tool:
    """What a program prints about a rank's device, which `{device}` numbers."""

    commands: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Socket:
    """Two answers about the whole job, from a port on which a watched rank listens.

    They come seconds apart, with a NUL between. A later request is for when an answer is too long.
    """

    requests: tuple[str, ...]
    port: int
    variable: str | None = None  # of the rank's, which gives another address


class EvidenceKind(ABC):
    """Where one kind of evidence lies for a rank, when it is worth fetching, and what it says."""

    name: ClassVar[str]  # recordings keep it
    place: ClassVar[Files | Tool | Socket]
    occasions: ClassVar[tuple[Occasion, ...]] = ("stalled", "failed")
    vendor: ClassVar[str | None] = None  # fetch it only for a run that may be on such devices
    # Marks a file in a gathered folder. It is searched for in the path; `(?P<pid>…)` is its rank's.
    gathered_path: ClassVar[re.Pattern[str] | None] = None
    # Every rank keeps it from its start. So an old one still says who that is, and the lack of one
    # says nothing of the rank.
    is_log: ClassVar[bool] = False
    max_bytes: ClassVar[int] = 1 << 20  # of one file
    # Of a longer text, this much of the start is kept, then the end. None: it is of use only whole.
    head_bytes: ClassVar[int | None] = None

    @abstractmethod
    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        """Raises Problem, in one line, if the data is damaged."""


@cache
def all_kinds() -> Mapping[str, EvidenceKind]:
    files = pkgutil.iter_modules(import_module(_PACKAGE).__path__)
    modules = [import_module(f"{_PACKAGE}.{file.name}") for file in files]
    return {
        member.name: member()
        for module in modules
        for member in vars(module).values()
        if EvidenceKind in getattr(member, "__mro__", ()) and member.__module__ == module.__name__
    }

"""What a vendor's module provides. It knows its tool's arguments and output, and does no I/O."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Protocol

from runwatch.model.devices import Device


@dataclass(frozen=True, slots=True)
class Output:
    status: int
    stdout: str
    stderr: str = ""


@dataclass(frozen=True, slots=True)
class Report:
    devices: tuple[Device, ...] = ()
    error: str | None = None  # in the tool's own words; it can come with usable devices


class NotInstalled(Exception):
    """Thrown into a conversation in place of the output of a program that the host lacks."""


Conversation = Generator[tuple[str, ...], Output, Report]


class DeviceTool(Protocol):
    """One for each host, so it may remember what that host's driver refuses."""

    program: str  # of the call that it has just yielded

    def read(self) -> Conversation:
        """Yield the arguments of each call in turn, receive its output, and return the result."""

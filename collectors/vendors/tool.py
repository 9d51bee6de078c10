"""What a vendor's module provides. It knows its tool's arguments and output, and does no I/O."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Protocol

from runwatch.model.devices import Device, Vendor, VisibilityVariables


@dataclass(frozen=True, slots=True)
class Output:
    status: int
    stdout: str
    stderr: str = ""


@dataclass(frozen=True, slots=True)
class Report:
    devices: tuple[Device, ...] = ()
    error: str | None = None  # in the tool's own words; it can come with usable devices
    lost_bus_ids: tuple[str, ...] = ()  # of unlisted devices that the driver cannot reach
    suspects_device: bool = False  # the error is one that a sick device causes


class NotInstalled(Exception):
    """Thrown into a conversation in place of the output of a program that the host lacks."""


Conversation = Generator[tuple[str, ...], Output, Report]


class DeviceTool(Protocol):
    """One for each host, so it may remember what that host's driver refuses."""

    program: str  # of the call that it has just yielded

    def read(self) -> Conversation:
        """Yield the arguments of each call in turn, receive its output, and return the result."""


@dataclass(frozen=True, slots=True)
class VendorSpec:
    """Everything about one vendor. Its module defines one, which `registry.py` lists."""

    name: Vendor  # as in its devices; it is shown for one whose model is unknown
    tool: Callable[[], DeviceTool]
    visibility_variables: VisibilityVariables = ()
    device_files: tuple[str, ...] = ()  # globs; a process that uses a device holds one open
    tool_folders: tuple[str, ...] = ()  # searched after the PATH
    library_folders: tuple[str, ...] = ()  # added to LD_LIBRARY_PATH
    # A program, and a regular expression for an argument that makes it run for ever by design.
    # The probe waits for any other call of the program to end before it starts its own.
    endless_modes: tuple[tuple[str, str], ...] = ()

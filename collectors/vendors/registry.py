"""The vendors' tools that runwatch reads. A new vendor is a module and a line here."""

from pkgutil import resolve_name

from runwatch.collectors.vendors.tool import DeviceTool

_TOOLS = (
    "npu_smi:NpuSmi",
    "nvidia_smi:NvidiaSmi",
    "amd:AmdTools",
)


def device_tools() -> tuple[DeviceTool, ...]:
    """Fresh tools for one host."""
    return tuple(resolve_name(f"{__package__}.{name}")() for name in _TOOLS)

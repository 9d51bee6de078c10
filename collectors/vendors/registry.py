"""The vendors' tools that runwatch reads."""

from runwatch.collectors.vendors.npu_smi import NpuSmi
from runwatch.collectors.vendors.nvidia_smi import NvidiaSmi
from runwatch.collectors.vendors.tool import DeviceTool


def device_tools() -> tuple[DeviceTool, ...]:
    """Fresh tools for one host."""
    return (
        NpuSmi(),
        NvidiaSmi(),
    )

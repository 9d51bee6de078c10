"""The simulated accelerators, and the tables that their vendors' tools print."""

from collections.abc import Sequence

from runwatch.collectors.demo.scenario import DeviceFigures, SimulatedHardware

_RULE = f"+{'=' * 27}+{'=' * 15}+{'=' * 54}+"
_ECC_ALARM = """\
\tHealth Status                  : Alarm
\tError Code                     : 80E01801
\tError Information              : node type=HBMA, sensor type=RAS State, event state=multi-bit ECC
"""
_GPU_IDLE, _THERMAL_SLOWDOWN = 0x01, 0x20
# nvidia-smi answers some fields under another name.
_HEADINGS = {
    "clocks.sm": "clocks.current.sm",
    "clocks_throttle_reasons.active": "clocks_event_reasons.active",
}


def _npu_smi(
    hardware: SimulatedHardware, arguments: tuple[str, ...], chips: Sequence[DeviceFigures]
) -> str:
    if "health" in arguments:
        return _ECC_ALARM
    lines = [
        f"| {'npu-smi 24.1.0':<33}{'Version: 24.1.0':<64}|",
        _RULE,
        _row("NPU   Name", "Health", "Power(W)    Temp(C)           Hugepages-Usage(page)"),
        _row("Chip", "Bus-Id", "AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)"),
        _RULE,
    ]
    for npu, chip in enumerate(chips):
        memory = f"{hardware.idle_mib + chip.process_mib:<5}/ {hardware.total_mib}"
        name, health = f"{npu:<6}{hardware.name}", "Alarm" if chip.broken else "OK"
        lines += [
            _row(name, health, f"{chip.power_w:<12.1f}{chip.temp_c:<18}0 / 0"),
            _row("0", f"0000:{_bus(npu)}", f"{chip.util_percent:<12}{'0    / 0':<18}{memory}"),
            _RULE,
        ]
    lines += [
        _row("NPU     Chip", "Process id", f"{'Process name':<25}| Process memory(MB)"),
        _RULE,
    ]
    for npu, chip in enumerate(chips):
        listed = _row(f"{npu:<8}0", str(chip.pid), f"{'python':<25}| {chip.process_mib}")
        lines += [listed if chip.pid else f"| No running processes found in NPU {npu:<61}|", _RULE]
    return "\n".join(lines)


def _nvidia_smi(
    hardware: SimulatedHardware, arguments: tuple[str, ...], gpus: Sequence[DeviceFigures]
) -> str:
    if arguments[0].startswith("--query-compute-apps"):
        rows = (f"{_uuid(i)}, {g.pid}, {g.process_mib} MiB" for i, g in enumerate(gpus) if g.pid)
        return "\n".join(("gpu_uuid, pid, used_gpu_memory [MiB]", *rows))
    asked = arguments[0].removeprefix("--query-gpu=").split(",")
    headings = [_HEADINGS.get(field, field) for field in asked]
    records = (_gpu_fields(hardware, index, gpu) for index, gpu in enumerate(gpus))
    rows = (", ".join(record.get(name, "[N/A]") for name in headings) for record in records)
    return "\n".join((", ".join(headings), *rows))


def _gpu_fields(hardware: SimulatedHardware, index: int, gpu: DeviceFigures) -> dict[str, str]:
    reasons, clock_mhz = (0, 1980) if gpu.pid else (_GPU_IDLE, 345)
    if gpu.throttled:
        reasons, clock_mhz = _THERMAL_SLOWDOWN, 1215
    return {
        "index": str(index),
        "uuid": _uuid(index),
        "name": hardware.name,
        "driver_version": "550.90.07",
        "pci.bus_id": f"00000000:{_bus(index)}",
        "memory.used": f"{hardware.idle_mib + gpu.process_mib if gpu.process_mib else 1} MiB",
        "memory.total": f"{hardware.total_mib} MiB",
        "utilization.gpu": f"{gpu.util_percent} %",
        "temperature.gpu": str(gpu.temp_c),
        "power.draw": f"{gpu.power_w:.2f} W",
        "clocks.current.sm": f"{clock_mhz} MHz",
        "clocks_event_reasons.active": f"0x{reasons:016X}",
        "ecc.errors.uncorrected.volatile.total": str(int(gpu.broken)),
    }


def _row(first: str, second: str, third: str) -> str:
    return f"| {first:<26}| {second:<14}| {third:<53}|"


def _bus(index: int) -> str:
    return f"{0x19 + 0x0E * index:02X}:00.0"


def _uuid(index: int) -> str:
    return f"GPU-de30{index:04x}-6c1f-4b72-a9d4-03e58b17c2f6"


ASCEND_910B = SimulatedHardware(
    "npu-smi",
    _npu_smi,
    "ASCEND_RT_VISIBLE_DEVICES",
    name="910B2",
    total_mib=65_536,
    idle_mib=3_380,
    idle_power_w=94,
    busy_power_w=335,
    busy_percent=88,
)
H100 = SimulatedHardware(
    "nvidia-smi",
    _nvidia_smi,
    "CUDA_VISIBLE_DEVICES",
    name="NVIDIA H100 80GB HBM3",
    total_mib=81_559,
    idle_mib=480,
    idle_power_w=73,
    busy_power_w=640,
    busy_percent=97,
)

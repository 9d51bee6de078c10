"""The program behind every stand-in. It runs alone, as the tool whose name it is given."""

import fcntl
import json
import os
import signal
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

TOTAL_MIB = {"npu-smi": 65536, "nvidia-smi": 81559, "amd-smi": 196592, "rocm-smi": 196592}
IDLE_MIB = {"npu-smi": 3200, "nvidia-smi": 4, "amd-smi": 283, "rocm-smi": 283}
MOST_PROCESSES_A_CHIP = 8
LONGEST_HANG_S = 300
CHIPS_A_CARD = {"310": 4, "310p": 2, "910a": 1, "a2": 1, "a3": 2, "950": 1}
NAMES = {
    "310": "310",
    "310p": "310P3",
    "910a": "910A",
    "a2": "910B2",
    "a3": "Ascend910",
    "950": "Ascend950PR",
}
_VISIBLE = {
    "npu-smi": "ASCEND_RT_VISIBLE_DEVICES",
    "nvidia-smi": "CUDA_VISIBLE_DEVICES",
    "amd-smi": "HIP_VISIBLE_DEVICES",
    "rocm-smi": "HIP_VISIBLE_DEVICES",
}
_PLUMBING = {"sh", "bash", "dash", "tee", "grep", "cat"}


@dataclass(frozen=True)
class Settings:
    devices: int = 2
    only_with: str | None = None  # "NAME=value": hosts that share a /proc list only their own
    delay_s: float = 0
    hang: bool = False  # until told otherwise, deaf to SIGTERM
    fail: tuple | None = None  # (status, text)
    zeros: tuple = ()  # devices whose reading fails
    health: tuple = ()  # (device, "Warning" | "Alarm" | "Critical") or "hot" | "ecc" | "reset"
    foreign: tuple = ()  # (device, pid, MiB) of processes that /proc lacks
    layout: str = "a2"  # npu-smi: a key of NAMES
    container_column: bool = False  # npu-smi
    answers_health: bool = True  # npu-smi
    old_driver: bool = False  # nvidia-smi
    unknown_fields: tuple = ()  # nvidia-smi
    rocm: float = 7.0  # amd-smi and rocm-smi: the release whose JSON they print


@dataclass(frozen=True)
class Chip:
    used: int
    total: int
    util: int = 0
    temp: int = 41
    power: float = 92.5
    health: str = "OK"
    processes: list = field(default_factory=list)  # (pid, MiB)


def rank_mib(rank):
    return 20_000 + 100 * (rank % 256)


# The machine


def _process(pid):
    """Its name, parent and environment; nothing for one that has gone or is another user's."""
    try:
        name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
        entries = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
        return name, int(rest.split()[1]), dict(entry.partition("=")[::2] for entry in entries)
    except (OSError, IndexError, ValueError):
        return "", 0, {}


def _is_worker(parent):
    name, grandparent, environment = _process(parent)
    return "LOCAL_RANK" in environment and (name not in _PLUMBING or _is_worker(grandparent))


def _ranks(tool, only_with):
    """(device, pid, MiB) for each process that would have opened a device."""
    wanted, _, value = (only_with or "").partition("=")
    for pid in sorted(int(entry) for entry in os.listdir("/proc") if entry.isdigit()):
        name, parent, environment = _process(pid)
        local_rank = environment.get("LOCAL_RANK", "")
        if not local_rank.isdigit() or name in _PLUMBING or _is_worker(parent):
            continue
        if wanted and environment.get(wanted) != value:
            continue
        device = int(local_rank)
        if visible := [e for e in environment.get(_VISIBLE[tool], "").split(",") if e.isdigit()]:
            device = int(visible[device % len(visible)])
        rank = environment.get("RANK", "")
        yield device, pid, rank_mib(int(rank if rank.isdigit() else local_rank))


def _chips(tool, settings):
    users = [*_ranks(tool, settings.only_with), *settings.foreign]
    for index in range(settings.devices):
        processes = [(pid, mib) for device, pid, mib in users if device == index]
        used = min(IDLE_MIB[tool] + sum(mib for _, mib in processes), TOTAL_MIB[tool])
        health = dict(settings.health).get(index, "OK")
        chip = Chip(used, TOTAL_MIB[tool], health=health, processes=processes)
        if index in settings.zeros:
            yield Chip(0, 0, 0, 0, 0.0, "UNKNOWN")
        else:
            yield replace(chip, util=93, temp=58, power=311.5) if processes else chip


# npu-smi


def _row(*cells):
    return "| " + " | ".join(f"{cell:<22}" for cell in cells) + " |"


def _address(layout, index):
    card, chip = divmod(index, CHIPS_A_CARD[layout])
    return card + (140 if layout == "310" else 0), chip


def _chip_rows(layout, index, chip):
    card, number = _address(layout, index)
    name = NAMES[layout] if chip.total else ""
    power = "NA" if layout == "310p" else "-" if layout == "a3" and number else chip.power
    upper = f"{power:<11} {chip.temp:<17}" + ("" if layout == "310" else " 0    / 0")
    ddr = {"310": "", "310p": "", "910a": "2140 / 15077"}.get(layout, "0    / 0")
    lower = f"{chip.util:<11} {ddr:<17} {chip.used:<5}/ {chip.total}"
    bus = f"0000:{0x21 + index:02X}:00.0" if chip.total else "0000:00:00.0"
    if layout == "950":
        return _row(card, name, chip.health, upper), _row("", "", "NA", lower)
    logical = index if CHIPS_A_CARD[layout] > 1 else ""
    return _row(f"{card:<5} {name}", chip.health, upper), _row(f"{number:<5} {logical}", bus, lower)


def _npu_header(layout):
    upper = "Power(W)    Temp(C)" + ("" if layout == "310" else "           Hugepages-Usage(page)")
    lower = "Memory-Usage(MB)" + ("" if layout in ("310", "310p") else "  HBM-Usage(MB)")
    if layout == "950":
        return _row("NPU ID", "Name", "Health", upper), _row(
            "", "", "Bus-Id", f"NPU Util(%) {lower}"
        )
    second = {"310": "Device", "310p": "Device", "a3": "Phy-ID"}.get(layout, "")
    return _row("NPU   Name", "Health", upper), _row(
        f"Chip  {second}", "Bus-Id", f"AICore(%)   {lower}"
    )


def _npu_processes(layout, chips, container_column):
    extra = ["Process id in container"] if container_column else []
    key = "NPU ID" if layout == "950" else "NPU     Chip"
    yield _row(key, "Process id", "Process name", "Process memory(MB)", *extra)
    cards = {}
    for index, chip in enumerate(chips):
        card, number = _address(layout, index)
        key = card if layout == "950" else f"{card:<7} {number}"
        cards.setdefault(card, []).extend(
            _row(key, pid, "python", mib, *["NA"] * len(extra))
            for pid, mib in chip.processes[:MOST_PROCESSES_A_CHIP]
        )
    for card, rows in cards.items():
        yield from rows or [_row(f"No running processes found in NPU {card}")]


def npu_table(chips, layout="a2", container_column=False):
    rule = "+" + "=" * 24 + "+" + "=" * 24 + "+" + "=" * 52 + "+"
    lines = [rule, _row("npu-smi 25.2.1          Version: 25.2.1"), *_npu_header(layout), rule]
    for index, chip in enumerate(chips):
        lines += [*_chip_rows(layout, index, chip), rule]
    if layout != "310":
        lines += [*_npu_processes(layout, chips, container_column), rule]
    return "\n".join(lines)


def npu_smi(arguments, chips, settings):
    if arguments == ["info"]:
        return 0, npu_table(chips, settings.layout, settings.container_column)
    for index, chip in enumerate(chips if settings.answers_health else ()):
        card, number = map(str, _address(settings.layout, index))
        which = ["-i", card] if settings.layout == "950" else ["-i", card, "-c", number]
        if arguments == ["info", "-t", "health", *which]:
            sick = chip.health not in ("OK", "UNKNOWN")
            code, text = ("80E18402", "HBM multi-bit ECC error") if sick else ("NA", "NA")
            fields = {"Health Status": chip.health, "Error Code": code, "Error Information": text}
            return 0, "\n".join(f"\t{key:<30} : {value}" for key, value in fields.items())
    return 215, f"Error parameter of {next((a for a in arguments if a.startswith('-')), 'info')}"


# nvidia-smi

_UNITS = {
    "memory.used": "MiB",
    "memory.total": "MiB",
    "utilization.gpu": "%",
    "power.draw": "W",
    "used_gpu_memory": "MiB",
    "clocks.current.sm": "MHz",
}
_THROTTLE, _EVENT = "clocks_throttle_reasons.active", "clocks_event_reasons.active"
_RECENT = {_EVENT, "gpu_recovery_action", "remapped_rows.pending", "remapped_rows.failure"}


def _gpu_record(index, chip):
    clocks = f"0x{0x20 if chip.health == 'hot' else 0x4 if chip.processes else 0x1:016X}"
    readings = {
        "memory.used": chip.used,
        "memory.total": chip.total,
        "utilization.gpu": chip.util,
        "temperature.gpu": chip.temp,
        "power.draw": f"{chip.power:.2f}",
        "clocks.current.sm": 840 if chip.health == "hot" else 1980,
        _THROTTLE: clocks,
        _EVENT: clocks,
        "ecc.errors.uncorrected.volatile.total": 3 if chip.health == "ecc" else 0,
        "gpu_recovery_action": "None",
        "remapped_rows.pending": "No",
        "remapped_rows.failure": "No",
    }
    if cell := {"reset": "[GPU requires reset]", "UNKNOWN": "[Unknown Error]"}.get(chip.health):
        readings = dict.fromkeys(readings, cell)
    return {
        "index": index,
        "uuid": f"GPU-5a7e{index:04x}-11d2-4c3b-9e01-7f30c2a4b6d8",
        "name": "NVIDIA H100 80GB HBM3",
        "driver_version": "550.54.15",
        "pci.bus_id": f"00000000:{0x21 + index:02X}:00.0",
        **readings,
    }


def _csv(fields, records, options, old_driver):
    def title(name):
        name = _EVENT if name == _THROTTLE and not old_driver else name
        return f"{name} [{_UNITS[name]}]" if name in _UNITS else name

    def cell(name, value):
        has_unit = name in _UNITS and "nounits" not in options and "[" not in str(value)
        return f"{value} {_UNITS[name]}" if has_unit else str(value)

    rows = [[cell(name, record[name]) for name in fields] for record in records]
    header = [] if "noheader" in options else [map(title, fields)]
    return "\n".join(", ".join(row) for row in header + rows)


def nvidia_smi(arguments, chips, settings):
    asked = {name: value.split(",") for name, _, value in (a.partition("=") for a in arguments)}
    options = asked.pop("--format", [])
    records = [_gpu_record(index, chip) for index, chip in enumerate(chips)]
    known = set(_gpu_record(0, Chip(0, 0))) - (_RECENT if settings.old_driver else set())
    if list(asked) == ["--query-compute-apps"]:
        known = {"gpu_uuid", "pid", "used_gpu_memory"}
        records = [
            {"gpu_uuid": record["uuid"], "pid": pid, "used_gpu_memory": mib}
            for record, chip in zip(records, chips, strict=True)
            for pid, mib in chip.processes
        ]
    elif list(asked) != ["--query-gpu"]:
        options = []
    if set(options) - {"nounits", "noheader"} != {"csv"}:
        return 2, "Invalid combination of input arguments. Please run 'nvidia-smi -h' for help."
    (fields,) = asked.values()
    for name in fields:
        if name not in known or name in settings.unknown_fields:
            return 2, f'Field "{name}" is not a valid field to query.\n'
    return 0, _csv(fields, records, options, settings.old_driver)


# amd-smi and rocm-smi

AMD_NAME = "AMD Instinct MI300X"


def _amd_quantity(value, unit, rocm):
    return {"value": value, "unit": unit} if rocm >= 6.1 else value


def _amd_groups(index, chip, rocm):
    """Each group of `metric` and `static`, under its option's name."""
    use, power = ("gfx_activity", "socket_power") if rocm >= 6.1 else ("gfx_usage", "current_power")
    readings = {
        "usage": {use: _amd_quantity(chip.util, "%", rocm)},
        "power": {power: _amd_quantity(chip.power, "W", rocm)},
        "temperature": {"edge": "N/A", "hotspot": _amd_quantity(chip.temp, "C", rocm)},
        "mem_usage": {
            "total_vram": _amd_quantity(chip.total, "MB", rocm),
            "used_vram": _amd_quantity(chip.used, "MB", rocm),
        },
    }
    return {
        "metric": readings if chip.total else dict.fromkeys(readings, "N/A"),
        "static": {"asic": {"market_name": AMD_NAME}, "bus": {"bdf": f"0000:{index + 5:02x}:00.0"}},
    }


def _amd_processes(index, chip, rocm):
    def held(mib):
        return f"{mib}.0 MB" if rocm < 6.1 else _amd_quantity(mib << 20, "B", rocm)

    processes = [
        {"pid": pid, "memory_usage": {"vram_mem": held(mib)}} for pid, mib in chip.processes
    ]
    entries = [{"process_info": each} for each in processes or ["No running processes detected"]]
    if rocm >= 6.2:
        return [{"gpu": index, "process_list": entries}]
    return [{"gpu": index, **each} for each in processes or entries]


def amd_smi(arguments, chips, settings):
    command, *options = arguments or [""]
    asked = [option[2:].replace("-", "_") for option in options if option != "--json"]
    known = {"process": {}, **_amd_groups(0, Chip(0, 0), settings.rocm)}
    if command not in known or "--json" not in options or set(asked) - set(known[command]):
        return 2, json.dumps({"error": f"Parameter '{arguments}' is invalid.", "code": -2})
    records = []
    for index, chip in enumerate(chips):
        if command == "process":
            records += _amd_processes(index, chip, settings.rocm)
        else:
            groups = _amd_groups(index, chip, settings.rocm)[command]
            records.append({"gpu": index, **{name: groups[name] for name in asked}})
    wrapped = settings.rocm >= 7 and command != "process"
    return 0, json.dumps({"gpu_data": records} if wrapped else records, indent=4)


def _rocm_fields(index, chip, rocm):
    power, series = ("Current Socket", "Series") if rocm >= 6.1 else ("Average", "series")
    memory = {
        "VRAM Total Memory (B)": chip.total << 20,
        "VRAM Total Used Memory (B)": chip.used << 20,
    }
    return {
        "--showuse": {"GPU use (%)": chip.util},
        "--showpower": {f"{power} Graphics Package Power (W)": chip.power},
        "--showtemp": {"Temperature (Sensor junction) (C)": float(chip.temp)},
        "--showmeminfo": memory,
        "--showproductname": {f"Card {series}": AMD_NAME},
        "--showbus": {"PCI Bus": f"0000:{index + 5:02X}:00.0"},
    }


def rocm_smi(arguments, chips, settings):
    asked = [word for word in arguments if word not in ("vram", "--json")]
    if "--json" not in arguments or set(asked) - set(_rocm_fields(0, Chip(0, 0), settings.rocm)):
        return 2, f"rocm-smi: error: unrecognized arguments: {' '.join(arguments)}"
    cards = {}
    for index, chip in enumerate(chips):
        fields = _rocm_fields(index, chip, settings.rocm)
        pairs = (pair for option in asked for pair in fields[option].items())
        cards[f"card{index}"] = {key: str(value) if chip.total else "N/A" for key, value in pairs}
    return 0, json.dumps(cards)


# One call

_TOOLS = {"npu-smi": npu_smi, "nvidia-smi": nvidia_smi, "amd-smi": amd_smi, "rocm-smi": rocm_smi}


def _settings(program):
    return Settings(**json.loads(Path(f"{program}.json").read_text()))


def _hang(program):
    """Ends with the test's folder or in time, so that a failed test leaves nothing behind."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    deadline = time.monotonic() + LONGEST_HANG_S
    while _settings(program).hang and time.monotonic() < deadline:
        time.sleep(0.05)


def main(program, arguments):
    settings = _settings(program)
    with open(f"{program}.calls", "a") as calls:
        # The lock lasts as long as this call, however it ends.
        try:
            fcntl.flock(calls, fcntl.LOCK_EX | fcntl.LOCK_NB)
            overlapped = False
        except BlockingIOError:
            overlapped = True
        call = {"arguments": arguments, "at": time.time(), "overlapped": overlapped}
        print(json.dumps(call), file=calls, flush=True)
        if settings.hang:
            _hang(program)
        time.sleep(settings.delay_s)
        tool = _TOOLS[program.name]
        chips = list(_chips(program.name, settings))
        status, text = settings.fail or tool(arguments, chips, settings)
        # Only the loader's complaints go to stderr.
        print(text, file=sys.stderr if status == 127 else sys.stdout, flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[0]).absolute(), sys.argv[1:]))

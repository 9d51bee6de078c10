"""Ascend NPUs, through `npu-smi`."""

from collections.abc import Generator
from dataclasses import dataclass, replace

from runwatch.collectors.vendors.cells import error_message, no_output_message
from runwatch.collectors.vendors.npu_fault_codes import recovery_for
from runwatch.collectors.vendors.npu_table import Address, Chip, NpuTableReader
from runwatch.collectors.vendors.tool import Conversation, Output, Report, VendorSpec
from runwatch.model.devices import Device, Recovery
from runwatch.model.text import sanitize

_LIBRARIES = "/usr/local/Ascend/driver/lib64"
_TABLE = ("|", "+")
_NOISE = ("DrvMngGetConsoleLogLevel", "[WARNING]The driver package")
_SICK_CHIP_ERROR = "Failed to query card"
_ALARM_REFRESH_READINGS = 30  # a graver code can come under the same word
_REMEDIES = {
    "-8005": "usually no driver or no access to it: check this user's rights to /dev/davinci*",
    "-8020": "usually another container holds the device: run npu-smi in that container",
    _SICK_CHIP_ERROR: "usually one sick chip hides the whole table: check the kernel log",
    "loading shared libraries": "add the driver's lib64 folders to LD_LIBRARY_PATH",
}
_MEANINGS = {
    "warning": "minor alarm",
    "alarm": "major alarm",
    "critical": "critical alarm",
    "unknown": "the chip is absent, has not started or does not answer",
}


@dataclass(slots=True)
class _Alarm:
    reason: str
    recovery: Recovery | None = None
    readings: int = 0  # since it was asked for

    @property
    def is_due(self) -> bool:
        return self.recovery is not None and self.readings >= _ALARM_REFRESH_READINGS


class NpuSmi:
    program = "npu-smi"

    def __init__(self) -> None:
        self._table = NpuTableReader()
        self._alarms: dict[tuple[Address, str], _Alarm] = {}

    def read(self) -> Conversation:
        output = yield ("info",)
        chips = self._table.chips(output.stdout)
        if not chips:
            error = _complaint(output, _TABLE) or no_output_message(output.status)
            return Report(error=error, suspects_device=_SICK_CHIP_ERROR in error)
        yield from self._ask_for_alarms(chips)
        return Report(tuple(map(self._with_alarm, chips)), _complaint(output, _TABLE + _NOISE))

    def _with_alarm(self, chip: Chip) -> Device:
        if alarm := self._alarms.get((chip.address, chip.health_word)):
            return replace(chip.device, health_reason=alarm.reason, recovery=alarm.recovery)
        return chip.device

    def _ask_for_alarms(self, chips: list[Chip]) -> Generator[tuple[str, ...], Output, None]:
        """Each call costs about a second on a sick chip, so ask seldom unless the word changes."""
        sick = [(c.address, c.health_word) for c in chips if c.device.health not in ("ok", None)]
        self._alarms = {key: self._alarms[key] for key in sick if key in self._alarms}
        for address, word in sick:
            known = self._alarms.get((address, word))
            if known and not known.is_due:
                known.readings += 1
                continue
            # Set first: a query that never answers must not be asked again.
            self._alarms[address, word] = _Alarm(f"{word}: {_MEANINGS[word.lower()]}")
            if alarm := _parse_alarm(word, (yield _health_query(address))):
                self._alarms[address, word] = alarm


def _complaint(output: Output, ignored: tuple[str, ...]) -> str | None:
    lines = [line.strip() for line in f"{output.stdout}\n{output.stderr}".splitlines()]
    said = [line for line in lines if line and not line.startswith(ignored)]
    # Noise is quoted only when there is nothing else to go on.
    return error_message([line for line in said if not line.startswith(_NOISE)] or said, _REMEDIES)


def _health_query(address: Address) -> tuple[str, ...]:
    chip = () if address.chip is None else ("-c", str(address.chip))
    return ("info", "-t", "health", "-i", str(address.npu), *chip)


def _parse_alarm(word: str, output: Output) -> _Alarm | None:
    """What `-t health` adds to the table's word. It drops an alarm that has no code."""
    fields = _fields(output.stdout)
    text = "; ".join(each.rstrip(".") for each in fields.get("Error Information", ()))
    codes = " ".join(fields.get("Error Code", ())).split()
    if not codes:
        return _Alarm(f"{word}: {text}") if text else None
    listed = f"error code{'s' if len(codes) > 1 else ''} {' '.join(codes)}"
    reason = f"{word}: {text} ({listed})" if text else f"{word}: {listed}"
    return _Alarm(reason, recovery_for(codes))


def _fields(text: str) -> dict[str, list[str]]:
    """The values of `key : value` lines. A line with no key continues the one before."""
    fields: dict[str, list[str]] = {}
    key = ""
    for line in text.splitlines():
        name, _, value = (part.strip() for part in sanitize(line).partition(":"))
        key = name or key
        if value not in ("", "NA"):
            fields.setdefault(key, []).append(value)
    return fields


ASCEND = VendorSpec(
    "ascend",
    NpuSmi,
    visibility_variables=(("ASCEND_RT_VISIBLE_DEVICES",), ("FLAGS_selected_npus",)),
    device_files=("/dev/davinci[0-9]*",),
    library_folders=(_LIBRARIES, f"{_LIBRARIES}/common", f"{_LIBRARIES}/driver"),
    endless_modes=(("npu-smi", "watch"),),
)

"""What Huawei prescribes for npu-smi's error codes."""

import sys
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

from runwatch.model.devices import RECOVERIES, Recovery, strongest_recovery

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


def recovery_for(codes: Sequence[str]) -> Recovery | None:
    """The strongest that any code calls for. Beside an unknown code, a mild one is not trusted."""
    graded = [_recovery_by_code().get(code.upper().removeprefix("0X")) for code in codes]
    strongest = strongest_recovery(graded)
    return None if None in graded and strongest not in ("reset", "isolate") else strongest


@cache
def _recovery_by_code() -> dict[str, Recovery]:
    table = tomllib.loads((files(__package__) / "npu_fault_codes.toml").read_text("utf-8"))
    by_code = {}
    for recovery in RECOVERIES:  # a code that is listed twice keeps the stronger
        for span in table.get(recovery, "").split():
            first, _, last = span.partition("-")
            for code in range(int(first, 16), int(last or first, 16) + 1):
                by_code[f"{code:08X}"] = recovery
    return by_code

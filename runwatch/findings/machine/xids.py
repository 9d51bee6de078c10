"""What NVIDIA's Xids mean, and the first action that its catalogue prescribes for each."""

from typing import NamedTuple

from runwatch.model.devices import Recovery
from runwatch.model.findings import Severity
from runwatch.runs.device_issues import Xid


class XidMeaning(NamedTuple):
    severity: Severity
    what: str
    recovery: Recovery | None = None


_TABLE = {
    (13, 31, 43): XidMeaning("info", "stopped a faulty kernel"),
    (46,): XidMeaning("critical", "stopped processing", "reset"),
    (48, 64, 95, 140): XidMeaning("critical", "had an uncorrectable memory error", "reset"),
    (94,): XidMeaning("critical", "had an uncorrectable memory error", "restart_job"),
    (62, 109, 119, 120, 158): XidMeaning("critical", "had a firmware halt or timeout", "reset"),
    (74, *range(144, 151)): XidMeaning("critical", "had an NVLink error"),
    (136, 155): XidMeaning("critical", "had an NVLink error", "reset"),
    (79,): XidMeaning("critical", "fell off the bus", "reboot"),
    (110,): XidMeaning("critical", "had a security fault", "reset"),
    (143,): XidMeaning("critical", "failed to initialise", "reset"),
    (156,): XidMeaning("critical", "retired a faulty part of itself", "reset"),
}
_BY_CODE = {code: meaning for codes, meaning in _TABLE.items() for code in codes}
_ACTION_XID = 154  # its text ends with the action that the driver now asks for
_ACTIONS = {
    "(GPU Reset Required)": XidMeaning("critical", "needs a reset", "reset"),
    "(Node Reboot Required)": XidMeaning("critical", "needs its host rebooted", "reboot"),
    "(Drain and Reset)": XidMeaning("warning", "needs a reset once its work has ended", "reset"),
    "(Drain P2P)": XidMeaning("warning", "needs its peer-to-peer traffic stopped", "restart_job"),
}


def xid_meaning(xid: Xid) -> XidMeaning | None:
    """None for one that is no cause, or only follows another."""
    if xid.kind == "switch":
        return XidMeaning("critical", f"had a fatal error (SXid {xid.code})")
    meaning = _BY_CODE.get(xid.code)
    if xid.code == _ACTION_XID:
        asked = xid.line.text.rpartition(" to 0x")[2]
        meaning = next((each for action, each in _ACTIONS.items() if action in asked), None)
    if meaning is None or xid.kind == "off_bus":
        return meaning
    return meaning._replace(what=f"{meaning.what} (Xid {xid.code})")

"""Who wrote a plog, from its path and from what HCCL says as it joins each communicator."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from runwatch.evidence.cann.lines import PlogLine
from runwatch.evidence.cann.waits import LINK_ROW, MAX_GROUP_SIZE
from runwatch.evidence.report import Identity, Membership

_WORLD = "hccl_world_group"
_WORLD_GROUPS = (_WORLD, "group_name_0")  # the second is torch_npu's default group
_PID = re.compile(r"(?:plog|device)-([0-9]{1,10})_[^/]*$")
_RANK_FOLDER = re.compile(r"(?:^|/)rank_?([0-9]{1,7})/(?:(?:debug|run|plog|device-\d+)/)*[^/]+$")
_DEVICE_FOLDER = re.compile(r"(?:^|/)device-([0-9]{1,3})/[^/]+$")
_FROM_RANK_TABLE = re.compile(r"hcom init by|rankTablePath|CommInitClusterInfo")
_NO_ADDRESS = "0.0.0.0"


def read_memberships(lines: Iterable[PlogLine]) -> dict[str, Membership]:
    memberships = {}
    for line in lines:
        if membership := _membership(line):
            memberships[membership.group] = membership
    return memberships


def read_identity(
    path: str,
    lines: Sequence[PlogLine],
    memberships: Iterable[Membership],
    span: tuple[float, float] | None,
) -> Identity:
    """Any other communicator than the world numbers its members afresh, so gives no rank."""
    in_world = (each.rank_in_group for each in memberships if each.group in _WORLD_GROUPS)
    joins = [line for line in lines if _membership(line) or "Listen on ip[" in line.text]
    device = _first(
        *(line.number("phydevId", "devPhyId") for line in joins),
        _in_path(_DEVICE_FOLDER, path),
        *(line.number("logicDevId", "deviceLogicId", "device") for line in joins),
    )
    return Identity(
        rank=_first(*in_world, _in_path(_RANK_FOLDER, path)),
        pid=_in_path(_PID, path),
        device=device,
        addresses=_addresses(lines, joins, device),
        span=span,
    )


def _membership(line: PlogLine) -> Membership | None:
    size = line.number("rankNum", "totalRanks", "nRanks", "ranks")
    rank = line.number("rank")
    if size is None or rank is None or not rank < size <= MAX_GROUP_SIZE:
        return None
    group = line.value("identifier") or (_WORLD if _FROM_RANK_TABLE.search(line.text) else None)
    members = _all_ranks(size) if group in _WORLD_GROUPS else ()
    return Membership(group, rank, size, members, evidence=line.evidence) if group else None


@lru_cache(4)
def _all_ranks(size: int) -> tuple[int, ...]:
    """One tuple for all the ranks' reports."""
    return tuple(range(size))


def _addresses(
    lines: Iterable[PlogLine], joins: Iterable[PlogLine], device: int | None
) -> frozenset[str]:
    """Peers name it by its port, or in heartbeats as SERVER/DEVICE."""
    addresses = {row["own"] for line in lines if (row := LINK_ROW.search(line.text))}
    for line in joins:
        addresses.add(line.value("deviceIp", "Listen on ip"))
        server = (line.value("server", "serverId") or "").partition("%")[0]
        if server and device is not None:
            addresses.add(f"{server}/{device}")
    return frozenset(addresses - {None, _NO_ADDRESS})


def _in_path(pattern: re.Pattern[str], path: str) -> int | None:
    found = pattern.search(path)
    return int(found[1]) if found else None


def _first(*numbers: int | None) -> int | None:
    return next((number for number in numbers if number is not None), None)

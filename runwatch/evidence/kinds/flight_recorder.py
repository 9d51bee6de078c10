"""PyTorch's flight recorder: each rank's recent operations, for NCCL, HCCL and gloo."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from runwatch.evidence.flight_dump import Dump, Entry, load_dump
from runwatch.evidence.kind import EvidenceKind, Files
from runwatch.evidence.operations import operation_name
from runwatch.evidence.report import Identity, Membership, Operation, Pace, Peer, RankReport, Wait
from runwatch.model.findings import Evidence
from runwatch.model.problem import Problem
from runwatch.model.readings import EvidenceReading, LogId

_RANK = re.compile(r"(?<!\d)(\d{1,6})(?:\.json|\.pkl)?$")
_P2P = re.compile(r"(send|recv)\b(?: \d+(?:->|<-)(\d{1,7}))?")
# Every member gives these the same number of values. Lists of tensors may be uneven.
_EVEN = re.compile(r"all_?reduce$|broadcast$|reduce$|_base$|_tensor$")
_TEMP_DUMPS = ("/tmp/nccl_trace_rank_{rank}", "/tmp/hccl_trace_rank_{rank}")
_MAX_OPERATIONS = 64


class FlightRecorder(EvidenceKind):
    name = "flight_recorder"
    place = Files(
        (
            ("{TORCH_HCCL_DEBUG_INFO_TEMP_FILE}{rank}",),
            ("{TORCH_FR_DUMP_TEMP_FILE}{rank}",),
            ("{TORCH_NCCL_DEBUG_INFO_TEMP_FILE}{rank}",),
            ("{XDG_CACHE_HOME}/torch/comm_lib_trace_rank_{rank}", *_TEMP_DUMPS),
            ("{home}/.cache/torch/comm_lib_trace_rank_{rank}", *_TEMP_DUMPS),
        )
    )
    gathered_path = re.compile(
        r"(?:trace_rank|(?:^|/)_dump|(?:[nh]ccl|fr)_(?:trace|dump))_\d+(?:\.json|\.pkl)?$"
    )
    max_bytes = 8 << 20

    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        if not (named := _RANK.search(reading.path)):
            raise Problem("its name does not end in a rank")
        dump, source = load_dump(reading.data), LogId(reading.host, reading.path)
        by_group: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in dump.entries:
            by_group[entry.group].append(entry)
        memberships = [_membership(entries, dump, source) for entries in by_group.values()]
        waits = [wait for entries in by_group.values() for wait in _p2p_waits(entries, source)]
        waits += _gloo_subgroup_waits(dump, source)
        memberships += _idle_memberships(dump)
        identity = Identity(rank=int(named[1]))
        return [RankReport(identity, tuple(memberships), tuple(waits), pace=_pace(dump))]


def _pace(dump: Dump) -> Pace | None:
    times = sorted(each.created_at for each in dump.entries if each.created_at)
    gaps = [later - earlier for earlier, later in pairwise(times)]
    return Pace(times[-1], median(gaps or [0.0])) if times else None


def _label(group: str) -> str:
    return f"group {group}"


def _membership(entries: Sequence[Entry], dump: Dump, source: LogId) -> Membership:
    last = entries[-1]
    collectives = _collectives(entries)
    begun = max(each.collective for each in entries)
    members = dump.members.get(last.group, ())
    passed = None
    if last.backend == "gloo":
        ended = (each.collective for each in entries if each.is_done and each.collective < begun)
        passed = max(ended, default=None)
        # It marks an operation that timed out as done, and keeps one nameless list of members.
        completed, told = None, begun
        if last.is_default_group:
            members = members or tuple(range(max(dump.members.get("", ()), default=-1) + 1))
    else:
        completed = _completed(entries, collectives, begun, dump)
        told = min(completed + 1, begun)
    near = sorted(collectives, key=lambda number: abs(number - told))[:_MAX_OPERATIONS]
    operations = {number: _operation(collectives[number]) for number in near}
    name = operations[told].name if told in operations else "collective"
    state = "began" if completed is None else "finished" if completed == begun else "is in"
    text = f"{state} {name} {told:,} of {_label(last.group)}"
    return Membership(
        _label(last.group),
        members=members,
        begun=begun,
        completed=completed,
        operations=operations,
        evidence=Evidence(text, source),
        spans_job=last.is_default_group,
        passed=passed,
    )


def _collectives(entries: Sequence[Entry]) -> dict[int, list[Entry]]:
    """By number. The parts of a coalesced one share it, and an entry `coalesced` closes them."""
    by_number: dict[int, list[Entry]] = {}
    for entry, is_p2p in zip(entries, _are_p2p(entries), strict=True):
        if not is_p2p:
            by_number.setdefault(entry.collective, []).append(entry)
    return by_number


def _are_p2p(entries: Sequence[Entry]) -> Iterator[bool]:
    is_p2p = False
    for index, entry in enumerate(entries):
        # What the buffer's first entry closes has been overwritten.
        closes_p2p = entry.title == "coalesced" and (is_p2p or (index == 0 and entry.p2p > 0))
        is_p2p = closes_p2p or bool(_P2P.match(entry.title))
        yield is_p2p


def _completed(
    entries: Sequence[Entry], collectives: dict[int, list[Entry]], begun: int, dump: Dump
) -> int:
    """A group's collectives end in order, so one that is done vouches for those before it."""
    done = [number for number, parts in collectives.items() if any(p.is_done for p in parts)]
    last_done = max(done, default=0)
    unfinished = [number for number in collectives if number > last_done]
    if not unfinished:
        return begun
    # The buffer may have wrapped past the first unfinished one. The group's own count knows
    # better, unless sends and receives have gone into it.
    id = entries[-1].group_id
    if not done and not entries[-1].p2p and id is not None and id in dump.counts:
        return min(min(unfinished) - 1, dump.counts[id][1])
    return min(unfinished) - 1


def _operation(parts: Sequence[Entry]) -> Operation:
    first = parts[0]
    title = "barrier" if "barrier" in first.title else first.title
    name = operation_name(title) or title or "collective"
    is_even = len(parts) == 1 and _EVEN.search(title) and name != "all_to_all"
    return Operation(name, first.collective, first.inputs if is_even else None)


def _p2p_waits(entries: Sequence[Entry], source: LogId) -> Iterator[Wait]:
    """The oldest unfinished one for each peer. Of a batch, only the closing entry gets done."""
    unfinished: list[Entry] = []
    for entry, is_p2p in zip(entries, _are_p2p(entries), strict=True):
        if is_p2p and not entry.is_done:
            unfinished.append(entry)
        elif is_p2p and entry.title == "coalesced":
            unfinished.clear()
    peers = set()
    for entry in unfinished:
        if (found := _P2P.match(entry.title)) and found[2] and found[2] not in peers:
            peers.add(found[2])
            group = _label(entry.group)
            evidence = Evidence(f"is in {entry.title} of {group}", source)
            yield Wait(group, (Peer(int(found[2])),), evidence, Operation(found[1]))


def _gloo_subgroup_waits(dump: Dump, source: LogId) -> Iterator[Wait]:
    """gloo lists no members of a subgroup, so only the entry shows that the rank waits there."""
    for last in dump.entries[-1:]:
        if last.backend == "gloo" and not last.is_default_group and not last.is_done:
            group, operation = _label(last.group), _operation([last])
            text = f"is in {operation.name} {last.collective:,} of {group}"
            yield Wait(group, (), Evidence(text, source), operation)


def _idle_memberships(dump: Dump) -> Iterator[Membership]:
    """Groups with no entry left. Their counts go by ids, which rise as their names do."""
    names = [name for name in dump.members if name.isascii() and name.isdigit()]
    if not len(names) == len(dump.members) == len(dump.counts):
        return
    ids = dict(zip(sorted(names, key=int), sorted(dump.counts), strict=True))
    if any(ids.get(each.group) != each.group_id for each in dump.entries):
        return
    recorded = {each.group for each in dump.entries}
    for name, id in ids.items():
        enqueued, completed = dump.counts[id]
        if name not in recorded:
            membership = Membership(_label(name), members=dump.members[name])
            # An unfinished one may be a send or a receive, whose number says nothing to peers.
            is_idle = enqueued == completed
            yield replace(membership, begun=enqueued, completed=enqueued) if is_idle else membership

"""Build the graph of waits, from what processes say and from how far each came in each group."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from runwatch.evidence.report import Membership, Operation, Wait
from runwatch.findings.majority import odd_ones
from runwatch.findings.waits.processes import Process, Processes
from runwatch.model.findings import Evidence

# One member can finish these while another has not begun them.
ONE_WAY = ("broadcast", "reduce", "gather", "scatter")


class Reason(Enum):
    """Why the waits end where they do."""

    FAULT = auto()
    OTHER_OPERATION = auto()
    OTHER_SIZES = auto()
    NEVER_FINISHED = auto()  # what its peers finished, so it is not they who hold it up
    NEVER_ARRIVED = auto()
    NO_REPORT = auto()
    CYCLE = auto()


@dataclass(slots=True, eq=False)
class Blockage:
    """Processes that wait in one place. Edges pass through it, so their number stays linear."""

    group: str | None
    operation: Operation | None
    waiting: list[Process]
    awaited: list[Process]
    evidence: Evidence | None = None
    is_sure: bool = True  # else no member is seen to be behind, and any may hold it up


@dataclass(frozen=True, slots=True)
class Oddity:
    """What shows that a process is at fault, whatever it says that it waits for."""

    reason: Reason
    operation: Operation | None = None  # its own
    evidence: Evidence | None = None


@dataclass(slots=True)
class WaitGraph:
    blockages: list[Blockage] = field(default_factory=list)
    oddities: dict[Process, Oddity] = field(default_factory=dict)


def build_graph(processes: Processes) -> WaitGraph:
    graph = WaitGraph()
    _add_stated_waits(graph, processes)
    for group, members in processes.groups.items():
        places = {each: each.memberships[group] for each in members}
        places = {each: place for each, place in places.items() if place.begun is not None}
        if places:
            _add_group(graph, group, places, processes.absent_from(group))
    for process in processes.reporting:
        if any(not fault.survivable for fault in process.faults):
            graph.oddities[process] = Oddity(Reason.FAULT)
    _drop_needless_waits(graph)
    return graph


def _add_stated_waits(graph: WaitGraph, processes: Processes) -> None:
    waiting_in: defaultdict[str | None, set[Process]] = defaultdict(set)
    for_anyone: dict[str | None, Blockage] = {}
    for process in processes.reporting:
        for wait in process.waits:
            group = wait.group or _only_group(process, wait)
            waiting_in[group].add(process)
            peers = [processes.of_peer(group, peer, process.host) for peer in wait.peers]
            blockage = Blockage(group, wait.operation, [], [], wait.evidence)
            if peers := [peer for peer in peers if peer is not process]:
                graph.blockages.append(replace(blockage, waiting=[process], awaited=peers))
            else:
                for_anyone.setdefault(group, blockage).waiting.append(process)
    for group, blockage in for_anyone.items():
        members = processes.groups.get(group or "", [])
        name = blockage.operation.name if blockage.operation else ""
        # A collective that names no peer waits for the members that are not in it.
        if len(members) == 2 or not ("send" in name or "recv" in name):
            blockage.awaited = [each for each in members if each not in waiting_in[group]]
        if not blockage.awaited:
            unknown = [Process(has_report=False, alias="the peers awaited")]
            absent = processes.absent_from(group) if group and members else []
            blockage.awaited = absent if absent or len(members) > 1 else unknown
            blockage.is_sure = False
        graph.blockages.append(blockage)


def _only_group(process: Process, wait: Wait) -> str | None:
    """The group of a wait that names none, if only one of the process's fits."""
    places = process.memberships.values()
    fitting = [each.group for each in places if wait.rank_in_group in (None, each.rank_in_group)]
    return fitting[0] if len(fitting) == 1 else None


def _add_group(
    graph: WaitGraph, group: str, places: Mapping[Process, Membership], absent: list[Process]
) -> None:
    least_begun = min(place.begun or 0 for place in places.values())
    # A bare count may be one of sends and receives, so only listed operations prove an end.
    finished = max((each.completed or 0 for each in places.values() if each.operations), default=0)
    waiting_in: defaultdict[int, list[Process]] = defaultdict(list)
    has_mismatch = _mark_mismatch(graph, places, least_begun)
    for process, place in places.items():
        number = _unfinished(place, least_begun, has_mismatch or bool(absent))
        if number is None:
            continue
        operation = place.operations.get(number)
        is_mutual = operation is not None and operation.name not in ONE_WAY
        if place.completed is not None and number <= finished and is_mutual:
            oddity = Oddity(Reason.NEVER_FINISHED, operation, place.evidence)
            graph.oddities.setdefault(process, oddity)
        waiting_in[number].append(process)
    for number, waiting in waiting_in.items():
        behind = [each for each, place in places.items() if _is_behind(place, number)]
        if has_mismatch:
            behind += [each for each in places if each in graph.oddities]
        place = places[next((each for each in waiting if each not in graph.oddities), waiting[0])]
        operation = place.operations.get(number, Operation("collective", number))
        awaited = behind or [*waiting, *absent]
        blockage = Blockage(group, operation, waiting, awaited, place.evidence, bool(behind))
        graph.blockages.append(blockage)


def _unfinished(place: Membership, least_begun: int, may_be_held: bool) -> int | None:
    """The collective that it waits in. Where ends are not recorded, its peers' places tell."""
    begun = place.begun or 0
    if place.completed is not None:
        return place.completed + 1 if place.completed < begun else None
    if begun > least_begun:
        return least_begun + 1
    return begun if may_be_held else None


def _is_behind(place: Membership, number: int) -> bool:
    is_in_earlier = place.completed is not None and place.completed < number - 1
    return (place.begun or 0) < number or is_in_earlier


def _mark_mismatch(graph: WaitGraph, places: Mapping[Process, Membership], begun: int) -> bool:
    """Compare the first collective that some member has not finished, or the last of them all."""
    ends = [place.completed for place in places.values() if place.completed is not None]
    number = min(ends) + 1 if ends else begun
    operations = {
        each: place.operations[number]
        for each, place in places.items()
        if number in place.operations
    }
    aspects: dict[Reason, Callable[[Operation], str | None]] = {
        Reason.OTHER_OPERATION: lambda operation: operation.name,
        Reason.OTHER_SIZES: lambda operation: operation.sizes,
    }
    for reason, aspect in aspects.items():
        values = {each: value for each in operations if (value := aspect(operations[each]))}
        if odd := odd_ones(values):
            for each in odd:
                graph.oddities[each] = Oddity(reason, operations[each], places[each].evidence)
            return True
    return False


def _drop_needless_waits(graph: WaitGraph) -> None:
    """One at fault waits for nobody, and a sure wait explains a process's unsure ones."""
    surely_waiting = {each for one in graph.blockages if one.is_sure for each in one.waiting}
    for blockage in graph.blockages:
        blockage.waiting = [
            each
            for each in blockage.waiting
            if each not in graph.oddities and (blockage.is_sure or each not in surely_waiting)
        ]
    graph.blockages = [each for each in graph.blockages if each.waiting]

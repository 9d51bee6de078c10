"""Follow the waits to those who wait for nobody, or to a cycle."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from runwatch.findings.majority import odd_ones
from runwatch.findings.waits.graph import Blockage, Oddity, Reason, build_graph
from runwatch.findings.waits.processes import Process, Processes


@dataclass(frozen=True, slots=True)
class Verdict:
    """Where the waits end."""

    culprits: Mapping[Process, Oddity]  # empty if all agree, or if the waits lead out of view
    chain: Sequence[Blockage]  # the waits for the culprits, nearest first; with none, all waits
    unseen: Sequence[Process]  # awaited, with no report, and not among the culprits
    process_count: int

    @property
    def blames(self) -> bool:
        """What most ranks do is the fault of none. A link or a deadlock has two ends, though."""
        reasons = {oddity.reason for oddity in self.culprits.values()}
        is_pair = len(self.culprits) == 2 and reasons != {Reason.NEVER_ARRIVED}
        return bool(reasons) and (is_pair or len(self.culprits) <= max(self.process_count / 2, 1))


def follow_waits(processes: Processes, was_looked_for: Callable[[int], bool]) -> Verdict | None:
    """None if nobody waits and nothing is amiss.

    `was_looked_for` says of a rank whether its report would be in view, had it left one.
    """
    graph = build_graph(processes)
    if not graph.blockages and not graph.oddities:
        return None
    waiting = {each for blockage in graph.blockages for each in blockage.waiting}
    awaited = dict.fromkeys(each for blockage in graph.blockages for each in blockage.awaited)
    ends = [each for each in awaited if each not in waiting]
    unseen = [each for each in ends if not each.has_report]
    culprits = {each: odd for each, odd in graph.oddities.items() if odd.reason is Reason.FAULT}
    if not culprits:
        # One that is not seen to be behind may just lack the kind of report that would show it.
        behind = {each for one in graph.blockages if one.is_sure for each in one.awaited}
        looked_for = {each for each in ends if each.rank is not None and was_looked_for(each.rank)}
        late = [each for each in ends if each.has_report and (each in behind or each in looked_for)]
        unseen = list(dict.fromkeys(ends).keys() - late)
        culprits = dict.fromkeys(late, Oddity(Reason.NEVER_ARRIVED))
        if len(unseen) < len(processes.reporting) or len(unseen) == 1:
            silent = [each for each in unseen if each in looked_for]
            culprits |= dict.fromkeys(silent, Oddity(Reason.NO_REPORT))
        culprits |= graph.oddities
    culprits = culprits or _deadlocked(graph.blockages, unseen)
    return Verdict(
        culprits,
        _waits_for(culprits, graph.blockages) if culprits else graph.blockages,
        [each for each in unseen if each not in culprits],
        len({*processes.reporting, *unseen}),
    )


def _waits_for(targets: Iterable[Process], blockages: Sequence[Blockage]) -> list[Blockage]:
    """All that lead to the targets, breadth first."""
    held_by: defaultdict[Process, list[Blockage]] = defaultdict(list)
    for blockage in sorted(blockages, key=lambda each: (not each.is_sure, -len(each.waiting))):
        for process in blockage.awaited:
            held_by[process].append(blockage)
    found: dict[Blockage, None] = {}
    queue = list(targets)
    for process in queue:
        for blockage in held_by.pop(process, ()):
            if blockage not in found:
                found[blockage] = None
                queue += blockage.waiting
    return list(found)


def _deadlocked(
    blockages: Sequence[Blockage], unseen: Collection[Process]
) -> dict[Process, Oddity]:
    """A cycle counts only if none of it also waits for a process out of view."""
    sure = [each for each in blockages if each.is_sure]
    excused = {each for blockage in _waits_for(unseen, sure) for each in blockage.waiting}
    edges: list[tuple[Process | Blockage, Process | Blockage]] = []
    for blockage in sure:
        edges += [(each, blockage) for each in blockage.waiting if each not in excused]
        edges += [(blockage, each) for each in blockage.awaited]
    downstream = _without_sources(edges)
    cycle = _without_sources([(end, start) for start, end in downstream])
    places = {
        process: blockage
        for blockage, process in cycle
        if isinstance(process, Process) and isinstance(blockage, Blockage)
    }
    # One that went to another group's collective than all the rest is to blame alone.
    if len(set(places.values())) == 2:
        odd = odd_ones({each: str(id(blockage)) for each, blockage in places.items()})
        if len(odd) == 1:
            place = places[odd[0]]
            return {odd[0]: Oddity(Reason.OTHER_OPERATION, place.operation, place.evidence)}
    return {each: Oddity(Reason.CYCLE, one.operation, one.evidence) for each, one in places.items()}


_Edges = list[tuple[Process | Blockage, Process | Blockage]]


def _without_sources(edges: _Edges) -> _Edges:
    """Take away each node that nothing leads to, until there is none."""
    incoming = Counter(end for _, end in edges)
    outgoing = defaultdict(list)
    for start, end in edges:
        outgoing[start].append(end)
    sources = [node for node in outgoing if not incoming[node]]
    for node in sources:
        for end in outgoing[node]:
            incoming[end] -= 1
            if not incoming[end]:
                sources.append(end)
    return [(start, end) for start, end in edges if incoming[start]]

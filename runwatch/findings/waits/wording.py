"""Word a verdict as a finding that shows the chain of waits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from runwatch.evidence.report import Fault, Operation
from runwatch.findings.causes.precedence import Basis, position
from runwatch.findings.waits.culprits import Verdict
from runwatch.findings.waits.graph import Blockage, Oddity, Reason
from runwatch.findings.waits.processes import Process
from runwatch.model.findings import Evidence, Finding
from runwatch.model.text import plural_title, sanitize
from runwatch.model.units import named_ranks

TIMEOUT = "collective_timeout"
_MOST_NAMED = 3
_MOST_LINKS = 4
_SAME_CALLS = "Every rank must make the same collective calls in the same order."
_ADVICE = {
    Reason.OTHER_OPERATION: f"{_SAME_CALLS} Look for a branch that only some ranks take.",
    Reason.OTHER_SIZES: "Look for a tensor whose shape or type depends on the rank's data.",
    Reason.NEVER_FINISHED: "Look at that device and its links, and at the node's kernel log.",
    Reason.NEVER_ARRIVED: "See what it did instead: its last lines, or --stacks while it hangs.",
    Reason.NO_REPORT: "It may have died first. Look at its output and its node's kernel log.",
    Reason.CYCLE: f"{_SAME_CALLS} Each send needs its receive.",
}
_UNSEEN_ADVICE = "Name the job's other hosts, or gather their files too."
_ALL_AGREE_ADVICE = "Look at the network between them."


def waits_finding(verdict: Verdict) -> Finding:
    """Of kind `collective_timeout`, unless a process had a fault of its own."""
    faults = (fault for each in verdict.culprits for fault in each.faults)
    is_cycle = _is_cycle(verdict)
    if any(not fault.survivable or (verdict.blames and not is_cycle) for fault in faults):
        return _fault_finding(verdict)
    if verdict.culprits:
        clauses = list(_culprit_clauses(verdict))
        advice = _ADVICE[next(iter(verdict.culprits.values())).reason]
    else:
        clauses = [_wait_clause(_alike(verdict.chain)[0])]
        advice = _UNSEEN_ADVICE if verdict.unseen else _ALL_AGREE_ADVICE
        if not verdict.unseen:
            clauses.append("no rank can be blamed, as none differs")
    quoted = [oddity.evidence for oddity in verdict.culprits.values()]
    return _finding(verdict, TIMEOUT, clauses, advice, quoted)


def _fault_finding(verdict: Verdict) -> Finding:
    """Of several kinds of fault, the likeliest cause is told."""
    faults = {each: min(each.faults, key=_likelihood) for each in verdict.culprits if each.faults}
    lead = min(faults.values(), key=_likelihood)
    alike = {each: verdict.culprits[each] for each in faults if faults[each].kind == lead.kind}
    title = lead.title
    if len(alike) > 1:
        title = plural_title(title)
    clauses = [f"{_names(alike, with_host=True)} {title}"]
    clauses += map(_wait_clause, _alike(verdict.chain)[:1])
    quoted = [faults[each].evidence for each in alike]
    return _finding(replace(verdict, culprits=alike), lead.kind, clauses, lead.advice, quoted)


def _likelihood(fault: Fault) -> tuple[bool, tuple[int, int]]:
    return fault.survivable, position(Basis.ERROR, fault.kind)


def _finding(
    verdict: Verdict, kind: str, clauses: list[str], advice: str, quoted: Sequence[Evidence | None]
) -> Finding:
    if verdict.unseen:
        clauses = [*clauses, f"nothing is in view of {_names(verdict.unseen)}"]
    summary = sanitize("; ".join(clauses))
    blamed = list(verdict.culprits) if verdict.blames else []
    hosts = {each.host for each in blamed}
    host = hosts.pop() if len(hosts) == 1 else None
    evidence = [*quoted[:_MOST_NAMED], *(each.evidence for each in verdict.chain[:1])]
    return Finding(
        kind=kind,
        severity="critical",
        summary=summary[0].upper() + summary[1:],
        advice=advice,
        evidence=tuple(dict.fromkeys((*filter(None, evidence), *_links(verdict.chain)))),
        ranks=tuple(sorted(each.rank for each in blamed if each.rank is not None)),
        host=host,
        device=blamed[0].device if len(blamed) == 1 else None,
    )


def _culprit_clauses(verdict: Verdict) -> Iterator[str]:
    nearest = _alike(verdict.chain)[:1]
    is_cycle = _is_cycle(verdict)
    if not is_cycle:
        yield from map(_wait_clause, nearest)
    by_deed: defaultdict[str, list[Process]] = defaultdict(list)
    for process, oddity in verdict.culprits.items():
        by_deed[_deed(process, oddity, nearest[0] if nearest else None)].append(process)
    for deed, processes in list(by_deed.items())[:_MOST_NAMED]:
        yield f"{_names(processes, with_host=True)} {deed}"
    told = {*verdict.culprits, *(nearest[0].waiting if nearest and not is_cycle else ())}
    if others := {each for blockage in verdict.chain for each in blockage.waiting} - told:
        yield f"{_names(others)} {_wait(others)} in turn"


def _is_cycle(verdict: Verdict) -> bool:
    return any(oddity.reason is Reason.CYCLE for oddity in verdict.culprits.values())


def _deed(process: Process, oddity: Oddity, nearest: Blockage | None) -> str:
    own = _operation(oddity.operation)
    if oddity.reason is Reason.OTHER_OPERATION:
        return f"began {own} instead" if nearest else f"began {own}"
    if oddity.reason is Reason.OTHER_SIZES and oddity.operation:
        usual = nearest.operation.sizes if nearest and nearest.operation else None
        return f"gave {oddity.operation.sizes} to {own}" + (f", not {usual}" if usual else "")
    if oddity.reason is Reason.NEVER_FINISHED:
        return f"never finished {own}, which others did"
    if oddity.reason is Reason.NO_REPORT:
        return "left no record, unlike the others"
    if oddity.reason is Reason.CYCLE:
        return "wait for each other"
    if nearest and nearest.operation and process in nearest.awaited:
        place = process.memberships.get(nearest.group or "")
        if place and place.begun is not None and place.begun < (nearest.operation.sequence or 0):
            return "never began it"
    return "never arrived"


def _links(chain: Sequence[Blockage]) -> Iterator[Evidence]:
    for blockage in _alike(chain)[:_MOST_LINKS]:
        whom = f" for {_names(blockage.awaited)}" if blockage.is_sure else ""
        yield Evidence(sanitize(_wait_clause(blockage) + whom))


def _alike(chain: Sequence[Blockage]) -> list[Blockage]:
    """Join the waits in one operation for the same processes, which each waiter told apart."""
    joined: dict[object, Blockage] = {}
    for each in chain:
        key = (each.group, each.operation, *each.awaited)
        joined.setdefault(key, replace(each, waiting=[])).waiting.extend(each.waiting)
    return list(joined.values())


def _wait_clause(blockage: Blockage) -> str:
    waiting = set(blockage.waiting)
    where = f" in {_operation(blockage.operation)}" if blockage.operation else ""
    return f"{_names(waiting)} {_wait(waiting)}{where}"


def _wait(processes: Collection[Process]) -> str:
    return "waits" if len(processes) == 1 else "wait"


def _operation(operation: Operation | None) -> str:
    if operation is None:
        return "another operation"
    number = "" if operation.sequence is None else f" {operation.sequence:,}"
    return operation.name + number


def _names(processes: Iterable[Process], with_host: bool = False) -> str:
    distinct = set(processes)
    ranks = [each.rank for each in distinct if each.rank is not None]
    hosts = {each.host for each in distinct}
    are_few_devices = len(distinct) <= _MOST_NAMED and all(e.device is not None for e in distinct)
    if len(ranks) == len(distinct):
        if with_host and are_few_devices and len(hosts) > 1 and None not in hosts:
            placed = (
                f"rank {each.rank} (device {each.device} on {each.host})" for each in distinct
            )
            return " and ".join(sorted(placed))
        host = hosts.pop() if with_host and len(hosts) == 1 else None
        return named_ranks(ranks) + (f" on {host}" if host else "")
    if numbered := _numbered_members(distinct):
        return numbered
    if len(distinct) > _MOST_NAMED or len(set(map(_name, distinct))) < len(distinct):
        return f"{len(distinct):,} processes"
    return " and ".join(sorted(set(map(_name, distinct))))


def _numbered_members(processes: Collection[Process]) -> str | None:
    """Several that are known only by their numbers in one group."""
    places = [each.named_as for each in processes if each.named_as]
    groups = {group for group, _ in places}
    if len(places) < max(len(processes), 2) or len(groups) > 1:
        return None
    numbers = named_ranks([number for _, number in places]).replace("ranks", "members")
    return f"{numbers} of {groups.pop()}"


def _name(process: Process) -> str:
    where = f" on {process.host}" if process.host else ""
    if process.rank is not None:
        return f"rank {process.rank}{where}"
    if process.device is not None:
        return f"device {process.device}{where}"
    return (process.alias if process.pid is None else f"process {process.pid}") + where

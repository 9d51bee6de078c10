"""NCCL's RAS: how many collectives each rank has launched, and who does not answer."""

import re
from collections.abc import Iterator, Mapping, Sequence

from runwatch.evidence.kind import EvidenceKind, Socket
from runwatch.evidence.ras_status import Level, Process, Status, parse_status
from runwatch.evidence.report import Fault, Identity, Membership, Operation, RankReport
from runwatch.model.findings import Evidence
from runwatch.model.readings import EvidenceReading

_MAX_UNNAMED = 1 << 14  # in one answer
_SILENT_ADVICE = "See whether the process is stopped or gone, and whether its node can be reached."


class NcclRas(EvidenceKind):
    """Counts differ for a moment in any healthy job, so only what two answers share is told."""

    name = "nccl_ras"
    place = Socket(
        # A release without JSON refuses the first line, and answers the second in text.
        requests=("set format json\nverbose status\n", "verbose status\n"),
        port=28028,
        variable="NCCL_RAS_ADDR",
    )
    occasions = ("stalled", "stacks")
    vendor = "nvidia"
    max_bytes = 2 << 20

    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        answers = reading.data.decode(errors="replace").split("\0")
        statuses = [parse_status(answer) for answer in answers[-2:]]
        if len(statuses) < 2:
            return []
        first, last = statuses
        reports = list(_unreachable(first, last))
        agreed = {
            key: levels
            for key, levels in last.mismatches.items()
            if len(levels) > 1 and first.mismatches.get(key) == levels
        }
        if _can_be_followed(list(agreed.values())):
            for (communicator, collective), levels in agreed.items():
                reports += _progress(communicator, collective, levels)
        return reports


def _identity(process: Process | None) -> Identity:
    return Identity(pid=process.pid, node_address=process.node) if process else Identity()


def _unreachable(first: Status, last: Status) -> Iterator[RankReport]:
    lost = (first.silent | first.dead) & (last.silent | last.dead)
    for process in sorted(lost):
        is_dead = process in last.dead
        title = "dropped out of NCCL's RAS" if is_dead else "did not answer NCCL's RAS"
        state = "DEAD" if is_dead else "INCOMPLETE"
        evidence = Evidence(f"NCCL RAS, {state}: process {process.pid} on node {process.node}")
        fault = Fault("hang", title, evidence, _SILENT_ADVICE)
        yield RankReport(_identity(process), faults=(fault,))
    if lost:  # They show that the lost are a minority.
        yield from (RankReport(_identity(each)) for each in sorted(last.answering - lost))


def _can_be_followed(mismatches: Sequence[Mapping[int, Level]]) -> bool:
    """A rank that lags in one communicator may wait, unnamed, in another."""
    unnamed = sum(level.size - len(level.members) for each in mismatches for level in each.values())
    if not unnamed:
        return True
    laggards = {
        frozenset(member.process for member in levels[min(levels)].members) for levels in mismatches
    }
    return len(laggards) == 1 and all(laggards) and unnamed <= _MAX_UNNAMED


def _progress(
    communicator: str, collective: str, levels: Mapping[int, Level]
) -> Iterator[RankReport]:
    """NCCL counts each collective apart, so each makes a group of its own."""
    group = f"NCCL's communicator {communicator} ({collective})"
    size, awaited = sum(level.size for level in levels.values()), min(levels) + 1
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", collective).lower()
    for count, level in levels.items():
        operations = {awaited: Operation(name, awaited)} if count >= awaited else {}
        who = "1 rank has" if level.size == 1 else f"{level.size:,} ranks have"
        evidence = Evidence(
            f"NCCL RAS, MISMATCH in {communicator}: {who} launched up to {collective} {count:,}"
        )
        places: list[tuple[int | None, Process | None]]
        places = [(member.rank, member.process) for member in level.members]
        places += [(number, None) for number in _unnamed_ranks(level, levels, size)]
        for number, process in places:
            membership = Membership(
                group, number, size, begun=count, operations=operations, evidence=evidence
            )
            yield RankReport(_identity(process), (membership,))


def _unnamed_ranks(level: Level, levels: Mapping[int, Level], size: int) -> Sequence[int | None]:
    """Their numbers are known if they are all that is left of the communicator."""
    count = level.size - len(level.members)
    if count <= 0:
        return []
    named = {member.rank for each in levels.values() for member in each.members}
    left = [number for number in range(size) if number not in named]
    return left if len(left) == count else [None] * count

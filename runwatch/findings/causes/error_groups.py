"""Group like errors, and rank the groups by how likely each is to be the cause."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from runwatch.findings.causes.caught_errors import find_caught
from runwatch.findings.causes.error_ranks import UNKNOWN_SIGNATURE, LocatedError
from runwatch.findings.causes.precedence import WAIT_KINDS, Basis, position
from runwatch.logs.timestamps import find_stamp
from runwatch.model.records import Signature
from runwatch.runs.error_history import without_numbers

_NEAR_LINES = 60


@dataclass(slots=True, eq=False)
class ErrorGroup:
    """The same error, on however many ranks."""

    kind: str
    basis: Basis
    errors: list[LocatedError] = field(default_factory=list)

    @property
    def signature(self) -> Signature:
        return self.errors[0].signature

    @property
    def ranks(self) -> list[int]:
        """In the order of their first errors."""
        return list(dict.fromkeys(f.rank for f in self.errors if f.rank is not None))


def group_errors(
    errors: Sequence[LocatedError], started: bool, stalled: bool | None = None
) -> list[ErrorGroup]:
    """The likeliest cause first. `stalled` is None where no times tell."""
    classifier = _Classifier(errors, started, stalled)
    tiers: defaultdict[tuple[int, int], list[tuple[LocatedError, str, Basis]]] = defaultdict(list)
    for located in errors:
        if (basis := classifier.classify(located)) is not None:
            kind = (started and located.signature.kind_after_start) or located.signature.kind
            tiers[position(basis, kind)].append((located, kind, basis))
    groups: dict[tuple[str, str, Basis], ErrorGroup] = {}
    for _, tier in sorted(tiers.items()):
        times = _times_by_one_clock([located for located, _, _ in tier])
        for located, kind, basis in sorted(tier, key=lambda each: times.get(each[0], 0)):
            is_unknown = located.signature is UNKNOWN_SIGNATURE
            title = without_numbers(located.error) if is_unknown else located.signature.title
            groups.setdefault((kind, title, basis), ErrorGroup(kind, basis)).errors.append(located)
    return list(groups.values())


def _times_by_one_clock(errors: Sequence[LocatedError]) -> dict[LocatedError, float]:
    """For errors in several files of one host: their stamps, else when they were seen to come."""
    logs = {located.log for located in errors}
    if len(logs) < 2 or len({located.host for located in errors} - {None}) > 1:
        return {}
    stamps = {located: stamp for located in errors if (stamp := find_stamp(located.line.raw))}
    if len(stamps) == len(errors) and len({stamp.dated for stamp in stamps.values()}) == 1:
        return {located: stamp.seconds for located, stamp in stamps.items()}
    if all(log.grew_at for log in logs) and all(located.logged.written_at for located in errors):
        return {located: located.logged.written_at for located in errors}
    return {}


class _Classifier:
    """Decides each error's `Basis`: how well it could be the cause, given the other errors."""

    def __init__(self, errors: Sequence[LocatedError], started: bool, stalled: bool | None) -> None:
        own = [located for located in errors if not located.signature.anonymous]
        self._reporting_ranks = {
            f.rank for f in own if f.signature.kind != "killed" and not f.error.caught
        }
        self._caught = find_caught(errors)
        own_ends = [f for f in own if f not in self._caught]
        self._victims = {f.rank for f in own_ends if not f.error.is_cause} - {None}
        self._dead_writers = {
            (f.log, f.line.writer) for f in own_ends if f.error.raised or f.signature.final
        }
        self._stopped = {(f.node, f.error.number("stopped")) for f in errors}
        self._last_raised = {f.rank: f for f in own_ends if f.error.raised}
        self._interrupted = {f.log: f for f in reversed(errors) if f.signature.interrupts}
        self._was_stepping = stalled is False
        self._has_uncaught = started and any(located.uncaught for located in own)
        self._exited = {located.rank for located in errors if located.signature.exit} - {None}
        self._has_hang_report = any(located.signature.kind == "hang" for located in errors)
        self._stalled = stalled
        if stalled is None:
            waits = (
                located for located in errors if located.signature.kind in (*WAIT_KINDS, "network")
            )
            self._stalled = not all(map(self._follows_interruption, waits))
        self._explained: defaultdict[object, set[int]] = defaultdict(set)
        for located in own:
            if located.signature is not UNKNOWN_SIGNATURE and located.signature.role != "wrapper":
                self._explained[located.log, located.line.writer].add(
                    located.line.number // _NEAR_LINES
                )
                self._explained[located.rank].add(0)

    def classify(self, located: LocatedError) -> Basis | None:
        """None for a wrapper whose content stands beside it."""
        signature = located.signature
        if signature.role == "wrapper" and self._is_explained(located):
            return None
        if signature.exit:
            return self._classify_exit(located)
        if signature.role == "symptom" or self._follows_interruption(located):
            return Basis.SYMPTOM
        if located in self._caught:
            outlived = (located.log, located.line.writer) in self._dead_writers
            return Basis.OUTLIVED_ERROR if outlived else Basis.DOUBTFUL_ERROR
        if self._may_be_old(located):
            return Basis.DOUBTFUL_ERROR
        if signature.role != "cause" or (signature.interrupts and self._stalled):
            return Basis.WEAK_ERROR
        last = self._last_raised.get(located.rank, located) if located.rank is not None else located
        superseded = not located.uncaught and located.error.raised and last is not located
        return Basis.SUPERSEDED_ERROR if superseded else Basis.ERROR

    def _may_be_old(self, located: LocatedError) -> bool:
        """Nothing ties it to the end, and something else accounts for that."""
        if located.uncaught or located.signature.final or located.rank in self._exited:
            return False
        nameless = (
            located.error.raised and located.rank is None and located.signature is UNKNOWN_SIGNATURE
        )
        return (self._was_stepping and not located.log.tracks) or (self._has_uncaught and nameless)

    def _classify_exit(self, located: LocatedError) -> Basis:
        """How a process ended matters only if nothing before that accounts for it."""
        signature, pid = located.signature, located.error.number("pid")
        if (pid and (located.node, pid) in self._stopped) or self._follows_interruption(located):
            return Basis.SYMPTOM
        if signature.role == "symptom":
            reported = self._reporting_ranks and (
                located.rank is None or self._reporting_ranks & {None, located.rank}
            )
            return Basis.SYMPTOM if reported else Basis.DOUBTFUL_ERROR
        if signature.kind == "killed" and self._has_hang_report:
            return Basis.SYMPTOM
        if located.rank in self._victims:
            return Basis.DOUBTFUL_ERROR
        return Basis.ERROR if signature.role == "cause" else Basis.WEAK_ERROR

    def _follows_interruption(self, located: LocatedError) -> bool:
        first = self._interrupted.get(located.log)
        is_own_cause = (
            located.signature.kind in ("scheduler", "host_oom") or located.signature.interrupts
        )
        if first is None or is_own_cause or located.line.number <= first.line.number:
            return False
        # srun cancels a step when a task has died, and reports that task afterwards.
        return not (located.error.number("task") is not None and first.signature.role == "weak")

    def _is_explained(self, located: LocatedError) -> bool:
        blocks = self._explained.get((located.log, located.line.writer), set())
        here = located.line.number // _NEAR_LINES
        by_rank = located.rank is not None and located.rank in self._explained
        return by_rank or not blocks.isdisjoint((here - 1, here, here + 1))

"""Say where the ranks' sampled time goes, and which of them wait least for the others."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

from runwatch.findings.stacks import Doing, classify, in_slow_operation, own_frame, problem_lines
from runwatch.model.stacks import Frame, Profile, ProfileGroup, ProfilePlace, Shares
from runwatch.model.units import counted, named_ranks
from runwatch.runs.job import JobMember, RankSamples
from runwatch.runs.run import RunData

_DOINGS: tuple[Doing, ...] = get_args(Doing)
_PIPELINE = re.compile(r"pipeline_parallel|/pipelining/|/runtime/pipe/")
_POINT_TO_POINT = re.compile(r"in (batch_)?i?(send|recv)")
_SAME_REQUEST_S = 1.0  # all hosts are asked at once
_MIN_SAMPLES = 30
_NOISE_DEVIATIONS = 4
_ALIKE_GAP = 0.1
_WAIT_GAP = 0.2
_MAX_PLACES = 3
_MIN_PLACE_SHARE = 0.05


class _Place(NamedTuple):
    """Without a line, so that a function's time is not split."""

    library: str | None
    function: str
    file: str


@dataclass(slots=True)
class _Counts:
    """The samples of one rank, or of several."""

    total: int = 0
    doings: Counter[Doing] = field(default_factory=Counter)
    places: Counter[_Place] = field(default_factory=Counter)
    lines: Counter[tuple[_Place, int]] = field(default_factory=Counter)
    working: Counter[_Place] = field(default_factory=Counter)  # not waiting, saving or evaluating
    is_pipelined: bool = False

    @property
    def wait_share(self) -> float:
        """DDP and FSDP wait inside the backward pass."""
        return (self.doings["waiting"] + self.doings["synchronizing"]) / self.total

    def words(self, place: _Place) -> str:
        line = next(line for (each, line), _ in self.lines.most_common() if each == place)
        frame = Frame(place.function, place.file, line)
        return f"{place.library}, from {frame}" if place.library else f"in {frame}"


@dataclass(frozen=True, slots=True)
class LeastWaiting:
    """A rank that waits clearly less than its peers, and where it is meanwhile."""

    member: JobMember
    wait_share: float
    peers_wait_share: float
    place: str
    place_share: float
    peers_place_share: float

    def __str__(self) -> str:
        return (
            f"waits {self.wait_share:.0%} of the time (its peers "
            f"{self.peers_wait_share:.0%}) and spends {self.place_share:.0%} "
            f"{self.place} (its peers {self.peers_place_share:.0%})"
        )


_Ranks = dict[JobMember, _Counts]
_counted: WeakKeyDictionary[RankSamples, _Counts] = WeakKeyDictionary()


class Profiler:
    """Holds one run's newest profile, and works it out again only when samples have come in."""

    def __init__(self) -> None:
        self.profile: Profile | None = None
        self.least_waiting: Sequence[LeastWaiting] = ()
        self._sampled: dict[JobMember, RankSamples] = {}

    def update(self, run: RunData) -> Profile | None:
        sampled = {member: member.samples for member in run.members if member.samples}
        if sampled != self._sampled:
            self._sampled = sampled
            self.profile, self.least_waiting = _analyze(run, sampled) if sampled else (None, ())
        return self.profile


def _analyze(
    run: RunData, sampled: dict[JobMember, RankSamples]
) -> tuple[Profile, list[LeastWaiting]]:
    newest = max(sampled.values(), key=lambda samples: samples.asked_at)
    ranks: _Ranks = {}
    failures = []
    for member, samples in sampled.items():
        if samples.asked_at < newest.asked_at - _SAME_REQUEST_S:
            continue
        if not samples.stacks:
            failures.append((member.host, samples.error))
        elif member.process.rank is not None or len(run.members) == 1:
            ranks[member] = _count(samples)
    # Hosts answer one by one, and the first few are no measure for all.
    all_answered = len(ranks) + len(failures) >= sum(m.gone_at is None for m in run.members)
    least = [each for stage in _stages(run, ranks) for each in _least_waiting(stage)]
    least = sorted(least, key=lambda each: each.wait_share) if all_answered else []
    apart = {each.member: ranks[each.member] for each in least}
    others = {member: counts for member, counts in ranks.items() if member not in apart}
    groups = (*_fold(apart), *_fold(others))
    summary = _summary(ranks, groups, least)
    if ranks and len(ranks) < (run.world_size or 0):
        summary += f"; only {len(ranks):,} of {run.world_size:,} ranks were sampled"
    taken_at = newest.asked_at + newest.duration_s
    return Profile(taken_at, newest.duration_s, summary, groups, problem_lines(failures)), least


def _count(samples: RankSamples) -> _Counts:
    if samples in _counted:
        return _counted[samples]
    counts = _counted[samples] = _Counts()
    for count, frames in samples.stacks:
        (doing, library), own = classify(frames), own_frame(frames)
        place = _Place(library, own.function, own.file)
        counts.total += count
        counts.doings[doing] += count
        counts.places[place] += count
        counts.lines[place, own.line] += count
        if doing in ("loading", "computing") and not in_slow_operation(frames):
            counts.working[place] += count
        if _POINT_TO_POINT.match(library or "") or any(_PIPELINE.search(f.file) for f in frames):
            counts.is_pipelined = True
    return counts


def _pooled(ranks: Iterable[_Counts]) -> _Counts:
    pool = _Counts()
    for counts in ranks:
        pool.total += counts.total
        pool.doings.update(counts.doings)
        pool.places.update(counts.places)
        pool.lines.update(counts.lines)
        pool.working.update(counts.working)
    return pool


def _stages(run: RunData, ranks: _Ranks) -> list[_Ranks]:
    """The sets of ranks that have the same work; none in a pipeline of unknown depth."""
    depth = run.job_config.get("pipeline_parallel", 0)
    if isinstance(depth, str) or not 1 <= depth <= (world_size := run.world_size or 0):
        return [] if any(counts.is_pipelined for counts in ranks.values()) else [ranks]
    # Megatron, DeepSpeed and torchtitan all number the ranks stage by stage.
    stages: defaultdict[int, _Ranks] = defaultdict(dict)
    for member, counts in ranks.items():
        stages[_rank(member) * int(depth) // world_size][member] = counts
    return list(stages.values())


def _least_waiting(stage: _Ranks) -> Iterator[LeastWaiting]:
    ranks = {member: counts for member, counts in stage.items() if counts.total >= _MIN_SAMPLES}
    if len(ranks) < 2:
        return
    usual = sorted(ranks.values(), key=lambda counts: counts.wait_share)[len(ranks) // 2]
    apart = {
        member: own
        for member, own in ranks.items()
        if usual.wait_share - own.wait_share >= max(_WAIT_GAP, _noise(own, usual))
    }
    peers = _pooled(counts for member, counts in ranks.items() if member not in apart)
    for member, own in apart.items():
        excess = {
            place: count / own.total - peers.working[place] / peers.total
            for place, count in own.working.items()
        }
        # A save or an evaluation holds the others up too, but only until it is done.
        if sum(max(each, 0) for each in excess.values()) < (peers.wait_share - own.wait_share) / 2:
            continue
        if place := max(excess, key=excess.__getitem__, default=None):
            yield LeastWaiting(
                member,
                wait_share=own.wait_share,
                peers_wait_share=peers.wait_share,
                place=own.words(place),
                place_share=own.places[place] / own.total,
                peers_place_share=peers.places[place] / peers.total,
            )


def _noise(one: _Counts, other: _Counts) -> float:
    """How far two shares may lie apart by chance. One half is the share that varies most."""
    return _NOISE_DEVIATIONS * 0.5 * math.sqrt(1 / one.total + 1 / other.total)


def _are_alike(one: _Counts, other: _Counts) -> bool:
    gap = max(abs(one.doings[d] / one.total - other.doings[d] / other.total) for d in _DOINGS)
    return gap < max(_ALIKE_GAP, _noise(one, other))


def _fold(ranks: _Ranks) -> Iterator[ProfileGroup]:
    # From the middle outwards, so that each rank is measured against a typical one.
    by_wait = sorted(ranks, key=lambda member: ranks[member].wait_share)
    middle = len(by_wait) // 2
    groups: list[list[JobMember]] = []
    for member in by_wait[middle:] + by_wait[:middle][::-1]:
        if group := next((g for g in groups if _are_alike(ranks[g[0]], ranks[member])), None):
            group.append(member)
        else:
            groups.append([member])
    for group in sorted(groups, key=lambda group: ranks[group[0]].wait_share):
        pool = _pooled(ranks[member] for member in group)
        places = (
            ProfilePlace(pool.words(place), count / pool.total)
            for order, (place, count) in enumerate(pool.places.most_common(_MAX_PLACES))
            if order == 0 or count / pool.total >= _MIN_PLACE_SHARE
        )
        shares = Shares(**{doing: pool.doings[doing] / pool.total for doing in _DOINGS})
        yield ProfileGroup(tuple(sorted(map(_rank, group))), pool.total, shares, tuple(places))


def _summary(ranks: _Ranks, groups: Sequence[ProfileGroup], least: Sequence[LeastWaiting]) -> str:
    if not ranks:
        return "no stack could be sampled"
    if least:
        first = f"rank {_rank(least[0].member)} {least[0]}"
        more = [_rank(each.member) for each in least[1:]]
        return f"{first}; also waiting little: {named_ranks(more)}" if more else first
    if len(ranks) > 1 and min(counts.total for counts in ranks.values()) < _MIN_SAMPLES:
        return "too few samples to compare the ranks; profile for longer"
    if len(groups) > 1:
        if any(counts.is_pipelined for counts in ranks.values()):
            return "the ranks differ, as a pipeline's stages do"
        return "the ranks differ, but none clearly holds the others back"
    where = "; ".join(f"{each.share:.0%} {each.place}" for each in groups[0].places[:2])
    if len(ranks) == 1:
        return f"{named_ranks(groups[0].ranks)} spends {where}"
    return f"the {counted(len(ranks), 'rank')} spend their time alike: {where}"


def _rank(member: JobMember) -> int:
    return member.process.rank or 0

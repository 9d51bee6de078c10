"""Which logs are the pieces of one launch. Each is a launch of its own until a rule joins it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePath

from runwatch.runs.job import Job
from runwatch.runs.log import Log
from runwatch.runs.log_facts import (
    LogFacts,
    are_copies,
    are_in_step,
    beyond_time_zone,
    may_overlap,
    neighbour_count,
)

_START_SPREAD_S = 120  # each node's script may put its own start time in its log's name
_SAME_START_S = 5  # sooner than anyone launches again
_MAX_OPEN_LAUNCHES = 64  # that a node's dated log is tried against
_LAST_WRITE_SPREAD_S = 60
_SORTED_LOSSES = 32


@dataclass(eq=False, slots=True)
class Group:
    """Logs that are known to be of one launch."""

    logs: list[LogFacts]
    job: Job | None = None

    @property
    def lead(self) -> LogFacts:
        return min(self.logs, key=lambda facts: (not facts.has_steps, facts.name))


class Groups:
    """The groups so far. It refuses to join what is known to be two launches."""

    def __init__(self, groups: Iterable[Group], writers: Mapping[Log, Sequence[Job]]) -> None:
        """`writers` has the jobs that ran when each log without a job was last written."""
        self._group_of = {facts: group for group in groups for facts in group.logs}
        self._writers = writers
        self.logs = [facts for facts in self._group_of if not facts.log.is_metric_file]

    def all(self) -> list[Group]:
        return list(dict.fromkeys(self._group_of.values()))

    def of(self, facts: LogFacts) -> Group:
        return self._group_of[facts]

    def sharing(self, key: Callable[[LogFacts], Hashable]) -> list[list[LogFacts]]:
        """The sets of several logs with one key. A log whose key is None is in no set."""
        sets: defaultdict[Hashable, list[LogFacts]] = defaultdict(list)
        for facts in self.logs:
            sets[key(facts)].append(facts)
        return [logs for key, logs in sets.items() if key is not None and len(logs) > 1]

    def leads_with_steps(self, logs: Iterable[LogFacts]) -> list[LogFacts]:
        leads = (group.lead for group in dict.fromkeys(map(self.of, logs)))
        return [lead for lead in leads if lead.has_steps]

    def join(self, logs: Sequence[LogFacts]) -> None:
        for facts in logs[1:]:
            pair = self.of(logs[0]), self.of(facts)
            kept, added = sorted(pair, key=lambda group: (group.job is None, -len(group.logs)))
            if kept is not added and self._may_join(kept, added):
                kept.logs += added.logs
                self._group_of.update(dict.fromkeys(added.logs, kept))

    def _may_join(self, kept: Group, added: Group) -> bool:
        if added.job:
            return False
        if kept.job:
            return any(kept.job in self._writers.get(facts.log, ()) for facts in added.logs)
        ours, theirs = kept.logs[0].path, added.logs[0].path
        if ours.job and theirs.job and ours.job != theirs.job:
            return False
        folders = {ours.tracker_folder, theirs.tracker_folder}
        return len(folders - {None}) < 2


def join_pieces(groups: Groups) -> None:
    """Apply the rules, the surest first."""
    _join_streams(groups)
    _join_numbered(groups)
    _join_copies(groups)
    _join_by_folder_or_job(groups)
    _join_complementary_ranks(groups)
    _join_companions(groups)


def _join_streams(groups: Groups) -> None:
    """Names that differ only by stdout, stderr or rotation."""
    for logs in groups.sharing(lambda facts: (facts.log.id.host, facts.path.stream)):
        groups.join(logs)


def _join_numbered(groups: Groups) -> None:
    """Names that differ only by a rank's or a node's number, or only by their host."""
    for alike in groups.sharing(lambda facts: facts.path.stem):
        for logs in _by_start(alike):
            leads = groups.leads_with_steps(logs)
            numbered = len(set(map(_place, logs))) > 1
            by_rank = numbered and _are_ranks_or_nodes(logs)
            if by_rank or all(_are_peers(leads[0], lead, numbered) for lead in leads[1:]):
                groups.join(logs)


def _are_ranks_or_nodes(logs: list[LogFacts]) -> bool:
    """Ranks count from 0, where `rank8` and `rank16` alone may be a setting of a sweep."""
    paths = [facts.path for facts in logs]
    if all(path.rank is not None for path in paths):
        return any(path.rank in (0, 1) for path in paths)
    return any(path.names_a_rank for path in paths)


def _are_peers(first: LogFacts, second: LogFacts, numbered: bool) -> bool:
    """Ranks may each print their own loss, but they take their steps together."""
    return are_copies(first, second) or (numbered and bool(are_in_step(first, second)))


def _place(facts: LogFacts) -> Hashable:
    return facts.log.id.host, facts.path.numbers


def _by_start(logs: list[LogFacts]) -> list[list[LogFacts]]:
    """Part logs that are named alike by the dates in their names, if a node has several."""
    if len({(_place(facts), facts.path.date) for facts in logs}) == len(set(map(_place, logs))):
        return [logs]
    starts: list[tuple[float, set[Hashable], list[LogFacts]]] = []
    for facts in sorted(logs, key=lambda facts: facts.path.date or 0):
        date = facts.path.date or 0
        for started_at, places, launch in reversed(starts[-_MAX_OPEN_LAUNCHES:]):
            if _place(facts) in places:
                fits = date - started_at <= _SAME_START_S
            else:
                fits = beyond_time_zone(date - started_at) <= _START_SPREAD_S
            if fits:
                places.add(_place(facts))
                launch.append(facts)
                break
        else:
            starts.append((date, {_place(facts)}, [facts]))
    return [launch for _, _, launch in starts]


def _join_copies(groups: Groups) -> None:
    """Identical losses at the same moments."""
    leads = groups.leads_with_steps(groups.logs)
    leads.sort(key=lambda facts: facts.curve.y[:_SORTED_LOSSES].round(2).tolist())
    reach = neighbour_count(len(leads))
    for number, facts in enumerate(leads):
        for other in leads[max(number - reach, 0) : number]:
            if are_copies(other, facts) and not _are_same_node(other, facts):
                groups.join([other, facts])


def _are_same_node(first: LogFacts, second: LogFacts) -> bool:
    """A node has one log a launch, so the same name in two folders is of two launches."""
    same_name = PurePath(first.name).name == PurePath(second.name).name
    return same_name and first.path.names_a_rank and _place(first) == _place(second)


def _join_by_folder_or_job(groups: Groups) -> None:
    """One launch's folder, or one job id, unless it holds several curves as a sweep's does."""
    for logs in groups.sharing(lambda facts: _on_host(facts, facts.path.tracker_folder)):
        groups.join(logs)
    by_folder = groups.sharing(lambda facts: _on_host(facts, facts.path.launch_folder))
    for logs in (*by_folder, *groups.sharing(lambda facts: facts.path.job)):
        if len(groups.leads_with_steps(logs)) <= 1:
            groups.join(logs)


def _on_host(facts: LogFacts, folder: str | None) -> Hashable:
    return (facts.log.id.host, folder) if folder else None


def _join_complementary_ranks(groups: Groups) -> None:
    """Logs of one folder and one time, each of which names ranks that no other does."""
    for logs in groups.sharing(lambda facts: facts.path.folder if facts.ranks else None):
        logs.sort(key=lambda facts: min(facts.ranks))
        leads = groups.leads_with_steps(logs)
        complementary = all(
            max(lower.ranks) < min(upper.ranks) and _may_be_nodes(lower, upper)
            for lower, upper in pairwise(logs)
        )
        if complementary and all(_are_peers(leads[0], lead, True) for lead in leads[1:]):
            groups.join(logs)


def _may_be_nodes(lower: LogFacts, upper: LogFacts) -> bool:
    """Two launches may each fail on another rank. But one rank's error brings down the other's."""
    if lower.log.finished != upper.log.finished and (lower.has_errors or upper.has_errors):
        return False
    if lower.path.date and upper.path.date:
        return beyond_time_zone(lower.path.date - upper.path.date) <= _START_SPREAD_S
    if lower.dates and upper.dates and not may_overlap(lower, upper):
        return beyond_time_zone(lower.dates[0] - upper.dates[0]) <= _START_SPREAD_S
    return True


def _join_companions(groups: Groups) -> None:
    """A log without steps, in the folder of just one launch."""
    launches: defaultdict[str, set[Group]] = defaultdict(set)  # by each folder that holds them
    companions = []
    for group in dict.fromkeys(map(groups.of, groups.logs)):
        lead = group.lead
        if not (lead.has_steps or group.job) and all(map(_may_accompany, group.logs)):
            companions.append(lead)
            continue
        for folder in {facts.path.folder for facts in group.logs}:
            for parent in (folder, *map(str, PurePath(folder).parents)):
                launches[parent].add(group)
    jobs: defaultdict[str, set[str | None]] = defaultdict(set)
    for facts in companions:
        jobs[facts.path.folder].add(facts.path.job)
    for facts in companions:
        found = launches[facts.path.folder]
        is_one_of_several = facts.path.job and len(jobs[facts.path.folder] - {None}) > 1
        if len(found) == 1 and not is_one_of_several:
            lead = groups.of(next(iter(found)).logs[0]).lead
            if _were_written_together(lead, facts):
                groups.join([lead, facts])


def _may_accompany(facts: LogFacts) -> bool:
    """An error under a name of its own is a launch that died before its first step."""
    return facts.path.is_console or not (facts.has_errors or facts.path.date)


def _were_written_together(lead: LogFacts, companion: LogFacts) -> bool:
    ended_earlier = companion.log.modified_at < lead.log.modified_at - _LAST_WRITE_SPREAD_S
    if companion.has_errors and (ended_earlier or lead.log.finished):
        return False
    return may_overlap(lead, companion)

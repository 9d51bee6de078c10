"""Turn jobs and saved logs alike into launches."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from runwatch.model.metric_files import tracker_folder
from runwatch.model.readings import LogId
from runwatch.model.text import sanitize
from runwatch.runs.evidence import NO_EVIDENCE, RunEvidence
from runwatch.runs.job import Job
from runwatch.runs.joining import Group, Groups, join_pieces
from runwatch.runs.launch_order import newest_first
from runwatch.runs.log import Log
from runwatch.runs.log_facts import LogFacts
from runwatch.runs.metric_files import join_metric_files

_EXIT_REPORT_S = 60  # a launcher reports on its ranks after they have gone


@dataclass(frozen=True, slots=True)
class Launch:
    """What becomes one run: its logs, and its job if its processes were seen."""

    key: Job | LogId  # the same for as long as it is the same run
    id: str
    logs: list[Log]
    job: Job | None = None
    evidence: RunEvidence = NO_EVIDENCE  # gathered beside its logs


class LaunchFinder:
    """Finds the launches. It regroups only as logs double, which is quick and keeps runs steady."""

    def __init__(self) -> None:
        self._facts: dict[Log, tuple[object, LogFacts]] = {}  # with the state that they are of
        self._grouped_from: object = None
        self._adopted: dict[Job, list[Log]] = {}  # logs that a job was not seen to hold open
        self._saved: list[Launch] = []

    def find(self, job_logs: Mapping[Job, list[Log]], loose: Sequence[Log]) -> list[Launch]:
        """Each job's launch, then those known only from `loose` logs, the newest first."""
        writers = _possible_writers(loose, job_logs)
        involved = {job: job_logs[job] for jobs in writers.values() for job in jobs}
        self._update_facts([*loose, *(log for logs in involved.values() for log in logs)])
        if self._grouped_from != (self._facts, writers, involved):
            self._grouped_from = (self._facts, writers, involved)
            self._regroup(involved, loose, writers)
        launches = []
        for job, logs in job_logs.items():
            launches.append(Launch(job, job.id, logs + self._adopted.get(job, []), job))
        return launches + self._saved

    def _update_facts(self, logs: Iterable[Log]) -> None:
        before, self._facts = self._facts, {}
        for log in logs:
            state, known = _state(log), before.get(log)
            self._facts[log] = known if known and known[0] == state else (state, LogFacts(log))

    def _regroup(
        self,
        job_logs: Mapping[Job, list[Log]],
        loose: Sequence[Log],
        writers: Mapping[Log, list[Job]],
    ) -> None:
        facts = {log: facts for log, (_, facts) in self._facts.items()}
        jobs = [Group([facts[log] for log in logs], job) for job, logs in job_logs.items()]
        texts = [Group([facts[log]]) for log in loose if not log.is_metric_file]
        groups = Groups([*jobs, *texts], writers)
        join_pieces(groups)
        metric_files = [facts[log] for log in loose if log.is_metric_file]
        joined = join_metric_files(groups.all(), metric_files, writers)
        saved = [group for group in joined if group.job is None and not _is_empty(group)]
        saved = newest_first(_give_to_jobs(saved, jobs, writers))
        self._saved = [_saved_launch(group, alone=len(saved) == 1) for group in saved]
        self._adopted = {}
        for group, (job, own) in zip(jobs, job_logs.items(), strict=True):
            self._adopted[job] = [each.log for each in group.logs[len(own) :]]


def _state(log: Log) -> object:
    """Changes when the log may have something new to say about its launch."""
    steps = sum(len(track.table) for track in log.tracks.values())
    errors = log.errors.changes + len(log.unfinished_errors)
    kind = log.stream.empty, log.is_metric_file
    return log.caught_up, kind, steps.bit_length(), errors.bit_length()


def _is_empty(group: Group) -> bool:
    return all(facts.log.stream.empty for facts in group.logs)


def _possible_writers(logs: Sequence[Log], jobs: Iterable[Job]) -> dict[Log, list[Job]]:
    """The jobs that ran on a log's host when it was last written, for logs that have any."""
    ends: defaultdict[str | None, dict[Job, float]] = defaultdict(dict)  # by host
    for job in jobs if logs else ():
        for member in job.members.values():
            on_host = ends[member.host]
            on_host[job] = max(on_host.get(job, 0), member.gone_at or float("inf"))
    writers: dict[Log, list[Job]] = {}
    for log in logs:
        at, on_host = log.modified_at, ends[log.id.host]
        begun = [job for job in on_host if job.launched_at - 1 <= at]
        running = [job for job in begun if at <= on_host[job]]
        if found := running or [job for job in begun if at <= on_host[job] + _EXIT_REPORT_S]:
            writers[log] = found
    return writers


def _give_to_jobs(
    saved: list[Group], jobs: list[Group], writers: Mapping[Log, list[Job]]
) -> list[Group]:
    """A job gets logs that name its processes, or the only steps on its host if it has none.

    Returns the groups that are left.
    """
    group_of = {group.job: group for group in jobs}
    stepless = {group.job for group in jobs if not any(each.has_steps for each in group.logs)}
    candidates: dict[Group, list[Job]] = {}
    rivals: Counter[tuple[Job, str | None, bool]] = Counter()
    for group in saved:
        lead = group.lead
        candidates[group] = writers.get(lead.log, [])
        rivals.update((job, lead.log.id.host, lead.has_steps) for job in candidates[group])
    left = []
    for group, possible in candidates.items():
        lead = group.lead
        found = [job for job in possible if _names_process_of(job, lead.log)]
        if not found:
            found = [job for job in possible if job in stepless]
            if any(rivals[job, lead.log.id.host, lead.has_steps] > 1 for job in found):
                found = []
        if len(found) == 1:
            group_of[found[0]].logs += group.logs
        else:
            left.append(group)
    return left


def _names_process_of(job: Job, log: Log) -> bool:
    pids = {writer.pid or writer.worker for writer in log.writers} - {None}
    return bool(pids) and any(member.process.pid in pids for member in job.members.values())


def _saved_launch(group: Group, alone: bool) -> Launch:
    by_claim = sorted(
        group.logs, key=lambda each: (each.log.is_metric_file, not each.has_steps, each.name)
    )
    ids = [facts.log.id for facts in by_claim]
    if by_claim[0].log.is_metric_file:  # these come in the order in which they were joined
        ids = [facts.log.id for facts in group.logs]
    logs = [facts.log for facts in sorted(group.logs, key=lambda facts: facts.name)]
    return Launch(ids[0], _run_id(ids, alone), logs)


def _run_id(ids: Sequence[LogId], alone: bool) -> str:
    if tracked := tracker_folder(ids[0].path):
        return sanitize(str(LogId(ids[0].host, tracked)))
    if len(ids) > 1 and alone and len({os.path.isabs(id.path) for id in ids}) == 1:
        folder = os.path.commonpath([id.path for id in ids])
        if folder and folder != ids[0].path:
            return sanitize(str(LogId(ids[0].host, folder)))
    return sanitize(str(ids[0])) if ids[0].path != "-" else "stdin"

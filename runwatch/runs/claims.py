"""Which job each discovered metric file belongs to."""

from collections.abc import Iterable
from dataclasses import replace

from runwatch.logs.metrics.paths import named_like_metrics
from runwatch.model.readings import LogId, ProcessReading, RankProcess
from runwatch.runs.jobs import Job, Jobs


class Claims:
    """Kept apart from a job's logs: to write to an ended job's `metrics.csv` is no restart."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._owners: dict[LogId, Job | None] = {}  # None when two living jobs claim the file

    def __contains__(self, log: LogId) -> bool:
        return log in self._owners

    def of(self, job: Job) -> list[LogId]:
        return [log for log, owner in self._owners.items() if owner is job]

    def see_processes(self, reading: ProcessReading) -> None:
        ranks = tuple(map(_without_metric_files, reading.ranks))
        self._jobs.see_processes(replace(reading, ranks=ranks))
        for process, bare in zip(reading.ranks, ranks, strict=True):
            if process is not bare and (job := self._job_of(bare)):
                for log in _metric_files((*process.own_logs, *process.shared_logs)):
                    owner = self._owners.get(log, job)
                    self._owners[log] = job if owner is job or (owner and not owner.alive) else None

    def _job_of(self, process: RankProcess) -> Job | None:
        owners = (job for job in self._jobs for m in job.members.values() if m.process is process)
        return next(owners, None)


def _metric_files(logs: Iterable[LogId]) -> list[LogId]:
    return [log for log in logs if named_like_metrics(log.path)]


def _without_metric_files(process: RankProcess) -> RankProcess:
    if not (files := _metric_files((*process.own_logs, *process.shared_logs))):
        return process
    return replace(
        process,
        own_logs=tuple(log for log in process.own_logs if log not in files),
        shared_logs=tuple(log for log in process.shared_logs if log not in files),
    )

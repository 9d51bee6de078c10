"""Parse side evidence as it arrives, and give each run its own."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse

from runwatch.evidence.kind import Socket, all_kinds
from runwatch.evidence.report import RankReport
from runwatch.model.node_folders import node_folders
from runwatch.model.problem import Problem
from runwatch.model.readings import EvidenceReading, EvidenceSearch, LogId
from runwatch.model.text import sanitize
from runwatch.runs.job import Job, JobMember
from runwatch.runs.named_processes import with_ranks


@dataclass(frozen=True, slots=True)
class FoundReport:
    """A report, and where it came from."""

    report: RankReport
    kind: str
    host: str | None  # for a gathered file, its node's folder if there is one
    path: str
    fetched_at: float
    rank: int | None = None  # of the watched process for which it was fetched
    pid: int | None = None  # that process's, or the one in a gathered file's name
    modified_at: float | None = None


@dataclass(frozen=True, slots=True, eq=False)
class RunEvidence:
    """All of one run's side evidence. It is the same object until any of it changes."""

    reports: tuple[FoundReport, ...] = ()  # the oldest first
    # By kind, the ranks that have no such file. One whose file is damaged is not among them.
    missing: Mapping[str, frozenset[int]] = field(default_factory=dict)
    problems: Mapping[LogId, str] = field(default_factory=dict)
    revision: int = 0
    folder: str | None = None  # in which it was gathered


@dataclass(frozen=True, slots=True, eq=False)
class ParsedEvidence:
    """A reading, less its bytes."""

    id: LogId
    kind: str
    at: float
    pid: int | None
    modified_at: float | None
    folder: str | None
    reports: Sequence[RankReport]
    problem: str | None


NO_EVIDENCE = RunEvidence()


class EvidenceStore:
    """Keeps the latest version of each file, and the last answer of each tool and socket."""

    def __init__(self) -> None:
        self.revision = 0
        self.gathered: dict[LogId, ParsedEvidence] = {}
        self._fetched: dict[tuple[str, int], dict[tuple[str, str], ParsedEvidence]] = {}
        self._searched: dict[tuple[str, int], dict[str, float]] = {}  # when, by kind
        self._of_job: dict[Job, tuple[object, RunEvidence]] = {}

    def update(self, reading: EvidenceReading | EvidenceSearch) -> None:
        self.revision += 1
        if isinstance(reading, EvidenceSearch):
            for kind, pids in reading.searched.items():
                for pid in pids:
                    self._searched.setdefault((reading.host, pid), {})[kind] = reading.at
        elif reading.kind in all_kinds():  # A later release's recording may hold others.
            parsed = _parse(reading)
            if reading.host is None:
                self.gathered[parsed.id] = parsed
            elif reading.pid is not None:
                of_process = self._fetched.setdefault((reading.host, reading.pid), {})
                of_process[reading.kind, reading.path] = parsed

    def of_job(self, job: Job) -> RunEvidence:
        """What was fetched for its present processes. A restart leaves the earlier ones' behind."""
        if not self._fetched and not self._searched:
            return NO_EVIDENCE
        state = self.revision, [(each.host, each.process.pid) for each in job.members.values()]
        known = self._of_job.get(job)
        if known is None or known[0] != state:
            known = self._of_job[job] = state, self._collect(list(job.members.values()))
        return known[1]

    def forget(self, job: Job) -> None:
        self._of_job.pop(job, None)
        for member in job.members.values():
            for pid in (member.process.pid, *member.former_pids):
                self._fetched.pop((member.host, pid), None)
                self._searched.pop((member.host, pid), None)

    def of_files(self, files: Sequence[ParsedEvidence]) -> RunEvidence:
        nodes = node_folders({file.id.path: file.kind for file in files})
        reports = [
            _found(report, file, nodes[file.id.path], None)
            for file in files
            for report in file.reports
        ]
        return RunEvidence(tuple(reports), {}, _problems(files), self.revision, files[0].folder)

    def _collect(self, members: Sequence[JobMember]) -> RunEvidence:
        files: list[ParsedEvidence] = []
        reports: list[FoundReport] = []
        missing: defaultdict[str, set[int]] = defaultdict(set)
        for member in members:
            process, key = member.process, (member.host, member.process.pid)
            since = process.started_at or process.launched_at  # its id may have been another's
            own = [file for file in self._fetched.get(key, {}).values() if file.at >= since]
            files += own
            for file in filterfalse(_tells_of_job, own):
                reports += (_found(each, file, member.host, process.rank) for each in file.reports)
            searched = {kind for kind, at in self._searched.get(key, {}).items() if at >= since}
            if process.rank is not None:
                for kind in searched - {file.kind for file in own}:
                    missing[kind].add(process.rank)
        if not files and not missing:
            return NO_EVIDENCE
        answers = [file for file in files if _tells_of_job(file) and not file.problem]
        for file in {each.kind: each for each in sorted(answers, key=lambda f: f.at)}.values():
            named = with_ranks(file.reports, members)
            reports += (_found(each, file, file.id.host, None) for each in named)
        reports.sort(key=lambda found: found.fetched_at)
        ranks = {kind: frozenset(ranks) for kind, ranks in missing.items()}
        return RunEvidence(tuple(reports), ranks, _problems(files), self.revision)


def _tells_of_job(file: ParsedEvidence) -> bool:
    return isinstance(all_kinds()[file.kind].place, Socket)


def _parse(reading: EvidenceReading) -> ParsedEvidence:
    kind, pid, problem = all_kinds()[reading.kind], reading.pid, reading.error
    reports: Sequence[RankReport] = ()
    if problem is None:
        try:
            reports = kind.read(reading)
        except Problem as error:
            problem = str(error)
    named = kind.gathered_path.search(reading.path) if kind.gathered_path else None
    if pid is None and named and named.groupdict().get("pid"):
        pid = int(named["pid"])
    id = LogId(reading.host, reading.path)
    return ParsedEvidence(
        id, reading.kind, reading.at, pid, reading.modified_at, reading.folder, reports, problem
    )


def _found(
    report: RankReport, file: ParsedEvidence, host: str | None, rank: int | None
) -> FoundReport:
    path = sanitize(file.id.path)
    return FoundReport(report, file.kind, host, path, file.at, rank, file.pid, file.modified_at)


def _problems(files: Sequence[ParsedEvidence]) -> dict[LogId, str]:
    """One line for each reason, however many ranks have it."""
    alike: defaultdict[str, list[LogId]] = defaultdict(list)
    for file in files:
        if file.problem and file.id not in alike[file.problem][-1:]:
            alike[file.problem].append(file.id)
    return {
        ids[0]: f"{reason} (and {len(ids) - 1:,} more like it)" if len(ids) > 1 else reason
        for reason, ids in alike.items()
    }

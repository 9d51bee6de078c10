"""Read everything once, as `--once` does, and report on each part of the way."""

from contextlib import closing

from runwatch.console import Exit, interrupt_deferred, write
from runwatch.doctor.census import Census
from runwatch.doctor.check import Check, section
from runwatch.doctor.logs import check_logs
from runwatch.model.readings import LogChunk, LogId, Reading
from runwatch.options import Options
from runwatch.user_catalog import load_catalog
from runwatch.wiring import watch_for

_MAX_CENSUSES = 32


def run_doctor(options: Options) -> Exit:
    catalog, _ = load_catalog(options.patterns)
    censuses: dict[LogId, Census] = {}

    def count_lines(reading: Reading) -> None:
        if isinstance(reading, LogChunk):
            if reading.log not in censuses and len(censuses) < _MAX_CENSUSES:
                censuses[reading.log] = Census(catalog)
            if census := censuses.get(reading.log):
                census.feed(reading.data)

    watch = watch_for(options, count_lines, previews=False)
    with interrupt_deferred() as interrupted, closing(watch):
        snapshot = watch.settle(0, interrupted)
    sections = [section(run.id, check_logs(run, censuses)) for run in snapshot.runs]
    if snapshot.problems:
        sections.append(section("Files", (Check("FAIL", "file", p) for p in snapshot.problems)))
    write("\n".join(sections))
    return Exit.DONE if watch.read_anything else Exit.NOTHING_READ

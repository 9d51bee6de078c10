"""How fast each kind of log is read, from bytes to a step table: python -m benchmarks.parsing"""

import argparse
import time

from benchmarks.log_kinds import KINDS, generate
from runwatch.logs.catalog import built_in_catalog
from runwatch.model.readings import LogChunk, LogId
from runwatch.runs.log_file import LogFile

CHUNK_BYTES = 1_000_000


def seconds_to_read(name: str, data: bytes) -> float:
    log = LogFile(LogId(None, name), built_in_catalog())
    began = time.process_time()
    for offset in range(0, len(data), CHUNK_BYTES):
        log.read(LogChunk(log.id, 0, offset, data[offset : offset + CHUNK_BYTES], len(data), 0))
    seconds = time.process_time() - began
    assert not log.stream.problem, log.stream.problem
    assert log.latest.tracks, "no steps were read"
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="parts of the names of the kinds to read")
    parser.add_argument("--megabytes", type=float, default=10)
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    for title, (name, kind) in KINDS.items():
        if any(part in title for part in options.kinds or [""]):
            data = generate(kind, options.megabytes * 1e6)
            best = min(seconds_to_read(name, data) for _ in range(options.rounds))
            print(f"{title:32}{len(data) / 1e6 / best:7.1f} MB/s", flush=True)


if __name__ == "__main__":
    main()

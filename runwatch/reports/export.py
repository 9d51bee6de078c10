"""Save a snapshot as a Markdown file."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from runwatch.model.problem import Problem
from runwatch.model.snapshot import Snapshot
from runwatch.reports.formats import render


def export(snapshot: Snapshot, folder: Path) -> Path:
    """Write `runwatch-<local time>.md`, under a new name if that one is taken."""
    report = render(snapshot, "markdown").encode(errors="replace")
    stem = f"runwatch-{datetime.fromtimestamp(snapshot.taken_at):%Y%m%d-%H%M%S}"
    path, copy = folder / f"{stem}.md", 1
    while True:
        try:
            _create(path, report)
            return path
        except FileExistsError:
            copy += 1
            path = folder / f"{stem}-{copy}.md"
        except OSError as error:
            raise Problem(
                f"cannot write to {folder}: {error.strerror}; start runwatch in a folder that "
                "you can write to, or use --once -o FILE.md"
            ) from error


def _create(path: Path, content: bytes) -> None:
    file = path.open("xb")
    try:
        with file:
            file.write(content)
    except OSError:
        with suppress(OSError):
            path.unlink()  # half a report would pass for a whole one
        raise

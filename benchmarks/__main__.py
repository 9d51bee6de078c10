"""Measure each goal, or those that are named, and print a Markdown table."""

import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks import goals


def main() -> None:
    known = [module.name for module in pkgutil.iter_modules(goals.__path__)]
    wanted = sys.argv[1:] or known
    if unknown := set(wanted) - set(known):
        sys.exit(f"there is no goal {min(unknown)!r}; choose from {', '.join(known)}")
    print("| Work | runwatch | Beside | Goal | Met |\n| --- | --- | --- | --- | --- |")
    for name in wanted:
        with tempfile.TemporaryDirectory() as scratch:
            for row in import_module(f"{goals.__name__}.{name}").measure(Path(scratch)):
                cells = (row.work, row.ours, row.beside, row.goal, "yes" if row.met else "**no**")
                print("|", " | ".join(cell.replace("|", r"\|") for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()

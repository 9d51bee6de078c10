"""`make fuzz`: give each parser changed inputs for a while, and name each kind of fault once."""

import sys
import time
import traceback
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

import click

from tests.fuzz.limits import TooSlow, attempt
from tests.fuzz.targets import TARGETS

_CPU_S = 2.0  # for one input, of 400 kB at most


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)), metavar="[TARGET]...")
@click.option("--seconds", default=30.0, help="Of processor time, for each target.")
@click.option("--first", default=0, help="The number of the first input.")
def main(names, seconds, first):
    kinds, folder = set(), None
    for name in names or TARGETS:
        target, faults = TARGETS[name], 0
        target.run(target.seeds[0])  # imports are not an input's time
        end = time.process_time() + seconds
        for number in count(first):
            data = target.input(number)
            try:
                attempt(target.run, data, _CPU_S)
            except (Exception, TooSlow) as fault:
                faults += 1
                if (kind := _kind(fault)) not in kinds:
                    kinds.add(kind)
                    folder = folder or Path(mkdtemp(prefix="runwatch-fuzz-"))
                    kept = folder / f"{name}-{number}"
                    kept.write_bytes(data)
                    kept.with_suffix(".txt").write_text(ascii(fault) + "\n" + _trace(fault))
                    click.echo(f"  {kind}: {str(fault)[:80]!a} on {kept}")
            if time.process_time() > end:
                break
        click.echo(f"{name}: {number - first + 1} inputs, {faults} faults")
    sys.exit(bool(kinds))


def _trace(fault):
    return "".join(traceback.format_tb(fault.__traceback__))


def _kind(fault):
    """Its class, and the last place in the program that it passed."""
    frames = traceback.extract_tb(fault.__traceback__)
    own = [f for f in frames if "/runwatch/" in f.filename or "/collectors/" in f.filename]
    place = (own or frames)[-1]
    where = f"{Path(place.filename).name}:{place.lineno}" if own else str(fault)[:40]
    return f"{type(fault).__name__} at {where}"


main()

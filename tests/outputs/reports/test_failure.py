"""The report of a failed run."""

import pytest

from runwatch.logs.tracebacks import TracebackParser
from runwatch.model.records import Line, Writer
from runwatch.model.units import precise_duration


def traceback(function, depth=1):
    frames = [f'  File "/w/train.py", line 9, in {function}', f"    {function}()"] * depth
    return ["Traceback (most recent call last):", *frames, f"ValueError: bad {function}"]


def kept(lines):
    parser = TracebackParser()
    errors = [
        parser.read(Line(text, number, Writer(rank), text), ())
        for number, (rank, text) in enumerate(lines, 1)
    ]
    return [list(error.traceback) for error in errors if error]


def interleaved(*ranks):
    pairs = zip(traceback("load"), traceback("save"), strict=True)
    return [line for pair in pairs for line in zip(ranks, pair, strict=True)]


def test_each_rank_keeps_its_own_lines():
    assert kept(interleaved(0, 1)) == [traceback("load"), traceback("save")]


def test_lines_of_unknown_owner_make_no_traceback():
    assert kept(interleaved(None, None)) == [[], []]


def test_a_long_traceback_loses_its_middle():
    whole = traceback("load", 100)
    [lines] = kept([(0, text) for text in whole])
    assert lines == [*whole[:16], "  ... 138 of its lines left out ...", *whole[-48:]]


@pytest.mark.parametrize(("seconds", "text"), [(118.25, "118.25 s"), (0.8453, "845.3 ms")])
def test_times_keep_their_digits(seconds, text):
    assert precise_duration(seconds) == text

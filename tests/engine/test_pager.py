import gzip
import os
import random
import threading

import pytest

from runwatch.engine.pager import log_store
from runwatch.engine.pager.log_store import LogStore
from runwatch.model.paging import Gap, LineFilter
from runwatch.model.readings import LogChunk, LogId
from tests.support.logs import ERROR, eventful, read_through, rows, steps
from tests.support.waiting import wait_for

TEXT = eventful(8000)
TOTAL = TEXT.count("\n")
ALL = range(1, TOTAL + 1)
SAVED = {
    "plain": str.encode,
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture(autouse=True)
def short_memory(monkeypatch):
    monkeypatch.setattr(log_store, "RECENT_BYTES", 0)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "train.log").write_text(TEXT)
    return tmp_path / "train.log"


def read(watch, run, lines=ALL, **line_filter):
    return rows(watch.read_log(run.id, LineFilter(run.logs[0], **line_filter), lines))


@pytest.mark.parametrize("saved", SAVED)
def test_lines_have_the_numbers_of_the_evidence_however_the_log_was_saved(path, saved):
    path.write_bytes(SAVED[saved](TEXT))
    with read_through(path) as (watch, run):
        lines = read(watch, run)
        assert [line.number for line in lines] == list(ALL)
        assert [line.text for line in lines[8:8008]] == steps(1, 8000).splitlines()
        assert read(watch, run, ALL[::-1]) == lines[::-1]
        (evidence,) = (e for f in run.findings for e in f.evidence if e.text == ERROR)
        assert [(e.number, e.text) for e in read(watch, run, only_errors=True)] == [
            (evidence.line, ERROR)
        ]
        assert lines[-2].text == "saving: 100%"


def test_each_filter_leaves_its_lines(path):
    with read_through(path) as (watch, run):
        assert [line.number for line in read(watch, run, rank=1)] == [2, 6, TOTAL]
        quiet = read(watch, run, hides_steps=True, folds=True)
        assert [(line.number, line.ranks) for line in quiet[:3]] == [(1, 4), (5, 4), (8009, 1)]
        assert [line.number for line in read(watch, run, range(1, 6), folds=True, pinned=3)] == [
            1,
            3,
            5,
        ]
        assert [line.number for line in read(watch, run, containing="valueerror")] == [8011]
        assert read(watch, run, containing="VALUEERROR") == []


def test_a_secret_is_neither_shown_nor_found(path):
    with read_through(path) as (watch, run):
        assert read(watch, run, range(5, 6))[0].text == "[rank0]: HF_TOKEN=***"
        assert read(watch, run, containing="hunter") == []


def test_bytes_that_changed_are_never_shown_as_the_old_lines(path):
    with read_through(path) as (watch, run):
        path.write_bytes(TEXT.replace("step 4000/", "stop 4000/").encode())
        (gap,) = read(watch, run, range(4008, 4009))
        assert gap == Gap(4008, 4008, "the file has changed since they were read")


def test_a_rewritten_log_is_numbered_anew(path):
    with read_through(path) as (watch, run):
        path.write_text("a new start\n")
        wait_for(lambda: watch.log_extent(run.logs[0]).lines == 1, "the new file")
        assert [(line.number, line.text) for line in read(watch, run)] == [(1, "a new start")]


def test_of_a_log_that_cannot_be_read_twice_the_end_is_kept(path, monkeypatch):
    monkeypatch.setattr(log_store, "COPY_BYTES", 20_000)
    path.write_bytes(gzip.compress(TEXT.encode()))
    with read_through(path) as (watch, run):
        gap, *kept = read(watch, run)
        assert (gap.number, "only its end is kept" in gap.reason) == (1, True)
        assert [line.number for line in kept] == list(range(gap.last + 1, TOTAL + 1))


def test_a_bar_of_megabytes_is_one_line_with_its_last_frame(path):
    frames = "".join(f"\rcopying {count}" for count in range(150_000))
    path.write_text(steps(1, 2000) + frames + "\n" + steps(2001, 5000))
    with read_through(path) as (watch, run):
        lines = [line.text for line in read(watch, run)]
        assert lines == [
            *steps(1, 2000).splitlines(),
            "copying 149999",
            *steps(2001, 5000).splitlines(),
        ]


@pytest.mark.parametrize("seed", range(8))
def test_any_chunks_give_back_the_same_bytes(seed):
    chance, log = random.Random(seed), LogId(None, "a.log")
    data = b"".join(b"x" * chance.choice([0, 5, 90, 30_000]) + b"\n" for _ in range(200)) + b"half"

    class Disk:
        def read_range(self, log, offset, size, rotated):
            return data[offset : offset + size]

    shelves, offset = LogStore([Disk()]), 0
    while offset < len(data):
        piece = data[offset : offset + chance.choice([1, 3, 700, 20_000, 300_000])]
        shelves.add(LogChunk(log, 0, offset, piece, len(data), 0, on_disk=True))
        offset += len(piece)
    assert shelves.extent(log).lines == 201
    assert b"".join(part.data for part in shelves.read_ranges(log, range(1, 202))) == data
    assert b"".join([p.data for p in shelves.read_ranges(log, range(201, 0, -1))][::-1]) == data


def test_a_log_from_a_pipe_can_be_paged(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=(TEXT,), daemon=True).start()
    with read_through(pipe) as (watch, run):
        assert [line.text for line in read(watch, run)[8:8008]] == steps(1, 8000).splitlines()

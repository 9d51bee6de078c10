import gzip
import threading
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from runwatch.engine.pager import log_store
from runwatch.model.findings import Evidence
from runwatch.model.paging import Gap, ScanProgress
from runwatch.tui.app import RunwatchApp
from runwatch.tui.views.log.view import LogView
from tests.support.logs import ERROR, eventful, steps, watch_on
from tests.support.snapshots import LOG, healthy, with_run
from tests.support.terminal import Terminal


@pytest.fixture
def viewing(tmp_path, monkeypatch):
    """The viewer on real files."""
    monkeypatch.chdir(tmp_path)

    @asynccontextmanager
    async def open_log(size=(80, 24), **texts):
        for name, text in texts.items():
            Path(f"{name}.log").write_text(text)
        with watch_on(*(f"{name}.log" for name in texts)) as watch:
            async with RunwatchApp(watch).run_test(size=size) as pilot:
                terminal, app = Terminal(pilot), pilot.app
                await terminal.until(
                    lambda: app.snapshot and app.snapshot.runs and not app.snapshot.loading
                )
                await terminal.press("l")
                await terminal.sees("following")
                yield terminal

    return open_log


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_looks(viewing, watching, still_clock, size):
    async with viewing(size, train=eventful(12)) as real:
        watch, (run,) = real.feed, real.app.snapshot.runs
    async with watching(healthy(), size) as terminal:
        terminal.feed.log_extent = lambda log, generation=None: watch.log_extent(run.logs[0])
        terminal.feed.read_log = lambda _, line_filter, lines: watch.read_log(
            run.id, replace(line_filter, log=run.logs[0]), lines
        )
        terminal.app.screen.open(
            LogView(terminal.feed, healthy().runs[0].id, Evidence("", LOG, 23))
        )
        await terminal.sees("line 23 of 25")
        assert terminal.app.screen.text_to_copy() == ERROR
        terminal.looks_like("log")


async def test_it_follows_until_moved_and_then_counts_new_lines(viewing):
    async with viewing(train=steps(1, 500)) as terminal:
        with open("train.log", "a", buffering=1) as log:
            log.write(steps(501, 510))
            await terminal.sees("step 510/")
            await terminal.press("up")
            log.write(steps(511, 540))
            await terminal.sees("line 509 of 540", "30 new")
        assert "step 511/" not in terminal.text
        await terminal.press("end")
        await terminal.sees("step 540/", "following")


@pytest.mark.parametrize("old", ["train.log.1", "train.log.1.gz", None])
async def test_evidence_from_before_a_rotation_opens_while_its_file_exists(
    viewing, monkeypatch, old
):
    monkeypatch.setattr(log_store, "RECENT_BYTES", 0)
    async with viewing(train=steps(1, 2000)) as terminal:
        Path("train.log").rename("train.log.1")
        Path("train.log").write_text(steps(2001, 2040))
        await terminal.sees("step 2040/", "rotated")
        if old == "train.log.1.gz":
            Path(old).write_bytes(gzip.compress(steps(1, 2000).encode()))
        if old != "train.log.1":
            Path("train.log.1").unlink()
        run = terminal.app.snapshot.runs[0]
        before = ("line 7 of 2,000", "step 7/", "before a rotation")
        if not old:
            before = ("rotated away", "following")
        for text, words in (
            (steps(2007, 2007).strip(), ("line 7 of 40",)),
            (steps(7, 7).strip(), before),
            ("step 7: loss 3.85185", before),
        ):
            await terminal.press("escape")
            evidence = Evidence(text, run.logs[0], 7)
            terminal.app.screen.open(LogView(terminal.app.screen.feed, run.id, evidence))
            await terminal.sees(*words)
        await terminal.press("end")
        await terminal.sees("step 2040/", "following")


async def test_a_rotation_leaves_the_cursor_on_its_line(viewing):
    async with viewing(train=steps(1, 50)) as terminal:
        await terminal.press("home")
        await terminal.sees("line 1 of 50")
        Path("train.log").rename("train.log.1")
        Path("train.log").write_text(steps(51, 90))
        await terminal.sees("before a rotation", "line 1 of 50", "step 1/")


async def test_a_pattern_is_sought_in_all_logs_and_can_filter(viewing):
    async with viewing(rank0=steps(1, 50), rank1="[rank1]: 等待 7\nidle\n") as terminal:
        await terminal.sees("1 of 2")
        assert "& matches" not in terminal.text
        await terminal.press("slash", *r"等待 \d|step 4\d/", "enter")
        await terminal.sees("line 49 of 50", "& matches")
        await terminal.press("ampersand")
        await terminal.until(lambda: terminal.text.count("| loss") == 10)
        await terminal.press("n")
        await terminal.sees("In another log", "rank1.log", "line 1 of 2")
        assert "idle" not in terminal.text


async def test_it_goes_to_a_step_a_time_or_a_line(viewing):
    start = datetime(2026, 1, 31, 23)
    text = "".join(
        f"{start + timedelta(seconds=5 * n)} {steps(10 * n, 10 * n)[9:]}" for n in range(1, 2000)
    )
    async with viewing(train=text) as terminal:
        for place, words in (
            ("15005", "line 1,501 of"),
            ("00:10", "line 840 of"),
            ("2026-01-31 23:01", "line 12 of"),
            ("L500", "line 500 of"),
            ("99999", "No line of step 99,999 or later"),
            ("soon", "Give a step"),
        ):
            await terminal.press("at", *place, "enter")
            await terminal.sees(words)


async def test_the_footer_leaves_out_the_key_of_this_view(viewing):
    async with viewing((200, 24), train=steps(1, 5)) as terminal:
        await terminal.sees("c charts")
        assert "l log" not in terminal.text


async def test_pages_lead_through_more_than_is_at_hand(viewing):
    async with viewing(train=steps(1, 5000)) as terminal:
        await terminal.press("home")
        await terminal.sees("step 1/")
        page = terminal.text.count("| loss") - 1
        for turn in range(1, 8):
            await terminal.press("pagedown")
            await terminal.sees(f"step {(turn + 1) * page + 1}/")
            assert terminal.cursor_row[0] == str(turn * page + 1)


async def test_search_goes_both_ways_and_round_the_end(viewing):
    async with viewing(train=eventful(5000)) as terminal:
        await terminal.press("slash", *"777/", "enter")
        await terminal.sees("line 4,785 of", "step 4777/")
        await terminal.press("N")
        await terminal.sees("step 3777/")
        await terminal.press("n")
        await terminal.sees("step 4777/")
        await terminal.press("n")
        await terminal.sees("step 777/", "Went round the end")
        await terminal.press("x")
        await terminal.sees("line 5,011 of", "[bold]x[/]")
        await terminal.press("slash", *"[/q", "enter")
        await terminal.sees("No match for [/q")


async def test_filters_and_long_lines(viewing):
    async with viewing(train=eventful(5000)) as terminal:
        await terminal.press("h")
        await terminal.sees("(4 ranks) [rank0]: loading", "steps hidden")
        assert "| loss" not in terminal.text
        await terminal.press("z")
        await terminal.sees("[rank3]: loading")
        await terminal.press("colon", "1", "enter")
        await terminal.until(
            lambda: "only rank 1" in terminal.text and "[rank3]" not in terminal.text
        )
        await terminal.sees("[rank1]: loading")
        assert "ends here" not in terminal.text
        await terminal.press("w")
        await terminal.sees("ends here")
        await terminal.press("w", *["right"] * 9)
        await terminal.sees("ends here")
        await terminal.press("exclamation_mark")
        await terminal.sees("No line passes the filter")


async def test_brackets_lead_to_the_runs_other_logs(viewing):
    async with viewing(rank0=steps(1, 50), rank1="[rank1]: waiting\n") as terminal:
        await terminal.sees("rank0.log  1 of 2")
        await terminal.press("right_square_bracket")
        await terminal.sees("rank1.log  2 of 2", "[rank1]: waiting")


async def test_a_tiny_terminal_shows_the_end(viewing):
    async with viewing((30, 8), train=eventful()) as terminal:
        await terminal.sees("saving: 100%")
        await terminal.press("w", "up", "pageup", "w", "right", "left", "home")
        await terminal.sees("line 1 of")


async def test_a_ranks_view_leads_to_its_own_lines(watching):
    async with watching(healthy()) as terminal:
        (run,) = healthy().runs
        terminal.app.screen.open(LogView(terminal.feed, run.id, rank=run.ranks[2]))
        await terminal.sees("only rank 2")


async def test_escape_stops_a_search_and_stays(watching):
    stopped = threading.Event()

    def endless(run_id, line_filter, lines):
        try:
            while not stopped.wait(0.01):
                yield ScanProgress(2500)
        finally:
            stopped.set()

    async with watching(healthy()) as terminal:
        await terminal.press("l")
        await terminal.sees("the text of line 5000")
        terminal.feed.read_log = endless
        await terminal.press("slash", "a", "enter")
        await terminal.sees("Searching, 50%")
        await terminal.press("escape")
        await terminal.sees("Search stopped", "the text of line 5000")
        await terminal.until(stopped.is_set)


async def test_it_says_what_is_out_of_reach(watching):
    async with watching(healthy()) as terminal:
        terminal.feed.read_log = lambda _, line_filter, lines: (
            [Gap(min(lines), max(lines), "the host is lost")] if lines else []
        )
        await terminal.press("l")
        await terminal.sees("Lines 1 to 5,000 are out of reach: the host is lost")
        await terminal.press("slash", "a", "enter")
        await terminal.sees("No match for a; 5,000 lines out of reach")


async def test_a_run_without_a_log_says_how_to_name_one(watching):
    async with watching(with_run(healthy(), logs=())) as terminal:
        terminal.feed.text_logs = lambda run_id: ()
        await terminal.press("l")
        await terminal.sees("no text log in view")
        await terminal.press("x", "h", "up", "pagedown", "right", "left_square_bracket")
        assert "/ search" not in terminal.text

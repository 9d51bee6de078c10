from dataclasses import replace

import numpy as np
import pytest

from runwatch.model.steps import Series
from runwatch.tui.views.rank.peers import Peers
from tests.support.snapshots import (
    HOSTILE,
    NOW,
    healthy,
    hung,
    nan_loss,
    no_points,
    one_point,
    per_rank,
    saved_log,
    troubled,
    with_run,
)

TIMES = NOW - np.arange(20.0, 0, -1)


def with_vitals(snapshot):
    """Rank 1 heats up while the others stay at 58°C."""
    ranks = tuple(
        replace(
            rank,
            device_history={
                "util_percent": Series(TIMES, np.full(20, 96.0)),
                "temp_c": Series(TIMES, np.linspace(58, 88 if rank.rank == 1 else 58, 20)),
                "power_w": Series(TIMES, np.full(20, 288.0)),
            },
        )
        for rank in snapshot.runs[0].ranks
    )
    return with_run(snapshot, ranks=ranks)


async def test_a_rank_shows_its_process_device_findings_and_log(watching):
    async with watching(troubled(), (120, 40)) as terminal:
        await terminal.press("enter")
        await terminal.sees("rank 1", "pid 7001", "910B2", "ran out of memory")
        await terminal.sees("process memory · 48.0 GiB", "51.0/64.0 GiB")
        await terminal.sees("[rank0]: first line", HOSTILE)
        assert "shared log" not in terminal.text
        await terminal.press("escape")
        assert terminal.cursor_row[:2] == ["X", "1"]


async def test_the_runs_curves_are_never_passed_off_as_the_ranks(watching):
    async with watching(healthy(), (120, 24)) as terminal:
        await terminal.press("enter")
        await terminal.sees("run's loss", "run's step time")
        await terminal.receive(per_rank())
        await terminal.sees("─ loss", "─ step time")
        assert "run's" not in terminal.text


async def test_a_shared_or_missing_log_is_called_so(watching):
    async with watching(healthy()) as terminal:
        terminal.feed.excerpt = replace(terminal.feed.excerpt, own=False)
        await terminal.press("enter")
        await terminal.sees("shared log")
        terminal.feed.excerpt = None
        await terminal.press("escape", "enter")
        await terminal.sees("no log in view")


@pytest.mark.parametrize("size", [(30, 8), (80, 24)])
async def test_a_long_log_opens_at_its_end_and_stays_where_it_is_scrolled(watching, size):
    async with watching(healthy(), size) as terminal:
        lines = tuple(f"line {number:03}" for number in range(100))
        terminal.feed.excerpt = replace(terminal.feed.excerpt, lines=lines)
        await terminal.press("enter")
        await terminal.sees("line 099")
        await terminal.press("home")
        await terminal.sees("line 000")
        terminal.feed.excerpt = replace(terminal.feed.excerpt, lines=("changed", *lines))
        await terminal.receive(healthy())
        await terminal.sees("changed", "line 000")


async def test_a_log_that_does_not_answer_holds_up_no_key(watching):
    async with watching(healthy()) as terminal:
        terminal.feed.log_answers.clear()
        await terminal.press("enter")
        await terminal.sees("pid 7000")
        await terminal.press("escape", "j")
        assert terminal.cursor_row[0] == "1"


async def test_a_rank_that_leaves_is_not_shown_as_current(watching):
    async with watching(healthy()) as terminal:
        await terminal.press("enter")
        await terminal.receive(with_run(healthy(), ranks=()))
        await terminal.sees("no longer in view")


async def test_memory_that_only_the_log_tells_is_shown(watching):
    async with watching(saved_log()) as terminal:
        assert terminal.cursor_row[:3] == ["0", "20.0", "GiB"]
        await terminal.press("enter")
        await terminal.sees("allocated 20.0 GiB", "none known")


async def test_w_shows_the_ends_of_long_log_lines(watching):
    async with watching(healthy()) as terminal:
        lines = tuple(f"start{number} {'x' * 200} end{number}" for number in range(40))
        terminal.feed.excerpt = replace(terminal.feed.excerpt, lines=lines)
        await terminal.press("enter")
        await terminal.sees("start39")
        assert "end39" not in terminal.text
        await terminal.press("w")
        await terminal.sees("end39")


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_looks(watching, still_clock, size):
    async with watching(with_vitals(hung()), size) as terminal:
        await terminal.press("enter")
        await terminal.sees("[rank0]: first line", "in the data loader", "_next_data")
        terminal.looks_like("rank")


async def test_keys_go_to_a_neighbour_to_trouble_and_to_a_number(watching):
    async with watching(hung()) as terminal:
        await terminal.press("home", "enter", "[")
        await terminal.sees("pid 7003")
        await terminal.press("]")
        await terminal.sees("pid 7000")
        await terminal.press("N")
        await terminal.sees("pid 7001")
        assert "in trouble" not in terminal.text
        await terminal.press(":", "9", "enter")
        await terminal.sees("no such rank")
        await terminal.press("backspace", "2", "enter")
        await terminal.sees("pid 7002", "waiting in all_reduce")
        assert terminal.app.screen.text_to_copy().startswith("rank 2 of")


async def test_one_ranks_lines_never_pass_for_the_next_ones(watching):
    async with watching(healthy()) as terminal:
        await terminal.press("enter")
        await terminal.sees("first line")
        terminal.feed.log_answers.clear()
        await terminal.press("]")
        await terminal.sees("pid 7001", "Reading…")
        assert "first line" not in terminal.text


async def test_charts_that_do_not_fit_are_a_key_away(watching):
    async with watching(with_vitals(healthy())) as terminal:
        await terminal.press("j", "enter")
        await terminal.sees("─ process memory", "─ util", "58°C · 288 W · median of 3")
        await terminal.press(">")
        await terminal.sees("─ temp · 88°C", "─ power")


def test_the_median_leaves_out_the_rank_itself_and_peers_that_fell_silent():
    run = healthy().runs[0]
    histories = [
        Series(TIMES, np.full(20, 99.0)),
        Series(TIMES, np.full(20, 50.0)),
        Series(TIMES[:10], np.full(10, 60.0)),
        Series(TIMES, np.full(20, np.nan)),
    ]
    ranks = tuple(replace(rank, memory=own) for rank, own in zip(run.ranks, histories, strict=True))
    median = Peers(ranks[0], replace(run, ranks=ranks)).median(lambda rank: rank.memory, 2)
    assert median.y.tolist() == [55] * 12 + [50] * 8


def test_a_sample_of_peers_is_called_so():
    run = healthy(1024, 8).runs[0]
    assert Peers(run.ranks[5], run).name == "median of 32 of 1,023"


@pytest.mark.parametrize("size", [(30, 8), (120, 24)])
@pytest.mark.parametrize("make", [nan_loss, one_point, no_points])
async def test_odd_series_crash_nothing(watching, make, size):
    async with watching(make(), size) as terminal:
        await terminal.press("enter", ">", "]")
        await terminal.sees("pid 7001")

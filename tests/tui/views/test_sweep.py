import math
from dataclasses import replace

import pytest

from runwatch.tui.views.sweep import differing_settings
from tests.support.snapshots import latest, many_runs, table


def sweep(*losses):
    base = many_runs(len(losses), failed=())
    tables = [table(loss=each) for each in losses]
    pairs = zip(base.runs, tables, strict=True)
    return replace(base, runs=tuple(replace(r, table=t, latest=latest(t)) for r, t in pairs))


def test_a_setting_that_is_not_stated_is_no_difference():
    first, second = many_runs(2).runs
    second = replace(second, settings={**second.settings, "zero_stage": 3})
    assert differing_settings([first, second]) == ["lr"]


async def test_marked_runs_share_a_chart_and_enter_opens_one(watching, still_clock):
    async with watching(sweep([4.0, 3.0, 2.5], [9.0, 9.0], [4.0, 2.0, 1.0])) as terminal:
        await terminal.press("x", "j", "x", "C")
        await terminal.sees("LAST LOSS")
        terminal.looks_like("sweep")
        await terminal.press("j", "enter")
        await terminal.sees("run 3 of 3")
        await terminal.press("escape")
        await terminal.sees("LAST LOSS")


@pytest.mark.parametrize("size", [(30, 8), (120, 40)], ids=str)
async def test_no_series_breaks_it(watching, size):
    async with watching(sweep([1.0], [2.0]), size) as terminal:
        await terminal.press("C", "L")
        for losses in ([math.nan, math.nan], [0.0, -1.0], [-1.7e308, 1.7e308], [1.0] * 200):
            await terminal.receive(sweep(losses, losses))
            await terminal.press("]", "w", "L", "+")
            await terminal.sees("compare")
        await terminal.receive(many_runs(0))
        await terminal.sees("No step has been logged")

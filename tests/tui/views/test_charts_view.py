import math
import random
from dataclasses import replace

import numpy as np
import pytest
from textual.visual import Visual, visualize

from runwatch.model.comparison import Comparison
from runwatch.model.findings import Finding
from runwatch.tui.charts.plot import Plot
from runwatch.tui.charts.small_chart import Chart
from tests.support import snapshots
from tests.support.snapshots import HOSTILE, healthy, run_of, table

SPIKE = Finding("loss_spike", "warning", "Loss rose to 9", "Look at the data.", step=400)


def drawn(widget):
    visual = visualize(widget, widget.render())
    strips = Visual.to_strips(widget, visual, widget.size.width, None, widget.visual_style)
    return "\n".join(strip.text for strip in strips)


def showing(steps, **fields):
    return replace(healthy(), runs=(run_of(steps, **fields),))


def eventful(count=1000, **fields):
    steps = range(1, count + 1)
    loss = [2 + 300 / (step + 60) + step * 7 % 11 / 50 for step in steps]
    loss[399], loss[799] = 9.0, math.nan
    metrics = table(
        loss=loss,
        eval_loss=[None if step % 200 else 2.5 + 300 / (step + 60) for step in steps],
        grad_norm=[8.0 if step == 400 else 1 + step % 5 / 10 for step in steps],
        lr=[3e-4 * min(step / 100, 1.1 - step / 1000) for step in steps],
    )
    metrics = replace(metrics, times=snapshots.NOW + 4.0 * metrics.steps)
    return showing(metrics, findings=(SPIKE,), restarts=(600,), **fields)


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_the_look(watching, still_clock, size):
    async with watching(eventful(), size) as terminal:
        await terminal.press("c")
        terminal.looks_like("charts")
        await terminal.press("v", "n")
        terminal.looks_like("charts-stacked")


async def test_marks_are_visited_in_turn_and_named(watching):
    async with watching(eventful()) as terminal:
        await terminal.press("c", "n")
        await terminal.sees("step 400 · ! Loss rose to 9", "loss 9.000", "eval: 3.152 at 400")
        await terminal.press("n")
        await terminal.sees("restarted at step 600")
        await terminal.press("n")
        await terminal.sees("loss is NaN or infinite at step 800", "loss nan")
        await terminal.press("N")
        assert terminal.app.screen.text_to_copy().startswith("step 600 · R restarted")


async def test_the_cursor_finds_one_spike_among_many_steps(watching):
    loss = np.full(50_000, 2.0)
    loss[49_123] = 7
    async with watching(showing(table(loss=loss.tolist()))) as terminal:
        await terminal.press("c", "left")
        await terminal.sees("step 49,124", "loss 7.000", "smoothed (100): 2.050")
        await terminal.press("w")
        await terminal.sees("smoothed (50): 2.100")
        await terminal.press("d")
        await terminal.sees("raw values hidden", "▲")


async def test_a_click_reads_the_step_under_it(watching):
    async with watching(eventful()) as terminal:
        await terminal.press("c")
        (axis,) = (line for line in terminal.text.splitlines() if "└" in line)
        await terminal.pilot.click(offset=(axis.index("!"), 8))
        await terminal.sees("step 400", "loss 9.000")


async def test_a_zoomed_chart_holds_still_and_a_whole_one_follows(watching):
    async with watching(eventful()) as terminal:
        await terminal.press("c", "n", "plus", "plus", "plus")
        await terminal.sees("steps 350 to 475")
        before = terminal.text
        await terminal.receive(eventful(1100))
        assert terminal.text.splitlines()[1:] == before.splitlines()[1:]
        await terminal.press("shift+right")
        await terminal.sees("steps 381 to 506")
        await terminal.press("0")
        await terminal.sees("step 1,100")


async def test_metrics_are_chosen_by_key_search_and_click(watching):
    steps = table(loss=[3, 2], lr=[0.5, 0.25], **{HOSTILE: [7, 8]})
    async with watching(showing(steps), (200, 50)) as terminal:
        await terminal.press("c", "right_square_bracket")
        await terminal.sees("learning rate 0.2500")
        await terminal.press("slash", *"alert")
        await terminal.until(lambda: terminal.app.screen.query_one("CommandList").option_count == 1)
        await terminal.press("enter")
        await terminal.sees(f"{HOSTILE} 8.000")
        await terminal.pilot.click("MetricList", offset=(4, 1))
        await terminal.sees("loss 2.000")


async def test_a_log_scale_says_what_it_leaves_out(watching):
    async with watching(showing(table(loss=[100, 0, -1, 1, 0.01]))) as terminal:
        await terminal.press("c", "L")
        await terminal.sees("log scale", "2 values <= 0 left out", " 10 ┤", "0.1 ┤")


async def test_time_comes_from_stamps_or_else_from_step_times(watching):
    steps = table(loss=[3] * 31, step_time_s=[60] * 31)
    unstamped = replace(steps, times=np.full(31, np.nan))
    async with watching(showing(steps)) as terminal:
        await terminal.press("c", "x")
        await terminal.sees("from the log's stamps", "after 2m 0s")
        await terminal.receive(showing(unstamped))
        await terminal.sees("as summed step times", "after 30m 0s")
        await terminal.receive(showing(replace(unstamped, columns={"loss": steps.columns["loss"]})))
        await terminal.sees("by step")


async def test_phases_have_shares(watching):
    steps = table(
        reward=[0.1, 0.2], step_time_s=[10, 10], rollout_time_s=[5, 7], train_time_s=[3, 3]
    )
    async with watching(showing(steps)) as terminal:
        await terminal.press("c")
        await terminal.sees("rollout 60%", "training 30%", "other 10%")
        await terminal.press("home")
        await terminal.sees("rollout 50%", "other 20%")


async def test_a_baseline_is_drawn_and_the_parting_marked(watching, still_clock):
    baseline = table(loss=[2 + 300 / (step + 60) - (step > 250) for step in range(1, 1201)])
    comparison = Comparison("gpu.log", baseline, 999, 251, 12.0, 80.0, 400, 5.0, -2.0)
    async with watching(eventful(comparison=comparison)) as terminal:
        await terminal.press("c", "n")
        await terminal.sees("parts from the baseline at step 251", "baseline: 1.965", "gpu.log")
        terminal.looks_like("charts-compared")


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_the_error_lies_under_both_curves_with_its_tolerance(watching, size):
    errors = table(loss=[-step / 200 for step in range(1, 1001)]).series("loss")
    comparison = Comparison(
        "gpu.log", table(loss=[3] * 1000), tolerances={"loss": 2}, errors={"loss": errors}
    )
    async with watching(eventful(comparison=comparison), size) as terminal:
        await terminal.press("c", "L")
        await terminal.sees("log scale", "loss error -5.00%", "tolerance: ±2%")
        assert sum("╌╌╌" in line for line in terminal.text.splitlines()) == 2


async def test_an_unchanged_chart_is_not_drawn_again(watching, monkeypatch):
    drawn = []
    for widget in (Chart, Plot):
        monkeypatch.setattr(
            widget, "render", lambda self, render=widget.render: drawn.append(self) or render(self)
        )
    async with watching(eventful(), (200, 50)) as terminal:
        for keys in ((), ("c",)):
            await terminal.press(*keys)
            await terminal.receive(eventful())
            drawn.clear()
            await terminal.receive(eventful())
            assert not drawn
            await terminal.receive(eventful(1001))
            await terminal.until(lambda: drawn)
            await terminal.receive(eventful())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("size", [(80, 24), (30, 8)])
async def test_odd_series_survive_any_key(watching, size):
    odd = [
        snapshots.nan_loss(),
        snapshots.one_point(),
        snapshots.no_points(),
        snapshots.troubled(),
        snapshots.with_losses(math.nan, math.inf),
        snapshots.with_losses(0, 0, 0),
        snapshots.with_losses(1.7e308, -1.7e308, 5e-324, 1.7e308, 1.7e308),
        showing(table(lr=[5e-324, 1e-323], grad_norm=[None, 1], train_time_s=[math.nan, 0])),
    ]
    keys = "left right home end plus minus pageup pagedown 0 n N w W d L x v right_square_bracket"
    shuffled = random.Random(6)
    async with watching(eventful(), size) as terminal:
        await terminal.press("c")
        plot = terminal.app.screen.query_one(Plot)
        for snapshot in odd:
            await terminal.receive(
                replace(snapshot, runs=(replace(snapshot.runs[0], id="node01:29500"),))
            )
            await terminal.press(*shuffled.sample(keys.split(), 8))
            assert "step" in drawn(plot)


async def test_a_small_chart_makes_room_for_the_curve_under_it(watching):
    async with watching(healthy(), (200, 50)) as terminal:
        chart = terminal.app.screen.query(Chart).first()
        own, peers = table(loss=[1, 2, 1]), table(loss=[90, math.nan, 100, 5000])
        chart.show("loss", own.series("loss"), under=peers.series("loss"))
        top = drawn(chart).splitlines()[0]
        assert top.split()[:2] == ["100", "┤"]
        assert top[-1] != " "

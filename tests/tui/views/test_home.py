from dataclasses import replace

import pytest
from rich.cells import cell_len

from runwatch.model.snapshot import Host, Snapshot
from runwatch.model.training import Launch, Training
from tests.support.snapshots import HOSTILE, NOW, many_runs


def listed(terminal):
    rows = [line for line in terminal.text.splitlines() if line.startswith("│")]
    return [word for row in rows for word in row.split() if word.startswith("run-")]


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
async def test_it_looks_as_approved(watching, still_clock, size):
    async with watching(many_runs(), size) as terminal:
        await terminal.sees("4 runs", "2 of 4 devices free")
        terminal.looks_like("home")


async def test_a_run_tells_of_trouble_in_the_others(watching):
    async with watching(many_runs()) as terminal:
        await terminal.press("j", "enter")
        await terminal.sees("Healthy", "run-2 failed, out of memory")
        await terminal.press("f")
        await terminal.sees("Nothing has been found in this run", "run-2  Failed")
        await terminal.press("enter")
        await terminal.sees("run 3 of 4")
        assert "in trouble" not in terminal.text
        await terminal.press("r", "escape")
        await terminal.sees("4 runs")
        assert "run-3" in terminal.cursor_row


async def test_rows_hold_still_while_the_cursor_moves(watching):
    async with watching(many_runs(failed=())) as terminal:
        await terminal.press("j")
        await terminal.receive(replace(many_runs(5, failed=(3,)), taken_at=NOW + 2))
        assert listed(terminal) == ["run-0", "run-1", "run-2", "run-3", "run-4"]
        await terminal.receive(replace(many_runs(5, failed=(3,)), taken_at=NOW + 12))
        assert listed(terminal)[0] == "run-3"
        assert "run-1" in terminal.cursor_row


async def test_a_failure_comes_into_sight_in_a_long_list(watching):
    async with watching(many_runs(200, failed=())) as terminal:
        await terminal.receive(replace(many_runs(200, failed=(77,)), taken_at=NOW + 2))
        assert listed(terminal)[:2] == ["run-77", "run-0"]
        assert "run-0" in terminal.cursor_row


async def test_filter_and_sort(watching):
    async with watching(many_runs()) as terminal:
        await terminal.press("/", *"bob", "enter")
        assert listed(terminal) == ["run-1", "run-3"]
        await terminal.press("escape", "!")
        assert listed(terminal) == ["run-2"]
        await terminal.press("escape", "<", "<", "i")
        await terminal.sees("by name")
        assert listed(terminal) == ["run-3", "run-2", "run-1", "run-0"]


@pytest.mark.parametrize(("keys", "shown"), [((), "4 runs"), (("j",), "run 1 of 4")])
async def test_runs_found_later_open_the_list_unless_a_view_is_in_use(watching, keys, shown):
    async with watching(replace(many_runs(1), loading=True)) as terminal:
        await terminal.sees("RANK")
        await terminal.press(*keys)
        await terminal.receive(many_runs())
        await terminal.sees(shown)


async def test_with_one_run_a_key_leads_to_the_free_devices(watching):
    async with watching(many_runs(1)) as terminal:
        await terminal.press("escape")
        await terminal.sees("RANK")
        await terminal.press("a", "d", "y")
        await terminal.sees("1 run", "to the clipboard")
        assert terminal.app.clipboard.endswith("_VISIBLE_DEVICES=2,3")


async def test_one_training_opens_on_its_latest_launch(watching):
    training = Training(
        "gpt", (Launch("id0", "run-0", "failed"), Launch("id1", "run-1", "running"))
    )
    async with watching(replace(many_runs(2, failed=(0,)), trainings=(training,))) as terminal:
        await terminal.sees("run-1", "RANK")
        assert "in trouble" not in terminal.text
        await terminal.press("escape")
        await terminal.sees("resumed")
        assert listed(terminal) == ["run-1", "run-0"]


async def test_an_idle_cluster_shows_its_devices_and_what_is_out_of_reach(watching):
    hosts = (*many_runs().hosts, Host("node09", "unreachable", error="no route"))
    async with watching(Snapshot(NOW, hosts)) as terminal:
        await terminal.sees("2 of 4 free", "VISIBLE_DEVICES=2,3", "node09", "no route")


async def test_a_run_that_goes_is_not_swapped_for_another(watching):
    async with watching(many_runs()) as terminal:
        await terminal.press("G", "enter")
        await terminal.receive(many_runs(3))
        await terminal.sees("no longer in view")


@pytest.mark.parametrize(("keys", "names"), [((), 4), (("enter",), 1), (("x", "x", "C"), 2)])
async def test_e_exports_what_is_in_view(watching, tmp_path, monkeypatch, keys, names):
    monkeypatch.chdir(tmp_path)
    async with watching(many_runs()) as terminal:
        await terminal.press(*keys, "e")
        await terminal.sees("Wrote")
    (report,) = tmp_path.glob("*.md")
    text = report.read_text()
    assert sum(f"run-{n}" in text or f"id{n}" in text for n in range(4)) == names


async def test_wide_and_hostile_names_keep_the_columns_aligned(watching):
    base = many_runs(3, failed=())
    names = ("训练" * 30 + "一", HOSTILE, "short")
    runs = tuple(replace(run, name=name) for run, name in zip(base.runs, names, strict=True))
    async with watching(replace(base, runs=runs)) as terminal:
        await terminal.sees("练一", "[bold]")
        rows = [line for line in terminal.text.splitlines() if "120/5,000" in line]
        assert len(rows) == 3
        assert len({cell_len(row.partition("running")[0]) for row in rows}) == 1

import math
import re
from dataclasses import replace

import pytest

from runwatch.model.findings import Finding
from runwatch.tui.views.overview.rank_arrays import RankArrays, by_host, measure_from
from tests.support.snapshots import GIB, NOW, healthy, per_rank, with_run


def listed(terminal):
    return [int(number) for number in re.findall(r"(\d+)  node\d\d ", terminal.text)]


def using(*gibs, at=NOW):
    base = healthy(len(gibs))
    pairs = zip(base.runs[0].ranks, gibs, strict=True)
    ranks = tuple(replace(rank, mem_used_bytes=gib and gib * GIB) for rank, gib in pairs)
    return replace(with_run(base, ranks=ranks), taken_at=at)


def with_slow(*ranks):
    slow = Finding("straggler", "warning", "Some are slow", "Look", ranks=ranks)
    return with_run(healthy(16, 4), findings=(slow,))


@pytest.mark.parametrize(
    ("wanted", "ranks"),
    [
        ("1", [1]),
        ("0-2,12", [0, 1, 2, 12]),
        ("0-1, 12,", [0, 1, 12]),
        ("14-", [14, 15]),
        ("7003", [3]),
        ("node[02,04] 6-13", [6, 7, 12, 13]),
        ("NODE[03-09]", range(8, 16)),
        ("node01,node04", [0, 1, 2, 3, 12, 13, 14, 15]),
        ("node[0", range(16)),
        ("strag 910b", [5]),
        ("5-2", []),
        ("[", []),
        ("x[1-99999999]", []),
        ("²", []),
    ],
)
def test_filters(wanted, ranks):
    snapshot = with_slow(5)
    assert RankArrays(snapshot.runs[0], snapshot).matching(wanted).nonzero()[0].tolist() == list(
        ranks
    )


def test_hosts_sort_by_their_numbers_and_nan_is_the_worst_loss():
    base = healthy()
    facts = [("n10", 2.0), (None, None), ("n9", math.nan), ("n100", 10.0)]
    ranks = tuple(
        replace(rank, host=host, latest={"loss": loss})
        for rank, (host, loss) in zip(base.runs[0].ranks, facts, strict=True)
    )
    arrays = RankArrays(replace(base.runs[0], ranks=ranks), base)
    assert arrays.ordered(by_host, falling=False).tolist() == [2, 0, 3, 1]
    by_loss = measure_from(lambda rank: rank.latest["loss"])
    assert arrays.ordered(by_loss, falling=True).tolist() == [2, 3, 0, 1]


async def test_numbers_sort_as_numbers_and_the_unknown_come_last(watching):
    async with watching(using(9, None, 30, 10)) as terminal:
        await terminal.press(">", ">", ">")
        await terminal.sees("by memory", "GiB▼")
        assert listed(terminal) == [2, 3, 0, 1]
        await terminal.press("i")
        assert listed(terminal) == [0, 3, 2, 1]


async def test_a_click_on_a_heading_sorts_and_a_second_inverts(watching):
    async with watching(using(9, 20, 30, 10)) as terminal:
        y, line = next(row for row in enumerate(terminal.text.splitlines()) if "MEMORY" in row[1])
        for order in ([2, 1, 3, 0], [0, 3, 1, 2]):
            await terminal.pilot.click(offset=(line.index("MEMORY"), y))
            await terminal.until(lambda order=order: listed(terminal) == order)


async def test_every_column_sorts(watching):
    async with watching(per_rank(), (200, 50)) as terminal:
        titles = set()
        for _ in range(12):
            await terminal.press("<")
            titles.add(re.search(r"ranks · by ([a-z ]+)", terminal.text)[1])
        assert len(titles) == 12


async def test_the_order_holds_for_a_while_and_the_cursor_keeps_its_rank(watching):
    async with watching(using(40, 30, 20, 10)) as terminal:
        await terminal.press(">", ">", ">", "j")
        await terminal.receive(using(10, 20, 30, 40, at=NOW + 2))
        assert listed(terminal) == [0, 1, 2, 3]
        await terminal.receive(using(10, 20, 30, 40, at=NOW + 12))
        assert listed(terminal) == [3, 2, 1, 0]
        assert terminal.cursor_row[0] == "1"


async def test_ranks_in_trouble_are_one_key_away(watching):
    async with watching(with_slow(5, 12), (120, 40)) as terminal:
        for key, rank in (("n", "12"), ("n", "5"), ("N", "12")):
            await terminal.press(key)
            assert terminal.cursor_row[1] == rank
        await terminal.press("!")
        await terminal.sees("2 of 16 ranks in trouble")
        assert listed(terminal) == [5, 12]
        await terminal.receive(healthy(16, 4))
        await terminal.sees("No rank in view has an alarm")
        await terminal.press("escape")
        assert len(listed(terminal)) == 16


async def test_a_jump_reaches_a_rank_that_the_filter_hides(watching):
    async with watching(healthy(512, 8)) as terminal:
        await terminal.press("/", *"0-3", "enter", ":", *"400", "enter")
        await terminal.until(lambda: "▌" in terminal.text and terminal.cursor_row[0] == "400")
        assert terminal.app.screen.text_to_copy().startswith("rank 400, host node51, pid 7400")


async def test_keys_of_the_table_are_text_in_the_filter(watching):
    async with watching(healthy()) as terminal:
        await terminal.press("/", *"n:!>ri")
        await terminal.sees("match n:!>ri")

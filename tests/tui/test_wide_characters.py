"""A Chinese character takes two cells, and columns still line up."""

import json
import re
from dataclasses import replace

import pytest
from rich.cells import cell_len

from runwatch.model.readings import LogId
from runwatch.outputs.reports.formats import render
from runwatch.tui.views.registry import VIEWS
from tests.support import snapshots

NAMES = ("通义千问-预训练", "run-1", "迁移到昇腾之后的精度对齐实验-第二轮-学习率减半", "微调")
LOG = LogId("node01", "/数据/实验 一/训练日志.log")


def chinese():
    base = snapshots.many_runs()
    ranks = snapshots.per_rank().runs[0].ranks
    hosts = ("节点一", "node01", "北京机房-昇腾集群-第三机柜-节点二", "节点三")
    ranks = tuple(replace(rank, host=host) for rank, host in zip(ranks, hosts, strict=True))
    runs = tuple(
        replace(run, name=name, user="张伟", script="训练.py", logs=(LOG,), ranks=ranks)
        for run, name in zip(base.runs, NAMES, strict=True)
    )
    return replace(base, runs=runs)


def starts(text, pattern):
    """The cells at which the pattern begins, over the lines that have it."""
    matches = filter(None, (re.search(pattern, line) for line in text.splitlines()))
    return [cell_len(match.string[: match.start()]) for match in matches]


def assert_framed(text, width):
    for line in text.splitlines():
        assert cell_len(line) == width, text
        if line[0] in "╭│╰":
            assert line.rstrip()[-1] in "╮│╯", text


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
async def test_every_view_keeps_its_columns(watching, size):
    async with watching(chinese(), size) as terminal:
        await terminal.sees(NAMES[0], "学习率减半")
        states = starts(terminal.text, r"(?<=  )(STATE|running|failed)  ")
        assert states == [states[0]] * 5
        await terminal.press("C")
        assert_framed(terminal.text, size[0])
        await terminal.press("escape", "enter")
        await terminal.sees("节点一", "节点二")
        memory = starts(terminal.text, r"48\.0/64\.0")
        assert memory == [memory[0]] * 4
        for key in ("enter", *(key for key, _, _ in VIEWS.values())):
            assert_framed(terminal.text, size[0])
            await terminal.press(key)
        assert_framed(terminal.text, size[0])


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_reports_keep_their_columns(format):
    snapshot = chinese()
    report = render(snapshot, format)
    assert NAMES[0] in report
    states = starts(report, r"(?<=[ |] )(running|failed) +[|\d ]")
    assert states == [states[0]] * 4
    report = render(replace(snapshot, runs=snapshot.runs[:1]), format)
    assert LOG.path in report
    memory = starts(report, r"48\.0 ?/ ?64\.0")
    assert memory == [memory[0]] * 4


def test_data_keeps_the_names():
    assert {run["name"] for run in json.loads(render(chinese(), "json"))["runs"]} == set(NAMES)

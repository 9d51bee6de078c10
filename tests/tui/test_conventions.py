import re
from dataclasses import replace

import pytest
from rich.cells import cell_len
from textual.color import Color

from runwatch.outputs.reports.ascii import to_ascii
from runwatch.tui.app import RunwatchApp
from runwatch.tui.ascii_filter import AsciiFilter
from runwatch.tui.themes import DARK, LIGHT, terminal_theme
from runwatch.tui.views.overview.view import Overview
from runwatch.tui.views.registry import VIEWS
from runwatch.tui.widgets.styles import MUTED
from tests.support.program import runwatch
from tests.support.snapshots import HOSTILE, NOW, healthy, hung, troubled

PLACE_KEYS = [key for name, (key, *_) in VIEWS.items() if name not in ("runs", "training")]
at_both_ends = pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)


def line(terminal, number):
    return terminal.text.splitlines()[number]


async def click(terminal, row, text):
    y = row % terminal.app.size.height
    await terminal.pilot.click(offset=(line(terminal, y).index(text), y))


@at_both_ends
async def test_help_looks_as_approved(watching, still_clock, size):
    async with watching(hung(), size) as terminal:
        terminal.feed.stacks_answers.put(False)
        await terminal.press("s", "?")
        await terminal.sees("This view", "Everywhere")
        # What shows through from behind belongs to the other view's test.
        terminal.app.screen.styles.background = "black"
        await terminal.until(lambda: "runwatch" not in terminal.text)
        terminal.looks_like("help")


@at_both_ends
async def test_stacks_look_as_approved(watching, still_clock, size):
    async with watching(hung(), size) as terminal:
        terminal.feed.stacks_answers.put(True)
        await terminal.press("s")
        await terminal.until(lambda: not terminal.app.screen._asking)
        await terminal.receive(replace(hung(), taken_at=NOW + 1))
        await terminal.sees("Taken 13s ago")
        terminal.looks_like("stacks")


@pytest.mark.parametrize("width", [30, 80])
async def test_every_footer_keeps_help_and_quit(watching, width):
    async with watching(healthy(), (width, 24)) as terminal:
        await terminal.sees("? help  q quit")
        for key in ["enter", *PLACE_KEYS]:
            await terminal.press(key)
            await terminal.sees("esc back", "? help  q quit")


async def test_hopping_keeps_the_trail_short(watching):
    async with watching(healthy()) as terminal:
        await terminal.press("enter", *PLACE_KEYS, *PLACE_KEYS[::-1], *PLACE_KEYS)
        kinds = [type(view) for view in terminal.app.screen_stack]
        assert len(kinds) == len(set(kinds))


async def test_the_footer_and_the_breadcrumbs_take_clicks(watching):
    async with watching(healthy(), (200, 50)) as terminal:
        await terminal.press("f")
        await click(terminal, -1, "s stacks")
        await terminal.sees("node01:29500 / findings / stacks")
        await click(terminal, 0, "node01")
        await terminal.until(lambda: isinstance(terminal.app.screen, Overview))


async def test_a_narrow_title_still_says_where_you_are(watching):
    async with watching(healthy(), (30, 8)) as terminal:
        await terminal.press("enter", "f", "s")
        await terminal.until(lambda: "stacks" in line(terminal, 0))


async def test_the_palette_switches_run_and_theme(watching):
    (run,) = healthy().runs
    async with watching(replace(healthy(), runs=(run, replace(run, id=HOSTILE)))) as terminal:
        await terminal.press("f", "ctrl+p", *"bold")
        await terminal.until(lambda: "[bold]x" in terminal.text and "dark" not in terminal.text)
        await terminal.press("enter")
        await terminal.sees("run 2 of 2")
        assert isinstance(terminal.app.screen, Overview)
        await terminal.press("ctrl+p", *"dark")
        await terminal.until(lambda: "or dark" in terminal.text and "Quit" not in terminal.text)
        await terminal.press("enter")
        await terminal.until(lambda: terminal.app.theme == "light")


async def test_pause_holds_the_screen_but_not_the_alarm(watching, monkeypatch):
    rung = []
    monkeypatch.setattr(RunwatchApp, "bell", lambda app: rung.append(app))
    async with watching(healthy()) as terminal:
        await terminal.press("space")
        terminal.feed.waiting.put(hung())
        await terminal.until(lambda: rung)
        await terminal.sees("paused", "space goes on")
        assert "Hung" not in terminal.text
        await terminal.press("space")
        await terminal.sees("Hung")
        assert "paused" not in terminal.text


async def test_y_copies_the_stacks(watching):
    async with watching(hung()) as terminal:
        await terminal.press("s", "y")
        await terminal.sees("to the clipboard")
        assert "torch/distributed/c10d.py:2050" in terminal.app.clipboard


async def test_ascii_covers_every_view_and_chinese_stays_aligned(watching):
    async with watching(troubled(), (120, 40), ascii_only=True) as terminal:
        await terminal.sees("训练")
        for key in ["j", "enter", *PLACE_KEYS, "a", "?", "?", "ctrl+p"]:
            await terminal.press(key)
            assert set(re.findall(r"[^ -~\n]", terminal.text)) <= set("训练"), key
            assert set(map(cell_len, terminal.text.splitlines())) == {120}, key


def test_ascii_keeps_every_width():
    for glyph in map(chr, range(0xA0, 0x3100)):
        assert cell_len(to_ascii(glyph)) == cell_len(glyph)
    assert to_ascii("╭─ 训练，好 ─╮│ ▁█ ⠉⣀⡇ ←↑→↓") == "+- 训练，好 -+| _# '.: <^>v"


def test_what_the_encoding_lacks_keeps_its_width():
    assert AsciiFilter("latin-1")._writable("é训") == "é??"


def test_once_honours_ascii():
    assert not runwatch("--demo", "oom").stdout.isascii()
    assert runwatch("--demo", "oom", "--ascii").stdout.isascii()


@pytest.mark.parametrize(
    ("hint", "theme"), [("0;15", "light"), ("0;default;7", "light"), ("15;0", "dark"), ("", "dark")]
)
def test_colorfgbg_hints_at_the_theme(monkeypatch, hint, theme):
    monkeypatch.setenv("COLORFGBG", hint)
    assert terminal_theme() == theme


def luminance(color):
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in color.normalized)
    return sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("theme", [DARK, LIGHT], ids=lambda theme: theme.name)
def test_text_has_the_contrast_that_wcag_asks_for(theme):
    share = int(MUTED.split()[1].rstrip("%")) / 100
    for ground in map(Color.parse, (theme.background, theme.surface)):
        muted = ground.blend(Color.parse(theme.foreground), share)
        for ink in (muted, *map(Color.parse, (theme.accent, theme.warning, theme.error))):
            darker, lighter = sorted(map(luminance, (ink, ground)))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, ink

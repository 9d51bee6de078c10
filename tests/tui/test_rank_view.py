from dataclasses import replace

from tests.support.snapshots import HOSTILE, healthy, per_rank, saved_log, troubled, with_run


async def test_a_rank_shows_its_process_device_findings_and_log(watching):
    async with watching(troubled(), (120, 40)) as terminal:
        await terminal.press("j", "enter")
        await terminal.sees("rank 1", "pid 7001", "910B2", "ran out of memory", "memory · 48.0 GiB")
        await terminal.sees("[rank0]: first line", HOSTILE)
        assert "shared log" not in terminal.text
        await terminal.press("escape")
        assert terminal.cursor_row[:2] == ["X", "1"]


async def test_the_runs_curves_are_never_passed_off_as_the_ranks(watching):
    async with watching(healthy()) as terminal:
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


async def test_a_long_log_opens_at_its_end_and_stays_where_it_is_scrolled(watching):
    async with watching(healthy()) as terminal:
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

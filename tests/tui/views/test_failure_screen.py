"""What the smallest screen says of a failure before any key is pressed."""

from dataclasses import replace

from runwatch.findings.analyzer import urgency
from runwatch.model.findings import Finding
from runwatch.outputs.reports.wording import verdict
from tests.support.scene import Scene, megatron_log, traceback
from tests.support.snapshots import healthy, many_runs, with_run

ERROR = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.75 GiB. GPU 3 is full."
SLOWDOWN = Finding("slowdown", "warning", "Steps take longer", "")
THROTTLING = Finding("throttling", "warning", "Rank 11 is throttled", "", ranks=(11,))


async def test_a_saved_failure_tells_each_thing_once_and_lists_the_silent_rank(watching):
    scene = Scene()
    scene.write(megatron_log([2.5] * 5) + traceback(11, ERROR))
    async with watching(scene.snapshot()) as terminal:
        await terminal.sees("Failed: Rank 11 ran out of device memory  ", "→ Cut the micro-batch")
        assert terminal.text.count("ran out of device") == 1
        assert terminal.text.count("OutOfMemoryError") == 1
        assert terminal.cursor_row[:2] == ["X", "11"]
        assert "m map" not in terminal.text
        assert "s stacks" not in terminal.text
        await terminal.press("f")
        await terminal.sees("cause: out of memory")
        assert terminal.text.count("OutOfMemoryError") == 1


async def test_the_cursor_goes_to_the_culprit_until_the_user_moves_it(watching):
    async with watching(healthy(32)) as terminal:
        await terminal.receive(with_run(healthy(32), findings=(THROTTLING,)))
        assert terminal.cursor_row[:2] == ["!", "11"]
        await terminal.press("up")
        await terminal.receive(with_run(healthy(32), findings=(THROTTLING,)))
        assert terminal.cursor_row[0] == "10"


def test_what_slows_the_steps_leads_the_slowdown():
    snapshot = with_run(healthy(), findings=tuple(sorted([SLOWDOWN, THROTTLING], key=urgency)))
    assert verdict(snapshot.runs[0], snapshot)[1].startswith("Warning: Rank 11 is throttled")


async def test_no_reward_is_clipped_in_the_list_of_runs(watching):
    base = many_runs(2, failed=())
    runs = tuple(
        replace(run, latest={"reward": reward, "entropy": 1.0, "kl": 0.1})
        for run, reward in zip(base.runs, (0.05712, 0.5), strict=True)
    )
    async with watching(replace(base, runs=runs)) as terminal:
        await terminal.sees("reward 0.05712")

from dataclasses import replace

from runwatch.model.stacks import Profile, ProfileGroup, ProfilePlace, Shares
from tests.support.snapshots import NOW, healthy, hung, no_runs


async def test_the_overview_tells_the_trend_and_takes_no_stacks(watching):
    async with watching(hung()) as terminal:
        await terminal.sees("Hung: No step", "loss improving (-41.5%", "flat since step 91")
        await terminal.press("f")
        await terminal.sees("1 symptom: collective timeout")
        await terminal.press("escape", "slash", "s")
        assert terminal.feed.stacks_asked == 0


async def test_s_asks_once_and_shows_the_groups(watching):
    async with watching(healthy()) as terminal:
        await terminal.press("s", "s")
        await terminal.sees("Taking the ranks' stacks")
        terminal.feed.stacks_answers.put(True)
        await terminal.receive(hung())
        await terminal.sees("Taken 12s ago", "ranks 0, 2: waiting in all_reduce", "[b]:3", "py-spy")
        assert terminal.feed.stacks_asked == 1


async def test_no_rank_in_view_is_said_and_s_asks_again(watching):
    async with watching(healthy()) as terminal:
        terminal.feed.stacks_answers.put(False)
        await terminal.press("s")
        await terminal.sees("no live rank is in view")
        await terminal.press("s")
        await terminal.sees("Taking the ranks' stacks")
        (asking,) = (w for w in terminal.app.workers if w.name == "_ask" and not w.is_finished)
        terminal.feed.stacks_answers.put(True)
        await asking.wait()
        await terminal.pilot.pause()
        await terminal.receive(replace(healthy(), taken_at=NOW + 1))
        await terminal.sees("No stacks came in")


async def test_with_no_run_nothing_is_asked(watching):
    async with watching(no_runs()) as terminal:
        await terminal.press("s")
        await terminal.sees("No run has been found")
        assert terminal.feed.stacks_asked == 0


async def test_p_samples_and_shows_the_shares(watching):
    places = (ProfilePlace("in augment (data.py:31)", 0.75),)
    group = ProfileGroup((0, 1), 400, Shares(0.25, 0, 0, 0, 0.75), places)
    (run,) = healthy().runs
    run = replace(run, profile=Profile(NOW - 3, 10, "they are alike", (group,)))
    async with watching(healthy()) as terminal:
        await terminal.press("p")
        await terminal.sees("Sampling the ranks' stacks for 10 s")
        terminal.feed.stacks_answers.put(True)
        await terminal.receive(replace(healthy(), runs=(run,)))
        await terminal.sees("they are alike", "WAITING", "25%", "75% in augment (data.py:31)")
        assert terminal.feed.sampled_s == 10
        await terminal.press("s")
        await terminal.sees("Taking the ranks' stacks")

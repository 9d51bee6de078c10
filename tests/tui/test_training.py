import pytest

from tests.support.trainings import ECC, launch, trained


def three_launches():
    return trained(
        launch("third", 1001, 1500, at=20_000, seconds=8, settings={"micro_batch_size": 2}),
        launch("second", 501, 1320, at=10_000, cause=ECC, settings={"micro_batch_size": 1}),
        launch("first", 1, 680, cause=ECC),
        launch("other", 1, 50),
    )


@pytest.mark.parametrize("size", [(80, 24), (200, 50)], ids=str)
async def test_it_shows_the_launches_and_where_the_time_went(watching, size):
    async with watching(three_launches(), size) as terminal:
        await terminal.press("/", *"third", "enter", "T")
        await terminal.sees("3 launches, 500 steps lost", "restarts", "hardware fault, rank 5")
        await terminal.press("tab", "end")
        await terminal.sees("--exclude=node02", "micro batch size from 1 to 2")


async def test_e_exports_the_training_and_its_runs(watching, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with watching(three_launches()) as terminal:
        await terminal.press("/", *"third", "enter", "T")
        await terminal.sees("3 launches")
        await terminal.press("e")
        await terminal.sees("Wrote")

    (report,) = (path.read_text() for path in tmp_path.glob("*.md"))
    assert "## Training first" in report
    assert report.count("## Run ") == 3

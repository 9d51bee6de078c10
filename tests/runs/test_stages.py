import pytest

from runwatch.model.readings import LogId
from tests.support.scene import Scene, megatron_log, process, read_log, rows, traceback

LOG = LogId("node01", "/logs/train.log")
DPO = "'rewards/margins': 0.5, "
OOM = traceback(0, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
FINISH = "{'train_runtime': 30.0, 'train_loss': 1.2, 'epoch': 1.0}\n"


def trainer(total, loss, *, every=10, first=0, last=None, extra=""):
    """What the Trainer prints, with its finish unless it stops at `last`."""

    def frame(step):
        return f"\r{step / total:4.0%}|#   | {step}/{total} [00:{step // 10:02}<00:10,  9.00it/s]"

    text = frame(0)
    for step in range(first + every, (last or total) + 1, every):
        record = f"{{'loss': {loss}, 'learning_rate': 2e-05, {extra}'epoch': {step / total:.2f}}}"
        text += f"{frame(step)}\r{' ' * 40}\r{record}\n{frame(step)}"
    return text + "\n" + ("" if last else FINISH)


def runs_of(text, chunk_bytes=None):
    scene, size = Scene(), chunk_bytes or len(text)
    for start in range(0, len(text), size):
        scene.write(text[start : start + size])
    return scene.snapshot().runs[::-1]


def outline(run):
    losses = run.table.series("loss")
    return run.total_steps, run.step, len(losses.x), set(losses.y.tolist())


@pytest.mark.parametrize("chunk_bytes", [None, 7, 61, 1000])
def test_each_stage_has_its_own_curve_total_and_end(chunk_bytes):
    reward = "'reward': 0.3, "
    text = (
        trainer(300, 3.0) + trainer(120, 2.0, extra=DPO) + trainer(90, 1.0, last=40, extra=reward)
    )
    runs = runs_of(text + OOM, chunk_bytes)
    assert [run.id for run in runs] == ["train.log", "train.log#2", "train.log#3"]
    assert list(map(outline, runs)) == [
        (300, 300, 30, {3.0}),
        (120, 120, 12, {2.0}),
        (90, 40, 4, {1.0}),
    ]
    assert [(run.state, run.findings) for run in runs[:2]] == [("finished", ())] * 2
    assert not any(run.restarts for run in runs)
    assert "rewards/margins" not in runs[0].table.columns
    (evidence, *_) = runs[2].findings[0].evidence
    assert (runs[2].findings[0].kind, evidence.line > text.count("\n")) == ("oom", True)


@pytest.mark.parametrize("chunk_bytes", [None, 53])
@pytest.mark.parametrize(
    "text",
    [
        trainer(100, 3.0) + trainer(100, 2.0, extra=DPO),
        trainer(100, 3.0, extra=DPO) + trainer(100, 2.0),
        trainer(100, 3.0) + trainer(100, 2.0, extra="'value_loss': 0.5, "),
        trainer(100, 3.0) + trainer(60, 2.0),
        trainer(20, 3.0) + trainer(200, 2.0, every=50),
        megatron_log([3.0] * 9, total=9) + megatron_log([2.0] * 4, total=50),
    ],
    ids=["more metrics", "fewer metrics", "a critic", "total", "interval", "no bar"],
)
def test_other_metrics_or_another_total_make_a_stage(text, chunk_bytes):
    assert [outline(run)[-1] for run in runs_of(text, chunk_bytes)] == [{3.0}, {2.0}]


@pytest.mark.parametrize(
    "text",
    [
        trainer(100, 3.0) + trainer(100, 2.0),
        trainer(100, 3.0, last=50) + OOM + trainer(200, 2.0),
        trainer(100, 3.0) + trainer(200, 2.0, first=50),
        megatron_log([3.0] * 9, first=51) + megatron_log([2.0] * 4, first=51, total=2000),
    ],
    ids=["the same again", "another epoch length", "extended", "resumed twice"],
)
def test_a_relaunch_is_a_restart(text):
    assert len(read_log(text).restarts) == 1


def test_a_shorter_relaunch_keeps_the_steps_beyond_it_but_is_where_the_run_stands():
    run = read_log(megatron_log([5.0] * 6) + megatron_log([4.0] * 3))
    assert [row["loss"] for row in rows(run).values()] == list("444555")
    assert (run.step, run.restarts, run.latest["loss"]) == (3, (1,), 4.0)


@pytest.mark.parametrize("chunk_bytes", [None, 31])
def test_a_stage_keeps_its_own_error_and_settings(chunk_bytes):
    def launch(batch, loss, total):
        return f"  micro_batch_size {'.' * 30} {batch}\n" + megatron_log([loss] * 9, total=total)

    first, second = runs_of(launch(8, 3.0, 100) + OOM + launch(2, 2.0, 9), chunk_bytes)
    assert (first.state, first.cause.kind, first.cause.step) == ("failed", "oom", 10)
    assert (second.state, second.findings) == ("finished", ())
    assert [str(run.settings["micro_batch_size"]) for run in (first, second)] == ["8", "2"]


def test_the_ranks_of_a_live_job_go_on_to_the_latest_stage():
    scene = Scene()
    scene.ranks("node01", process(0, world_size=1, log=LOG))
    assert scene.write(trainer(100, 3.0), LOG.path, LOG.host).run().ranks
    scene.now += 5
    scene.write(trainer(60, 2.0, last=20, extra=DPO), LOG.path, LOG.host)
    later, earlier = scene.snapshot().runs
    assert (earlier.id, earlier.state, earlier.ranks) == ("node01:6000", "finished", ())
    assert earlier.ended_at == scene.now - 5
    assert (later.id, later.state, later.step) == ("node01:6000#2", "running", 20)
    assert [rank.pid for rank in later.ranks] == [4000]


def test_a_stage_that_stopped_without_a_word_is_over_and_never_hangs():
    scene = Scene().write(megatron_log([3.0] * 20)).write(megatron_log([3.0] * 20, first=21))
    scene.now += 3600
    later, earlier = scene.write(megatron_log([2.0] * 5, total=50)).snapshot().runs
    assert (earlier.state, earlier.findings, earlier.ended_at) == ("unknown", (), scene.now - 3600)
    assert later.state == "running"


def test_the_time_of_a_saved_file_is_not_the_end_of_its_earlier_stages():
    text = megatron_log([3.0] * 20) + megatron_log([2.0] * 9, total=9)
    text += megatron_log([1.0] * 6, total=6)
    silent, finished, last = runs_of(text)
    assert (silent.ended_unexplained, silent.ended_at) == (True, None)
    assert (finished.state, finished.ended_at) == ("finished", None)
    assert last.ended_at is not None


def test_ranks_logs_divide_alike_and_a_log_without_steps_is_the_latest_stages():
    scene = Scene().write("using world size: 3, \n", "log/workerlog.0")
    for rank in (1, 2):
        scene.write(trainer(100, 3.0) + trainer(60, 2.0), f"log/workerlog.{rank}")
    assert [(run.step, len(run.logs)) for run in scene.snapshot().runs] == [(60, 3), (100, 2)]


def test_ranks_that_share_a_log_divide_at_the_same_line():
    def launch(loss, total):
        lines = megatron_log([loss] * 40, total=total).splitlines(keepends=True)
        return "".join(f"[rank{rank}]: {line}" for line in lines for rank in (0, 1))

    runs = runs_of(launch(3.0, 40) + launch(2.0, 90))
    assert list(map(outline, runs)) == [(40, 40, 40, {3.0}), (90, 40, 40, {2.0})]


def test_the_pager_marks_an_error_on_its_line_in_the_file():
    text = trainer(100, 3.0) + trainer(60, 2.0, last=30) + OOM
    scene = Scene().write(text)
    run = scene.snapshot().runs[0]
    assert scene.monitor.text_logs(run.id) == run.logs
    assert scene.monitor.log_annotations(run.id, run.logs[0]).error_lines == [text.count("\n")]

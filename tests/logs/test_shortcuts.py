"""Frames and lines that are skipped, or read as columns, give what reading each one gives."""

import re
from functools import partial
from itertools import pairwise
from random import Random
from unittest import mock

import numpy as np
import pytest

from benchmarks import log_kinds
from runwatch.logs.bulk_reader import BulkReader
from runwatch.logs.catalog import built_in_catalog
from runwatch.logs.idle_lines import IdleLines
from runwatch.logs.line_parser import LineParser
from runwatch.logs.redraws import Redraws
from runwatch.logs.repeated_errors import RepeatedErrors
from runwatch.model.readings import LogChunk, LogId
from runwatch.runs.log_file import LogFile
from tests.logs.test_transformers import trainer_log

SIZE = 40_000
ERRORS = (
    *(f"[rank{rank}]: OSError: No space left on device: shard-{{0}}\n" for rank in (1, 2)),
    *(f"WARNING: CUDA out of memory on GPU {gpu} after {{0}} ms\n" for gpu in (0, 1)),
    *(f"CUDA out of memory. Tried to allocate more than {size}EB\n" for size in (1, 2)),
)
KINDS = {
    "trainer": partial(log_kinds.trainer, logging_steps=50),
    "busy trainer": partial(log_kinds.trainer, logging_steps=3),
    "tqdm": partial(log_kinds.tqdm_postfix, batches=130),
    "lightning": partial(log_kinds.lightning, batches=70),
    "keras": partial(log_kinds.keras, batches=130),
    "warning": log_kinds.KINDS["a warning with `loss`"][1],
    "error": log_kinds.KINDS["a repeated error"][1],
    "errors": partial(log_kinds.megatron, others=ERRORS),
    "epochs": log_kinds.epochs_only,
}
INTRUSIONS = (
    b"\nsaving\n",
    b"\nTraceback (most recent call last):\nKeyError: 'labels'\n",
    b"\nRuntimeError: CUDA out of memory.\n",
    b"\r   \r{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 0.0001, 'epoch': 0.5}\n",
    b"\r   \r{'loss': 1.2.3, 'grad_norm': 1.0, 'learning_rate': 0.0001, 'epoch': 0.5}\n",
    b"\r   \r{'eval_loss': 2.5, 'eval_runtime': 3.0, 'epoch': 0.5}\n",
    b"\r   \r",
    b"\n[response] what a model wrote\n",
    b"\nSetting OMP_NUM_THREADS environment variable for each process\n",
    b"".join(b"\n\r %d0%%|#| %d/9 [00:0%d<00:01, 2.00it/s]\x1b[A" % (n, n, n) for n in range(9)),
)


def read(data, cuts=()):
    file = LogFile(LogId(None, "train.log"), built_in_catalog())
    for start, stop in pairwise([0, *sorted(cuts), len(data)]):
        file.read(LogChunk(file.id, 0, start, data[start:stop], len(data), 0))
    assert not file.stream.problem
    log = file.latest
    tables = {}
    for writer, track in log.tracks.items():
        table = track.table.view()
        columns = {n: np.where(c.present, c.values, -1) for n, c in table.columns.items()}
        tables[writer] = (table.steps, table.times, columns, track.restarts)
        tables[writer, "lines"] = [track.step_before(n) for n in range(data.count(b"\n") + 2)]
    # How the repeats divide into survived and open ones depends on where the blocks end.
    totals = {}
    for key, each in [*log.errors.survived.items(), *log.errors.open.items()]:
        totals[key] = (each.error, each.count + totals.get(key, (None, 0))[1])
    errors = totals, list(log.errors.open)
    progress = (log.bar_step, log.total_steps, log.last_mark)
    return tables, errors, len(log.open_errors), file.error_lines, progress, dict(log.marked_steps)


def read_each_line(data, cuts=()):
    with (
        mock.patch.object(Redraws, "is_due", return_value=False),
        mock.patch.object(IdleLines, "add"),
        mock.patch.object(RepeatedErrors, "hold", return_value=False),
        mock.patch.object(BulkReader, "learn", return_value=None),
    ):
        return read(data, cuts)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(8))
def test_any_cuts_intrusions_and_relaunches_read_as_line_by_line(kind, seed):
    # Hypothesis draws on the source's constants, so its few cases would change with any edit.
    random = Random(f"{kind} {seed}")
    text = log_kinds.generate(KINDS[kind], SIZE, seed=seed)
    starts = [found.start() for found in re.finditer(rb"[\r\n]", text)]
    intrusions = [(random.choice(starts), random.choice(INTRUSIONS)) for _ in range(seed % 4)]
    relaunch = text[random.choice(starts) :]
    for at, intrusion in sorted(intrusions, reverse=True):
        text = text[:at] + intrusion + text[at:]
    text += relaunch + b"\n"
    cuts = [random.randrange(len(text)) for _ in range(seed)]
    fast = read(text, cuts)
    np.testing.assert_equal(fast, read_each_line(text, cuts))
    # A mark and a record on one line take their order from where the blocks end.
    np.testing.assert_equal(fast[:-1], read_each_line(text)[:-1])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "epochs"])
def test_most_lines_are_not_read_one_by_one(kind):
    text = log_kinds.generate(KINDS[kind], 2 * SIZE)
    with mock.patch.object(LineParser, "read", autospec=True, side_effect=LineParser.read) as spy:
        fast = read(text)
    assert spy.call_count < len(text.splitlines()) / 3
    np.testing.assert_equal(fast, read_each_line(text))


def test_a_long_log_of_epochs_is_read_as_columns():
    text = log_kinds.generate(log_kinds.epochs_only, 2 * SIZE)
    with mock.patch.object(LineParser, "read", autospec=True, side_effect=LineParser.read) as spy:
        fast = read(text)
    assert spy.call_count < len(text.splitlines()) / 2
    np.testing.assert_equal(fast, read_each_line(text))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"v5": True, "every": 1},
        {"evaluate": 50},
        {"buffer": 7},
        {"start": 100, "chat": 203},
        {"redraw": 7},
    ],
    ids=str,
)
def test_what_the_real_tqdm_writes_for_a_trainer_reads_as_line_by_line(options):
    text = trainer_log(total=300, **options).encode()
    np.testing.assert_equal(read(text + text, [9000]), read_each_line(text + text))


def test_a_record_that_waits_for_a_relaunched_bar_reads_as_line_by_line():
    text = log_kinds.generate(KINDS["busy trainer"], SIZE)
    text += text[text.index(b"\r  0%|          | 69/") :]
    np.testing.assert_equal(read(text), read_each_line(text))

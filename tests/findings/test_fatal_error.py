"""Which of several errors ended the run."""

import pytest

from tests.findings.test_causes import OOM, PEER, STEPS, read, said, time_limit, torchrun
from tests.support.scene import megatron_log

MAIN = ("/work/train.py", "<module>", "main()")
STEP = ("/work/train.py", "step", "loss = model(batch)")
CLOSE = ("/work/train.py", "step", "writer.close()")
LIBRARY = "/env/lib/python3.11/site-packages"
CONTEXT = "\nDuring handling of the above exception, another exception occurred:\n\n"
CAUSE = "\nThe above exception was the direct cause of the following exception:\n\n"
RESET = "ConnectionResetError: [Errno 104] Connection reset by peer"
KEY = "KeyError: 3"


def raised(error, *frames):
    text = "Traceback (most recent call last):\n"
    for path, function, source in frames:
        text += f'  File "{path}", line 7, in {function}\n    {source}\n'
    return f"{text}{error}\n"


def logged(error):
    return "ERROR:root:skipping\n" + raised(error, STEP)


def uncaught(error, *frames):
    return raised(error, MAIN, *(frames or [STEP]))


def library(path, function):
    return f"{LIBRARY}/{path}", function, "work()"


AT_IMPORT = raised("OSError: no libextra.so", library("extra/native.py", "<module>"))
IN_THREAD = raised(OOM, ("/usr/lib/python3.11/threading.py", "_bootstrap_inner", "run()"), STEP)
OFTEN = "".join(megatron_log([2.5] * 6, first=1 + 6 * n) + logged(OOM) for n in range(5))
WATCHDOG = "[rank0]:[E301 12:00:07.1 P.cpp:9] failure detected by watchdog at work sequence id: 8\n"
NO_PYTHON = "run.sh: line 3: python: command not found\n"
NO_PROFILE = "bash: /opt/conda.sh: No such file or directory\n"
EXIT_127 = "srun: error: node01: task 0: Exited with exit code 127\n"
FIRST = raised(KEY, STEP)

# The kind, a piece of the cause's sentence, and the logs.
ENDINGS = {
    "no python": ("exception", "python: command", NO_PYTHON),
    "no python under srun": ("exception", "python: command", NO_PYTHON + EXIT_127),
    "missing commands that did no harm": ("exception", KEY, NO_PROFILE + NO_PYTHON + uncaught(KEY)),
    "a collective that did not time out": ("exception", "collective fail", STEPS + WATCHDOG),
    "logged, then killed": ("killed", "Killed", STEPS + logged(OOM) + "Killed\n"),
    "logged at import, then killed": ("killed", "-9", AT_IMPORT * 2 + torchrun({1: -9})),
    "logged, then uncaught": ("exception", KEY, STEPS + logged(OOM) + uncaught(KEY)),
    "logged at exit": ("exception", KEY, STEPS + uncaught(KEY) + logged(OOM)),
    "logged, then the time limit": ("scheduler", "", logged(OOM) + time_limit("12:00:25")),
    "logged, and killed elsewhere": ("killed", "-9", AT_IMPORT, torchrun({1: -9})),
    "logged, then an exit code": ("oom", "", logged(OOM) + uncaught(PEER) + torchrun({1: 1})),
    "logged last": ("oom", "", STEPS + logged(OOM)),
    "Hydra's cut traceback": (
        "oom",
        "",
        "Error executing job with overrides: []\n" + raised(OOM, STEP) + time_limit("12:00:25"),
    ),
    "a side thread, then killed": ("killed", "", STEPS + IN_THREAD + "Killed\n"),
    "often survived, then uncaught": ("oom", "", OFTEN + uncaught(OOM)),
    "killed in a save": ("killed", "", STEPS + "Saving model checkpoint to out/c-12\nKilled\n"),
    "killed behind a bar": ("killed", "", STEPS + "\r 5%|# | 5/99 [00:05<01:34, 1.00it/s]Killed\n"),
    "a long message": ("exception", KEY, STEPS + uncaught(KEY) + "size mismatch\n" * 3000),
    "a wide message": ("exception", KEY, STEPS + uncaught(KEY + " layer," * 9000)),
    "a long logged report": ("oom", "", STEPS + logged(OOM) + "\tSize: 2GiB\n" * 200),
    "a class with any name": (
        "exception",
        "Diverged",
        uncaught("Diverged: at 7", ("/work/train.py", "step", "raise Diverged(at)")),
    ),
    "a direct cause": ("exception", KEY, FIRST + CAUSE + uncaught("ValueError: x")),
    "a failed handler": ("exception", "ValueError", FIRST + CONTEXT + uncaught("ValueError: x")),
    "failed clean-up": ("exception", KEY, FIRST + CONTEXT + uncaught("TypeError: x", CLOSE)),
    "Ctrl-C in a handler": ("killed", "Ctrl-C", FIRST + CONTEXT + uncaught("KeyboardInterrupt")),
    "Ctrl-C in clean-up": (
        "exception",
        KEY,
        FIRST + CONTEXT + uncaught("KeyboardInterrupt", CLOSE),
    ),
    "closing names the fault": (
        "storage",
        "unexpected pos",
        raised("RuntimeError: iostream error", library("zip.py", "_save"))
        + CONTEXT
        + uncaught("RuntimeError: [fail] . unexpected pos 7 vs 5", library("zip.py", "__exit__")),
    ),
    "a reset by a loader worker": (
        "dataloader",
        "",
        STEPS + uncaught(RESET, library("torch/reductions.py", "rebuild_storage_fd")),
    ),
    "a reset by a web server": (
        "exception",
        "server",
        STEPS + uncaught(RESET, library("urllib3/response.py", "read")),
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_the_error_that_ended_the_run(name):
    kind, words, *logs = ENDINGS[name]
    run = read(*logs)
    assert (run.state, run.cause.kind) == ("failed", kind)
    assert words in run.cause.summary


SURVIVED = {
    "often survived": OFTEN,
    "a side thread": STEPS + IN_THREAD,
    "logged, and work goes on": STEPS + logged(OOM) + "evaluating a shard\n" * 90,
    "another program's error": uncaught(KEY) + "12:00:01 INFO loading a shard\n" * 90 + STEPS,
}


@pytest.mark.parametrize("name", SURVIVED)
def test_no_death_for(name):
    run = read(SURVIVED[name])
    assert (run.state, run.cause) == ("unknown", None)


def test_a_victims_side_thread_is_not_blamed():
    run = read(STEPS + IN_THREAD + uncaught(PEER) + torchrun({0: 1}))
    assert (run.state, run.cause, run.findings[0].kind) == ("failed", None, "peer_lost")


def test_errors_in_two_files_are_ordered_by_their_stamps():
    late = STEPS + said(0, f"2026-03-01 12:00:41 {OOM}") + torchrun({0: 1, 7: -15})
    run = read(late, said(1, f"2026-03-01 12:00:30 {OOM}"))
    assert (run.cause.kind, run.cause.rank) == ("oom", 1)

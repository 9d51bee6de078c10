from itertools import pairwise
from random import Random

import pytest

import runwatch
from runwatch.collectors.gathered import kind_of
from runwatch.evidence.flight_dump import load_dump
from runwatch.model.problem import Problem
from tests.support.flight_dumps import dump, entry, gather
from tests.support.scene import Scene, megatron_log, traceback

DONE = entry(6, done=True)
WAITS = dump(DONE, entry(7))
IDLE = dump(DONE)
TIMEOUT = "[rank{0}]: [Rank {0}] Watchdog caught collective operation timeout: WorkNCCL()\n"


def with_odd(odd, usual=WAITS):
    """Rank 2 of four differs."""
    return {rank: data for rank, data in enumerate([usual, usual, odd, usual]) if data}


def gloo(*names):
    entries = (entry(n, name, done=True, backend="gloo") for n, name in enumerate(names, 1))
    return dump(*entries, groups={"": range(4)})


CASES = {
    "Ranks 0-1, 3 wait in all_reduce 7; rank 2 never began it": with_odd(IDLE),
    "rank 2 began broadcast 7 instead": with_odd(dump(DONE, entry(7, "broadcast"))),
    "9 values of Float to all_reduce 7, not 8 values of Float": with_odd(
        dump(DONE, entry(7, size=9))
    ),
    "rank 2 left no record": with_odd(None),
    "rank 2 never finished all_reduce 6": with_odd(dump(entry(6), entry(7))),
    "7; rank 2 never began it": with_odd(dump(counts={"0": (6, 6)}, as_json=True)),
    "barrier 2; rank 2 never began it": with_odd(gloo("reduce"), gloo("reduce", "barrier")),
    "rank 2 began barrier 1 instead": with_odd(gloo("barrier"), gloo("all_reduce")),
    "wait in all_reduce 7; rank 2 never": with_odd(IDLE, dump(entry(90), counts={"0": (90, 6)}))
    | {0: WAITS},
}


@pytest.mark.parametrize("words", CASES)
def test_the_rank_that_differs_is_named(words):
    run = gather(Scene(), CASES[words]).run()
    assert (run.state, run.cause.kind, run.cause.rank) == ("failed", "collective_timeout", 2)
    assert words in run.cause.summary


@pytest.mark.parametrize(
    ("dumps", "words"),
    [
        (with_odd(WAITS), "none differs"),
        (with_odd(b"\x80\x02}"), "nothing is in view of rank 2"),
        ({0: WAITS, 1: WAITS}, "nothing is in view of ranks 2-3"),
        (with_odd(WAITS, IDLE), "ranks 0-1, 3 never began it"),
    ],
    ids=["all agree", "a damaged dump", "half are missing", "most are behind"],
)
def test_nobody_is_blamed(dumps, words):
    cause = gather(Scene(), dumps).run().cause
    assert (cause.rank, cause.ranks) == (None, ())
    assert words in cause.summary


def test_finished_work_is_no_failure():
    batch = entry(6, "send 0->1", p2p=1), entry(6, "coalesced", p2p=1, done=True)
    coalesced = entry(7, "all_gather"), entry(7, "coalesced", done=True)
    run = gather(Scene(), dict.fromkeys(range(4), dump(DONE, *batch, *coalesced))).run()
    assert (run.cause, run.findings) == (None, ())


def test_sizes_may_differ_in_all_to_all():
    dumps = {rank: dump(entry(7, "all_to_all_base", size=rank + 1)) for rank in range(4)}
    assert gather(Scene(), dumps).run().cause.ranks == ()


def test_a_chain_of_receives_is_followed_in_any_order():
    for seed in range(10):
        random = Random(seed)
        ranks, chain = random.sample(range(8), 8), random.sample(range(8), 8)
        groups = {"1": ranks}
        dumps = {ranks[chain[0]]: dump(groups=groups)}
        for awaited, own in pairwise(chain):
            receive = entry(0, f"recv {own}<-{awaited}", group="1", p2p=1)
            dumps[ranks[own]] = dump(receive, groups=groups)
        assert gather(Scene(), dumps).run().cause.rank == ranks[chain[0]]


def test_a_rank_in_another_groups_collective_is_named():
    groups = {"0": range(4), "1": range(4)}
    other = entry(1, group="1", done=True)
    odd = dump(DONE, other, entry(2, group="1"), groups=groups)
    dumps = with_odd(odd, dump(DONE, other, entry(7), groups=groups))
    assert gather(Scene(), dumps).run().cause.rank == 2


def test_dumps_refine_a_timeout_in_the_log():
    scene = Scene().write(megatron_log([3, 2]) + TIMEOUT.format(0) + TIMEOUT.format(3))
    assert scene.run().cause.rank is None
    assert "TORCH_NCCL_DUMP_ON_TIMEOUT=1" in scene.run().findings[0].advice
    run = gather(scene, with_odd(IDLE)).run()
    assert (run.cause.kind, run.cause.rank, run.cause.step) == ("collective_timeout", 2, 3)


def test_the_recorder_is_not_advised_once_its_dumps_are_found():
    scene = Scene().write(megatron_log([3, 2]) + TIMEOUT.format(0) + TIMEOUT.format(3))
    assert "TRACE_BUFFER_SIZE" in scene.run().findings[0].advice
    advice = gather(scene, with_odd(IDLE, IDLE)).run().findings[0].advice
    assert "--stacks" in advice
    assert "TRACE_BUFFER_SIZE" not in advice


def test_a_dump_of_many_default_groups_is_refused():
    entries = [
        entry(1, backend="gloo") | {"process_group": (str(n), "default_pg")} for n in range(9)
    ]
    with pytest.raises(Problem, match="too many default groups"):
        load_dump(dump(*entries, groups={"": [999_999]}))


def test_a_users_own_dump_is_left_to_the_log_readers():
    assert kind_of("logs/metrics_dump_1.json") is None
    assert kind_of("node01/_dump_1.json").name == "flight_recorder"


def test_a_real_error_stays_the_cause():
    scene = Scene().write(megatron_log([3, 2]) + traceback(1, "KeyError: 3") + TIMEOUT.format(0))
    cause = gather(scene, with_odd(IDLE)).run().cause
    assert (cause.kind, cause.rank) == ("exception", 1)


def test_a_run_that_steps_does_not_fail():
    scene = gather(Scene().write(megatron_log([3, 2])), with_odd(IDLE))
    scene.run()
    scene.now += 2
    run = scene.write(megatron_log([1.9], first=3)).run()
    assert (run.state, run.cause, run.findings) == ("running", None, ())


def test_a_rank_that_waits_in_a_gloo_subgroup_is_not_blamed():
    done = entry(1, done=True, backend="gloo")
    in_subgroup = entry(1, backend="gloo") | {"process_group": ("1", "undefined"), "pg_id": 1}
    waiting = gloo("all_reduce", "all_reduce")
    dumps = {0: waiting, 1: waiting, 2: dump(done, in_subgroup), 3: gloo("all_reduce")}

    assert gather(Scene(), dumps).run().cause.rank == 3


def test_sibling_folders_that_each_hold_rank_zero_are_separate_jobs(tmp_path):
    for job, culprit in (("a", 1), ("b", 2)):
        (tmp_path / job).mkdir()
        for rank in range(4):
            (tmp_path / job / f"trace_rank_{rank}").write_bytes(IDLE if rank == culprit else WAITS)

    assert sorted(run.cause.rank for run in runwatch.load(tmp_path)) == [1, 2]


def test_a_lone_wait_in_a_gloo_subgroup_says_that_its_peers_are_unknown():
    in_subgroup = entry(1, backend="gloo") | {"process_group": ("1", "undefined"), "pg_id": 1}

    assert "nothing is in view" in gather(Scene(), {0: dump(in_subgroup)}).run().cause.summary

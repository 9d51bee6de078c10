import pytest

from runwatch.logs.reasons import reason_rules
from tests.support.scene import Scene, megatron_log, traceback

NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, internal error"
CANN = "RuntimeError: OPS function error: aclnnAdd, error code is 161002"
EXAMPLES = [example for rule in reason_rules() for example in rule.examples]


def read(*pieces):
    scene = Scene()
    for piece in pieces:
        scene.write(piece, "train.log")
    return scene.run()


def cause(*pieces):
    run = read(*pieces)
    return next(finding for finding in run.findings if finding.severity == "critical")


def raised(rank, message):
    first, *rest = message.split("\n")
    prefix = "" if rank is None else f"[rank{rank}]: "
    return traceback(rank, first) + "".join(f"{prefix}{line}\n" for line in rest)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[-30:])
def test_the_reason_is_in_the_summary_and_the_evidence(example):
    finding = cause(raised(1, example))
    reason = example.splitlines()[-1].strip()
    assert reason[-15:] in finding.summary
    assert reason in finding.evidence[-1].text


def test_a_known_reason_decides_the_kind_however_the_lines_arrive():
    text = raised(1, f"{NCCL}\nLast error:\nCuda failure 2 'out of memory'")
    (whole,), (by_line,) = read(text).findings, read(*text.splitlines(keepends=True)).findings
    assert whole.kind == by_line.kind == "oom"
    assert whole.evidence == by_line.evidence


def test_another_rank_s_line_is_no_reason():
    text = raised(1, f"{NCCL}\nLast error:") + "[rank2]: Loading shards\n[rank1]: No such nic\n"
    assert cause(text).summary.endswith("No such nic")


def test_a_launcher_s_line_is_no_reason():
    text = raised(None, f"{NCCL}\nLast error:\n\nW0301 12:00:01.000 70 api.py:9] Tidying up")
    assert "Tidying" not in cause(text).summary


def test_a_rank_below_the_exception_is_kept():
    footer = "[ERROR] 2026-03-01-12:00:07 (PID:7120, Device:1, RankID:9) ERR01005 OPS error"
    finding = cause(raised(None, f"{CANN}\nEZ1001: The shapes differ.\n" + "more\n" * 6 + footer))
    assert finding.ranks == (9,)
    assert finding.summary.endswith("The shapes differ.")


@pytest.mark.parametrize(("name", "ranks"), [("0:2", (2,)), ("1:2", ())])
def test_verl_s_worker_is_a_global_rank_only_on_node_0(name, ranks):
    died = "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."
    assert cause(raised(None, f"{died}\n\tname: k3PqWorkerDict_{name}")).ranks == ranks


@pytest.mark.parametrize(
    "torn", ["KeyError", "KeyErrorKeyError: : 'lr''lr'", "KeyError: 'lr'KeyError"]
)
def test_a_whole_copy_is_quoted_rather_than_a_torn_one(torn):
    text = traceback(None, torn) + traceback(None, "KeyError: 'lr'")
    assert cause(text).summary.endswith("raised KeyError: 'lr'")


@pytest.mark.parametrize("length", [100, 1000])
def test_a_long_line_is_cut_around_its_match(length):
    finding = cause(
        "a:1.5 - " * length + "slurmstepd: error: *** JOB 5 ON n1 CANCELLED AT 12 ***\n"
    )
    assert "JOB 5 ON n1 CANCELLED AT" in finding.summary
    assert "JOB 5 ON n1 CANCELLED AT" in finding.evidence[0].text


def test_refused_arguments_end_a_run():
    assert "--rope" in cause("train.py: error: unrecognized arguments: --rope\n").summary


def test_hydra_s_error_needs_no_traceback():
    text = "Error in call to target 'net.Net':\nTypeError('no such depth')\nfull_key: model\n"
    assert cause(text).summary.endswith("TypeError('no such depth')")


def test_the_reason_is_quoted_where_no_rank_can_be_blamed():
    reason = "connect to 10.0.0.1<3> returned No route to host, exceeded error retry count"
    assert reason in cause(raised(None, f"{NCCL}\nLast error:\nsocketPoll: {reason}")).summary


def test_a_missing_command_that_does_not_train_is_no_error():
    run = read("run.sh: line 3: module: command not found\n" + megatron_log([2.5] * 2))
    assert not run.findings

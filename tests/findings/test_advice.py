import re

import pytest

from runwatch.logs.catalog import built_in_catalog
from runwatch.logs.signatures import read_signatures
from runwatch.model.advice import Sentence
from runwatch.model.problem import Problem
from runwatch.model.readings import LogId
from runwatch.tui.widgets import finding_text
from tests.support.scene import Scene, device, megatron_log, process, traceback

STEPS = megatron_log([2.5] * 12)
TOOLS = {
    "nvidia": re.compile(r"Xid|nvidia-smi|CUDA_|NVLink|Fabric Manager"),
    "ascend": re.compile(r"npu-smi|hccn_tool|ASCEND_|HCCL|CANN|NPU_|plog"),
}
# What only that vendor's software prints.
OWN_WORDS = {
    "nvidia": re.compile(r"(?i)cuda|nvidia|nccl|nvl|cublas|cudnn|gpu"),
    "ascend": re.compile(
        r"(?i)npu\b|_npu|hcc[lps]|ascend|\bacl|cann\b|\bE[A-Z\d]\d{4}|[125]07\d{3}|cqe|notify"
        r"|Inner error|function error|mindspore|port is down|bind the IP|socket times out"
    ),
}
OTHER = {"nvidia": "ascend", "ascend": "nvidia"}


def oom(wanted=2, free=1, allocated=76, unused=1):
    return (
        f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {wanted}.00 GiB. GPU 0 has"
        f" a total capacity of 80.00 GiB of which {free}.00 GiB is free. Of the allocated memory"
        f" {allocated}.00 GiB is allocated by PyTorch, and {unused}.00 GiB is reserved by PyTorch"
        " but unallocated."
    )


def finding_of(text, path="train.log"):
    scene = Scene().write(text, path)
    scene.now += 3600
    return scene.run().findings[0]


def advice_on(error, before=STEPS, file="/work/train.py"):
    return finding_of(before + traceback(0, error, file)).advice


@pytest.mark.parametrize("vendor", TOOLS)
def test_no_advice_names_the_other_vendors_tools(vendor):
    log, said = LogId("node01", "/t.log"), []
    for rule in built_in_catalog().errors:
        example = rule.examples[0]
        if not rule.signature.advice or OWN_WORDS[OTHER[vendor]].search(example):
            continue
        scene = Scene()
        scene.ranks("node01", process(0, world_size=1, log=log))
        scene.devices("node01", device(0, (4000, 20), vendor=vendor))
        scene.write(f"{STEPS}{example}\n", log.path, log.host)
        said += [finding.advice for finding in scene.run().findings]
    assert len(said) > 20
    assert [advice for advice in said if TOOLS[OTHER[vendor]].search(advice)] == []


@pytest.mark.parametrize(
    ("error", "vendor"),
    [
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", "nvidia"),
        ("RuntimeError: NPU function error: HBM MULTI BIT ECC ERROR", "ascend"),
    ],
)
def test_a_saved_log_tells_the_vendor_by_its_words(error, vendor):
    advice = advice_on(error)
    assert TOOLS[vendor].search(advice)
    assert not TOOLS[OTHER[vendor]].search(advice)


def test_an_unknown_error_names_the_users_frame():
    assert "train.py, line 88, in step" in advice_on("KeyError: 'text'")


def test_with_no_frame_of_the_users_nothing_is_said_or_shown():
    finding = finding_of(STEPS + traceback(0, "KeyError: 'text'", "/env/site-packages/a/b.py"))
    assert finding.advice == ""
    assert finding_text.advice(finding) == []


def test_expandable_segments_is_only_for_much_unused_memory_and_never_beside_vllm():
    fragmented = oom(allocated=60, unused=17)
    assert "17.0 GiB was reserved but unused" in advice_on(fragmented)
    assert "PYTORCH_CUDA_ALLOC_CONF=expandable_segments" in advice_on(fragmented)
    assert "expandable" not in advice_on(oom())
    assert "expandable" not in advice_on(oom(wanted=30, allocated=60, unused=17))
    assert "expandable" not in advice_on(fragmented, file="/work/verl/workers/actor.py")


def test_memory_that_other_processes_hold_is_pointed_out():
    assert "58.0 GiB of 80.0 GiB: find them with `nvidia-smi`" in advice_on(oom(allocated=20))
    assert "Other processes" not in advice_on(oom())


def test_a_request_larger_than_the_device_points_to_the_shapes():
    assert "One tensor of 900.0 GiB" in advice_on(oom(wanted=900))


@pytest.mark.parametrize(("number", "said"), [(1, "SIGHUP means"), (15, "sent SIGTERM")])
def test_only_the_signal_that_came_is_explained(number, said):
    advice = finding_of(f"{STEPS}Received {number} death signal, shutting down workers\n").advice
    assert said in advice
    assert ("terminal" in advice) == (number == 1)


def test_an_exit_code_is_told_as_its_signal():
    advice = finding_of(STEPS + "failed (exitcode: -7) local_rank: 0 (pid: 700) of binary\n").advice
    assert advice.startswith("It got SIGBUS. SIGBUS usually means a full /dev/shm")


def test_sacct_is_given_the_jobs_id_or_is_left_out():
    cancelled = "slurmstepd: error: *** JOB 4711 ON n1 CANCELLED AT 2026-03-01T12:00:25 ***\n"
    assert "sacct -j 4711 " in finding_of(STEPS + cancelled).advice
    killed = STEPS + "failed (exitcode: -9) local_rank: 0 (pid: 700) of binary\n"
    assert "sacct -j 88 " in finding_of(killed, "slurm-88.out").advice
    assert "sacct" not in finding_of(killed).advice


def test_no_rerun_is_advised_for_a_reason_that_is_in_the_log():
    error = "torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled system error"
    assert "NCCL_DEBUG" in advice_on(error)
    with_reason = f"{error}\n[rank0]: Last error:\n[rank0]: The flux capacitor is cold"
    assert "NCCL_DEBUG" not in advice_on(with_reason)


def test_tee_is_only_for_torchrun():
    text = "using world size: 8, data-parallel size: 8\n" + STEPS + traceback(None, "KeyError: 1")
    assert "--tee" not in finding_of(text).advice


def test_a_nan_under_bf16_has_no_word_of_fp16():
    steps = megatron_log([2.0, 1.9, float("nan"), float("nan")])
    assert "fp16" in finding_of(steps).advice
    assert "fp16" not in finding_of("  bf16 ............ True\n" + steps).advice


def read_advice(tmp_path, advice):
    path = tmp_path / "own.toml"
    fields = 'kind = "storage"\ntitle = "t"\nneedle = "Blob"\nextract = "in (?P<bucket>.+)"'
    path.write_text(f"[[error]]\n{fields}\nadvice = {advice}\n")
    return read_signatures(path)[0].signature.advice


def test_a_plain_text_keeps_its_braces_and_a_list_has_conditions(tmp_path):
    assert read_advice(tmp_path, '"Set ${HOME} and {frame}."') == "Set ${HOME} and {frame}."
    listed = read_advice(tmp_path, '["See {bucket}.", { when = "vendor=amd", say = "Wait." }]')
    assert listed == (Sentence("See {bucket}."), Sentence("Wait.", when=("vendor=amd",)))


@pytest.mark.parametrize("advice", ['["See {buckit}."]', '[{ when = "started" }]', "[3]"])
def test_a_mistake_in_a_list_of_advice_is_reported(tmp_path, advice):
    with pytest.raises(Problem, match="advice"):
        read_advice(tmp_path, advice)

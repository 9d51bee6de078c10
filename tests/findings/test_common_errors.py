import pytest

from runwatch.findings.advice.common_errors import common_errors
from runwatch.logs.catalog import built_in_catalog
from tests.support.scene import Scene, megatron_log, traceback

STEPS = megatron_log([2.5] * 12)
NCCL = "torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:77, invalid usage"


def read(text):
    scene = Scene()
    scene.write(text, "train.log")
    return scene.run()


@pytest.mark.parametrize("common", common_errors(), ids=lambda common: common.match.pattern[:30])
def test_each_example_gets_its_own_advice(common):
    assert common.examples
    for example in common.examples:
        assert next(each for each in common_errors() if each.match.search(example)) is common
        rule = next((rule for rule in built_in_catalog().errors if rule.matches(example)), None)
        assert (
            rule is None
            or rule.signature.role in ("wrapper", "symptom")
            or rule.signature.kind == "exception"
        )


def advice(text):
    return next(finding.advice for finding in read(text).findings if finding.severity == "critical")


def test_a_missing_module_is_named():
    missing = "ModuleNotFoundError: No module named 'einops'"
    assert "provides einops" in advice(traceback(None, missing))


def test_the_reason_under_a_wrapper_chooses_the_advice():
    reason = (
        "Last error:\nCuda failure 'CUDA driver version is insufficient for CUDA runtime version'\n"
    )
    assert "Upgrade the node's driver" in advice(traceback(None, NCCL) + reason)


def test_a_missing_sample_stays_the_loaders_error():
    outer = "FileNotFoundError: Caught FileNotFoundError in DataLoader worker process 1."
    inner = traceback(None, "FileNotFoundError: [Errno 2] No such file or directory: 'a.jpg'")
    assert read(traceback(None, outer) + "Original " + inner).cause.kind == "dataloader"


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        (traceback(None, "RuntimeError: 显存不足，请尝试减小批大小"), "oom"),
        (traceback(None, "OSError: [Errno 28] 设备上没有空间"), "storage"),
        ("run.sh: 行 9:  7120 已杀死               python train.py\n", "killed"),
        ("段错误 (核心已转储)\n", "segfault"),
        ("Bus error (core dumped)\n", "segfault"),
        ("HW Exception by GPU node-4 (Agent handle: 0x55aa10) reason :GPU Hang\n", "hardware"),
    ],
)
def test_an_ending_gives_its_kind(ending, kind):
    assert read(STEPS + ending).cause.kind == kind


@pytest.mark.parametrize(
    "line",
    [
        "提示: 如果显存不足导致失败，请减小 batch_size",
        "ERROR 显存不足，跳过该批次",
        "加载失败: 显存不足，尝试使用 CPU",
        "为避免内存不足，已启用梯度检查点",
        "已杀死 3 个残留进程",
        "这段错误的代码需要修改",
        "WARNING Decode out of memory happened. #retracted_reqs: 2",
        "[torch_memory_saver.cpp] cuMemCreate CUDA_ERROR_OUT_OF_MEMORY (may not be an issue)",
        "/env/bin/python: No module named pip",
        "tokens: 507014 | loss 0.107001",
    ],
)
def test_a_tip_or_a_retry_is_no_error(line):
    assert not any(rule.matches(line) for rule in built_in_catalog().errors)


@pytest.mark.parametrize(("has", "words"), [("[]", "sees no GPU"), ("[0]", "visible devices")])
def test_lightning_is_advised_by_the_devices_that_it_found(has, words):
    error = traceback(None, "MisconfigurationException: You requested gpu: [0, 1]")
    assert words in advice(f"{error} But your machine only has: {has}\n")


def test_a_packages_own_file_is_named_with_the_package():
    frame = '  File "/code/rewards/__init__.py", line 7, in score\n'
    text = f"Traceback (most recent call last):\n{frame}NotImplementedError\n"
    assert "rewards/__init__.py, line 7" in advice(text)


def test_an_hccl_timeout_names_the_rank_that_it_waited_for():
    timeout = "RuntimeError: EI0002: No Notify record came from remote rank [3]."
    assert "rank 3 of its group" in advice(STEPS + traceback(None, timeout))


def test_a_damaged_heap_shows_that_the_error_before_it_was_fatal():
    run = read("EI0002: The Notify register timed out.\nfree(): invalid pointer\n")
    assert (run.state, run.cause.kind) == ("failed", "collective_timeout")


def test_a_common_error_in_a_loader_worker_is_not_blamed_on_a_sample():
    outer = "RuntimeError: Caught RuntimeError in DataLoader worker process 1."
    inner = traceback(None, "RuntimeError: Cannot re-initialize CUDA in forked subprocess.")
    assert "with spawn" in advice(traceback(None, outer) + "Original " + inner)


@pytest.mark.parametrize("folder", ["/tmp", "/ckpt"])
def test_only_a_full_temporary_folder_is_moved_with_tmpdir(folder):
    error = f"OSError: [Errno 28] No space left on device: '{folder}/a'"
    assert ("TMPDIR" in advice(traceback(None, error))) == (folder == "/tmp")

"""From what a tool or the kernel prints to the finding and its advice."""

from dataclasses import replace

import pytest

from runwatch.collectors.probe.kernel_log import wanted_lines
from runwatch.collectors.vendors.npu_smi import NpuSmi
from runwatch.collectors.vendors.nvidia_smi import NvidiaSmi
from runwatch.collectors.vendors.tool import Output
from runwatch.model.readings import DeviceReading
from tests.support.conversations import converse
from tests.support.machine import HOST, Machine, gpu, gpus
from tests.support.scene import Scene
from tests.support.stand_in_tools import Chip, Settings, npu_table, nvidia_smi

LOST = "Unable to determine the device handle for GPU{}0000:9C:00.0: Unknown Error"


def nvidia(text, status=0):
    return converse(NvidiaSmi(), lambda _: Output(status, text))[0]


def ascend(codes, *texts, tool=None):
    lines = [f"\tError Code : {codes}", "\tError Information : " + "\n\n\t    : ".join(texts)]
    table = npu_table([Chip(1, 9, health="Alarm")])
    return converse(
        tool or NpuSmi(), lambda asked: Output(0, "\n".join(lines) if "-t" in asked else table)
    )[0].devices[0]


def tell(scene, report):
    scene.monitor.update(
        DeviceReading(
            HOST,
            scene.now,
            report.devices,
            report.error,
            lost_bus_ids=report.lost_bus_ids,
            suspects_device=report.suspects_device,
        )
    )
    return scene


@pytest.mark.parametrize("gap", ["", " ", "2: "])
def test_a_gpu_that_is_lost_with_the_whole_table_is_its_ranks_and_no_others(gap):
    machine = Machine().work(30)
    for _ in range(4):
        machine.now += 2
        tell(machine, nvidia(LOST.format(gap), 15))
    (finding,) = machine.found("hardware")
    assert (finding.severity, finding.ranks) == ("critical", (2,))
    assert "rebooted" in finding.advice
    assert [d.health == "critical" for d in machine.snapshot().hosts[0].devices] == [0, 0, 1, 0]
    assert machine.work(100).course("hardware")[-1] == "past"


def test_a_gpu_that_was_lost_before_we_came_is_named_by_its_address():
    scene = Scene()
    scene.ranks(HOST)
    (finding,) = tell(scene, nvidia(LOST.format(" "), 15)).snapshot().findings
    assert finding.severity == "critical"
    assert finding.summary.startswith("The device at 0000:9C:00.0 on node01 is lost")


@pytest.mark.parametrize(
    ("cells", "health", "recovery"),
    [
        ("50 %, 60, None, No, No", "ok", None),
        ("[Unknown Error], 60, [N/A], [N/A], [N/A]", "ok", None),
        ("[GPU is lost], [GPU is lost], None, No, No", "critical", "reboot"),
        ("[Unknown Error], [Unknown Error], None, No, No", "critical", None),
        ("50 %, 60, Reset, No, No", "critical", "reset"),
        ("50 %, 60, Reboot, Yes, No", "critical", "reboot"),
        ("50 %, 60, Drain and Reset, No, No", "warning", "reset"),
        ("50 %, 60, None, Yes, No", "warning", "reset"),
        ("50 %, 60, None, No, Yes", "warning", "isolate"),
    ],
)
def test_cells_that_are_not_health(cells, health, recovery):
    header = "index, utilization.gpu [%], temperature.gpu, gpu_recovery_action"
    (found,) = nvidia(f"{header}, remapped_rows.pending, remapped_rows.failure\n0, {cells}").devices
    assert (found.health, found.recovery) == (health, recovery)


@pytest.mark.parametrize("words", [None, "Invalid query"])
def test_a_driver_that_refuses_the_recent_fields_is_still_read(words):
    def answer(arguments):
        status, text = nvidia_smi(arguments, [Chip(1, 9)], Settings(old_driver=True))
        return Output(status, words if status and words else text)

    tool = NvidiaSmi()
    report, _ = converse(tool, answer)
    assert (report.error, report.devices[0].health) == (None, "ok")
    assert len(converse(tool, answer)[1]) == 2


def test_a_pending_remap_is_not_hidden_by_the_ecc_errors_behind_it():
    sick = gpus(1, health="warning", uncorrected_ecc_errors=1, recovery="reset")
    (finding,) = Machine().work(30, sick).found("hardware")
    assert "needs a reset" in finding.advice


@pytest.mark.parametrize(
    ("said", "worked", "count"),
    [
        ("No devices were found", True, 1),
        ("No devices were found", False, 0),
        ("Failed to initialize NVML: Driver/library version mismatch", True, 0),
    ],
)
def test_a_tool_that_worked_and_fails_on_a_device_for_a_minute(said, worked, count):
    scene = Scene()
    if worked:
        scene.devices(HOST, gpu(0))
    assert tell(scene, nvidia(said, 6)).snapshot().findings == ()
    scene.now += 61
    scene.ranks(HOST)
    assert [each.severity for each in scene.snapshot().findings] == ["warning"] * count
    scene.devices(HOST, gpu(0))
    assert scene.snapshot().findings == ()


def test_every_alarm_text_is_kept():
    reason = ascend("81078603 8C03A000", "link flapped", "type=a: no start.").health_reason
    assert reason == "Alarm: link flapped; type=a: no start (error codes 81078603 8C03A000)"


@pytest.mark.parametrize(
    ("codes", "severity", "advice"),
    [
        ("A4025021", "warning", "no action"),
        ("80E01801", "critical", "restarting the job"),
        ("A4025021 8C03A000", "critical", "needs a reset"),
        ("80E18402", "critical", "out of use"),
        ("8F180205", "critical", "out of use"),
        ("A4025021 12345678", "critical", "reset or replaced"),
    ],
)
def test_the_codes_grade_chooses_the_advice(codes, severity, advice):
    chip = replace(ascend(codes, "a fault"), index=4)
    (finding,) = Machine().work(10, [*gpus(), chip]).snapshot().findings
    assert finding.severity == severity
    assert advice in finding.advice
    assert not any(word in finding.advice for word in ("Xid", "GPU", "CUDA", "nvidia"))


def test_a_graver_code_under_the_same_word_is_noticed():
    tool = NpuSmi()
    assert ascend("A4025021", "mild", tool=tool).recovery == "none"
    later = [ascend("80E18402", "grave", tool=tool).recovery for _ in range(31)]
    assert (later[0], later[-1]) == ("none", "isolate")


ACTION = "NVRM: Xid (PCI:0000:9c:00): 154, GPU recovery action changed from 0x{} to 0x{}"
OFF_BUS = (
    r"NVRM: The NVIDIA GPU 0000:9c:00.0\x0aNVRM: (PCI ID: 10de:2330) installed in this system has"
    r"\x0aNVRM: fallen off the bus and is not responding to commands."
)
SWITCH = "nvidia-nvswitch2: SXid (PCI:0000:c3:00.0): 22013, {}, Link 7 went down"


def through_the_probe(text):
    machine = Machine().work(30)
    for line in wanted_lines([f"4,1,1,-;{text}\n".encode()], None):
        machine.kernel(line["text"])
    return machine.found("hardware")


@pytest.mark.parametrize(
    ("line", "ranks", "advice"),
    [
        (SWITCH.format("Fatal"), (), "NVSwitches reset"),
        (ACTION.format("0 (None)", "1 (GPU Reset Required)"), (2,), "needs a reset"),
        ("NVRM: GPU 0000:9c:00.0: GPU has fallen off the bus.", (2,), "rebooted"),
        (OFF_BUS, (2,), "rebooted"),
        ("NVRM: Xid (PCI:0000:9c:00): 94, contained", (2,), "restarting the job"),
        *[
            (f"NVRM: Xid (PCI:0000:9c:00): {code}, pid=1", (2,), "needs a reset")
            for code in (46, 62, 64, 95, 109, 110, 119, 120, 136, 140, 143, 155, 156, 158)
        ],
    ],
)
def test_grave_kernel_lines(line, ranks, advice):
    (finding,) = through_the_probe(line)
    assert (finding.severity, finding.ranks) == ("critical", ranks)
    assert advice in finding.advice


@pytest.mark.parametrize(
    "line", [SWITCH.format("Non-fatal"), ACTION.format("1 (GPU Reset Required)", "0 (None)")]
)
def test_mild_kernel_lines(line):
    assert through_the_probe(line) == []

"""AMD's two tools: their JSON across releases, and the choice between them."""

import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runwatch.collectors.vendors.amd_smi import AmdSmi
from runwatch.collectors.vendors.rocm_smi import RocmSmi
from runwatch.collectors.vendors.tool import Output
from runwatch.model.devices import Device, DeviceProcess
from runwatch.model.readings import DeviceReading
from runwatch.runs.device_use import is_free
from tests.support.conversations import converse, damaged
from tests.support.stand_in_tools import AMD_NAME, Chip, Settings, amd_smi, rocm_smi
from tests.support.stand_ins import install_amd_smi, install_rocm_smi
from tests.support.watching import here, watching

TOOLS = [(AmdSmi, amd_smi), (RocmSmi, rocm_smi)]
BUSY = Chip(9000, 65520, 97, 71, 480.0, processes=[(41, 8000), (42, 0)])
CHIPS = st.builds(
    Chip,
    used=st.integers(0, 1 << 18),
    total=st.integers(1, 1 << 18),
    util=st.integers(0, 100),
    temp=st.integers(1, 110),
    power=st.integers(1, 1400),
)


def answering(program, chips, rocm=7.0, edit=lambda text: text):
    def answer(arguments):
        status, text = program(list(arguments), chips, Settings(rocm=rocm))
        return Output(status, edit(text))

    return answer


@pytest.mark.parametrize(("tool", "program"), TOOLS)
@given(st.lists(CHIPS, min_size=1, max_size=12), st.sampled_from([6.0, 6.1, 6.2, 7.0]))
def test_every_release_gives_back_its_figures(tool, program, chips, rocm):
    report, _ = converse(tool(), answering(program, chips, rocm))
    assert [
        (d.index, d.name, d.mem_used_bytes, d.mem_total_bytes, d.util_percent, d.temp_c, d.power_w)
        for d in report.devices
    ] == [
        (index, AMD_NAME, c.used << 20, c.total << 20, c.util, c.temp, c.power)
        for index, c in enumerate(chips)
    ]


@pytest.mark.parametrize(("tool", "program"), TOOLS)
@given(st.data())
def test_damaged_output_gives_devices_or_a_reason(tool, program, data):
    answer = answering(program, [BUSY] * 2, edit=lambda text: data.draw(damaged(text)))
    report, _ = converse(tool(), answer)
    assert report.devices or report.error.isprintable()


@pytest.mark.parametrize("rocm", [6.0, 6.1, 6.2, 7.0])
def test_a_process_is_listed_where_it_holds_memory(rocm):
    report, _ = converse(AmdSmi(), answering(amd_smi, [BUSY, Chip(5, 65520)], rocm))
    assert [gpu.processes for gpu in report.devices] == [(DeviceProcess(41, 8000 << 20),), ()]


@pytest.mark.parametrize(("tool", "program"), TOOLS)
def test_warnings_around_the_json_are_passed_over(tool, program):
    noisy = answering(program, [BUSY], edit="[WARNING] a GPU is asleep\n{}\nbye".format)
    assert converse(tool(), noisy)[0] == converse(tool(), answering(program, [BUSY]))[0]


def test_what_is_no_reading_is_unknown():
    record = {
        "gpu": 0,
        "usage": {"gfx_activity": 65535},
        "power": "N/A",
        "temperature": {"hotspot": {"value": "N/A", "unit": "C"}, "edge": {"value": 40}},
        "mem_usage": {"total_vram": 0, "used_vram": 0},
    }
    answers = {"metric": Output(0, json.dumps([record]))}
    report, _ = converse(AmdSmi(), lambda asked: answers.get(asked[0], Output(1, "")))
    assert report.devices == (Device(0, "amd", temp_c=40),)


def test_names_are_asked_for_once():
    tool, answer = AmdSmi(), answering(amd_smi, [BUSY])
    converse(tool, answer)
    report, asked = converse(tool, answer)
    assert [arguments[0] for arguments in asked] == ["metric", "process"]
    assert report.devices[0].name == AMD_NAME


def with_one_list(used, listed):
    """GPUs that use so many MiB, and that all list the same processes."""
    chips = [Chip(mib, 65520, processes=listed) for mib in used]
    return converse(AmdSmi(), answering(amd_smi, chips))[0].devices


def test_a_list_repeated_under_every_gpu_holds_none_of_them():
    gpus = with_one_list([20300, 19300, 280], [(41, 20000), (42, 19000)])
    assert [(gpu.processes, gpu.listed_pids) for gpu in gpus] == [(None, {41, 42})] * 3
    assert list(map(is_free, gpus)) == [False, False, True]


def test_no_gpu_is_free_that_a_small_unplaced_process_could_be_on():
    assert list(map(is_free, with_one_list([430, 280], [(41, 150)]))) == [None, None]


def test_a_process_that_really_fills_every_gpu_stays_listed():
    gpus = with_one_list([49300, 49300], [(41, 49000)])
    assert [gpu.processes for gpu in gpus] == [(DeviceProcess(41, 49000 << 20),)] * 2


def test_hips_ids_are_read():
    usual = answering(amd_smi, [BUSY, Chip(5, 65520)])
    ids = Output(0, json.dumps([{"gpu": 0, "hip_id": 1}, {"gpu": 1, "hip_id": 0}]))
    report, _ = converse(AmdSmi(), lambda asked: ids if asked[0] == "list" else usual(asked))
    assert [gpu.runtime_index for gpu in report.devices] == [1, 0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return tmp_path


def last_reading():
    with watching(here()) as heard:
        return heard.caught_up().of(DeviceReading)[-1]


def test_with_both_tools_only_the_newer_is_called(folder):
    install_amd_smi(folder)
    older = install_rocm_smi(folder)
    assert [d.index for d in last_reading().devices if d.vendor == "amd"] == [0, 1]
    assert not older.calls()


@pytest.mark.parametrize("broken", [False, True])
def test_the_older_tool_stands_in(folder, broken):
    if broken:
        install_amd_smi(folder, fail=(1, "Traceback:\nImportError: no amdsmi"))
    install_rocm_smi(folder)
    reading = last_reading()
    assert "rocm-smi" in reading.programs
    assert [d.index for d in reading.devices if d.vendor == "amd"] == [0, 1]
    assert "amdsmi" not in (reading.error or "")


def test_a_failing_tool_is_quoted_with_the_remedy(folder):
    install_amd_smi(
        folder, fail=(255, "ERROR:root:Driver not loaded (amdgpu not found in modules)")
    )
    error = last_reading().error
    assert "amd-smi: ERROR:root:Driver not loaded" in error
    assert "modprobe amdgpu" in error

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runwatch.collectors.probe import links, rank_setup
from runwatch.collectors.probe.procfs import Image, Process
from runwatch.collectors.remote.connection import ProbeFrame
from runwatch.collectors.remote.readings import SystemReportReader
from runwatch.collectors.remote.validation import validated
from runwatch.model.readings import SystemReading
from runwatch.outputs.recording.values import from_json, to_json
from tests.support.sys_tree import PORT_FILES, write, write_port

seeded = settings(derandomize=True, max_examples=30, deadline=None)
PORTS = ["mlx5_0:1", "mlx5_1:1", "mlx5_1:2", "mlx5_10:1"]


def rank(**environ):
    return Process(os.getpid(), 1, "python", "S", 0, Image(["python"], environ))


def received(meter, now):
    heard = []
    message = {"figures": meter.figures(now), "disks": [], "links": meter.take(now)}
    SystemReportReader("a", heard.append).handle_system(ProbeFrame(message, b"", 1000.0))
    return validated(heard[0])


def test_ports_and_their_traffic_are_sent_once_and_survive_a_recording(tmp_path):
    meter = links.LinkMeter(str(tmp_path))
    for now, words in [(0, 100), (30, 400)]:
        write_port(tmp_path, 0, {"counters/port_xmit_data": words})
        meter.read(now)
    reading = received(meter, 31)
    [port] = reading.links.ports
    assert (port.name, port.rate_gbit_per_s, port.pcie_width) == ("mlx5_0:1", 400, 16)
    assert port.is_up
    assert (reading.system.rdma_in_bytes_per_s, reading.system.rdma_out_bytes_per_s) == (0, 40)
    assert from_json(to_json(reading), SystemReading) == reading
    assert received(meter, 33).links is None
    assert received(meter, 300).system.rdma_out_bytes_per_s is None


def test_a_host_without_ports_has_no_descriptor_read(tmp_path, monkeypatch):
    monkeypatch.delattr(links, "descriptors")
    meter = links.LinkMeter(str(tmp_path))
    meter.read(0)
    assert meter.take(0) is None
    meter.watch({1: rank(NCCL_IB_HCA="mlx5_0")})
    meter.read(30)
    assert received(meter, 30).links.ranks[0].ports == ()


def test_only_accelerators_that_are_awake_have_a_width(tmp_path):
    devices = [("0x030200", 8, "active"), ("0x010802", 4, ""), ("0x030000", 16, "suspended")]
    for bus, (kind, width, status) in enumerate([*devices, ("0x120000", 63, "active")]):
        files = {"class": kind, "current_link_width": width, "power/runtime_status": status}
        write(tmp_path / f"bus/pci/devices/0000:0{bus}:00.0", files)
    meter = links.LinkMeter(str(tmp_path))
    meter.watch({1: rank()})
    meter.read(0)
    assert meter.take(0)["pcie_widths"] == {"0000:00:00.0": 8}


@seeded
@given(st.dictionaries(st.sampled_from(list(PORT_FILES)), st.text(max_size=30) | st.integers()))
def test_whatever_the_files_hold_the_reading_is_valid(files):
    with tempfile.TemporaryDirectory() as folder:
        meter = links.LinkMeter(folder)
        for now, changes in enumerate([{}, files]):
            write_port(Path(folder), 0, changes)
            meter.read(now)
    reading = received(meter, 1)
    assert len(reading.links.ports) == 1
    assert (reading.system.rdma_out_bytes_per_s or 0) >= 0


@pytest.mark.parametrize(
    ("choice", "allowed"),
    [
        ("", PORTS),
        ("mlx5_1", PORTS[1:]),
        ("=mlx5_1", PORTS[1:3]),
        ("=mlx5_0,mlx5_1:2", ["mlx5_0:1", "mlx5_1:2"]),
        ("^=mlx5_1", ["mlx5_0:1", "mlx5_10:1"]),
    ],
)
def test_nccl_ib_hca(choice, allowed):
    assert links.allowed_ports(PORTS, choice) == allowed


@seeded
@given(st.text("mlx5_01:,", max_size=20))
def test_a_list_and_its_negation_share_the_ports_out(rest):
    both = [*links.allowed_ports(PORTS, f"x,{rest}"), *links.allowed_ports(PORTS, f"^x,{rest}")]
    assert sorted(both) == sorted(PORTS)


def test_settings_leave_out_secrets_and_what_rightly_differs():
    shown = {"NCCL_IB_TIMEOUT": "22", "NCCL_ALGO": "Ring,Tree", "HCCL_SOCKET_IFNAME": "eth0"}
    left_out = ["NCCL_COMM_ID", "HCCL_IF_IP", "HCCL_IF_BASE_PORT", "NCCL_TOPO_FILE", "NCCL_HOSTID"]
    left_out += ["NCCL_DEBUG", "NCCL_AUTH_TOKEN", "RANK"]
    process = rank(**shown, **dict.fromkeys(left_out, "1"), NCCL_OTHER="hunter2")
    assert rank_setup.settings_of(process) == shown | {"NCCL_OTHER": "***"}
    assert rank_setup.settings_of(rank()) is None


def test_cann_is_found_through_symlinks(tmp_path):
    name = f"8.0/{os.uname().machine}-linux/ascend_toolkit_install.info"
    write(tmp_path, {name: "package_name=toolkit\nversion=8.0.RC2\ninnerversion=V100"})
    for link, target in [("latest", tmp_path / "near"), ("near", "8.0"), ("loop", "loop")]:
        (tmp_path / link).symlink_to(target)
    homes = [rank(ASCEND_HOME_PATH=str(tmp_path / each)) for each in ("latest", "loop", "none")]
    assert list(map(rank_setup.cann_version, homes)) == ["8.0.RC2", None, None]

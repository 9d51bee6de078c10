"""`--doctor`, and nodes that lack things, against real OpenSSH servers."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cluster import RUNWATCH, Cluster
from tests.support.needs import missing
from tests.support.slurm import Slurm
from tests.support.stand_ins import install_amd_smi, install_npu_smi, rank_memory_bytes
from tests.support.waiting import wait_for

pytestmark = pytest.mark.cluster

RANK = """
import time
for step in range(1, 601):
    print(f"step {step}/600 | loss 2.5 | lr 1e-3", flush=True)
    time.sleep(0.5)
"""
NO_PYTHON = """
for python in /usr/bin/python* /usr/local/bin/python* /usr/libexec/*python /opt/conda/bin/python
do [ ! -f "$python" ] || mount --bind /dev/null "$python"; done
PATH=/usr/bin:/bin
"""
# Puts what is under ~/local into /usr/local, and keeps what was there.
OWN_USR_LOCAL = """
mkdir -p ~/real && mount --rbind /usr/local ~/real
for each in ~/real/*; do [ -e ~/local/"${each##*/}" ] || ln -s "$each" ~/local; done
mount --bind ~/local /usr/local
"""
LINKED = """
#include <unistd.h>
int driver(void);
int main(int count, char **words) { return driver() + execv(TOOL, words); }
"""
# What Python lacks, or can lack, on macOS.
AS_ON_A_MAC = """
import os, select, signal, socket, time
for module, prefixes in {
    select: "poll epoll EPOLL",
    os: "O_PATH O_NOATIME O_TMPFILE O_DIRECT O_LARGEFILE sched_get sched_set pipe2 pidfd memfd "
        "eventfd splice copy_file_range posix_f fdatasync getrandom getres setres getxattr "
        "listxattr setxattr waitid unshare setns",
    signal: "SIGRT SIGPWR pidfd sigtimedwait sigwaitinfo",
    socket: "TCP_KEEPIDLE TCP_USER_TIMEOUT TCP_CORK TCP_QUICKACK SOCK_CLOEXEC SOCK_NONBLOCK "
        "SO_PEERCRED AF_NETLINK",
    time: "CLOCK_BOOTTIME CLOCK_TAI",
}.items():
    for name in dir(module):
        if name.startswith(tuple(prefixes.split())) and name != "O_DIRECTORY":
            delattr(module, name)
import selectors
for name in ("PollSelector", "EpollSelector"):
    vars(selectors).pop(name, None)
selectors.DefaultSelector = selectors.SelectSelector
from runwatch.cli import main
raise SystemExit(main())
"""


@pytest.fixture
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def start_job(host):
    (host.home / "rank.py").write_text(RANK)
    job = f"RANK=0 LOCAL_RANK=0 WORLD_SIZE=1 MASTER_ADDR={host.name} MASTER_PORT=6000"
    host.start(f"{job} python3 -u rank.py >train.log")
    log = host.home / "train.log"
    wait_for(lambda: log.exists() and "step 3/" in log.read_text(), "the third step")


def add_altered_host(cluster, name, mounts):
    """A host on which each login runs after `mounts`, in a mount namespace of its own."""
    script = cluster.folder / f"{name}.sh"
    script.write_text(f'{mounts}\nexec sh -c "$SSH_ORIGINAL_COMMAND"\n')
    return cluster.add_host(name, f"ForceCommand unshare --map-root-user --mount sh {script}")


def sections(report):
    parts = (part.partition("\n") for part in report.split("\n\n"))
    return {title: re.sub(" +", " ", body) for title, _, body in parts}


def test_like_hosts_are_folded_and_each_failure_has_its_remedy(cluster):
    for host in map(cluster.add_host, ["node01", "node02"]):
        install_npu_smi(host.bin)
        start_job(host)
    py_spy = cluster.hosts["node01"].bin / "py-spy"
    py_spy.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    py_spy.chmod(0o755)
    cluster.add_host("node03", "AllowUsers nobody")
    cluster.add_host("node04").power_off()
    done = cluster.runwatch("--doctor", "node[01-04]")
    said = sections(done.stdout)
    assert done.returncode == 0
    for line in (
        "reach",
        "login",
        "devices 2 x 910B2, through npu-smi",
        "ranks 1",
        "logs 1",
        "clock",
    ):
        assert f"ok {line}" in said["node[01-02]"]
    assert f"ok python {platform.python_version()} at /" in said["node01"]
    assert f"py-spy {py_spy}" in said["node01"]
    assert not Path(f"{py_spy}.ran").exists()
    assert "pip install py-spy" in said["node02"]
    assert re.fullmatch(r" FAIL login .+; .+", said["node03"])
    assert re.fullmatch(r" FAIL reach .+; .+", said["node04"])
    assert len(re.findall("ok +format", done.stdout)) == 2


def test_the_doctor_goes_through_a_command_too(cluster):
    start_job(cluster.add_host("node01"))
    done = cluster.runwatch("--doctor", "--via", f"ssh -F {cluster.ssh_config} {{host}}", "node01")
    assert "ok ranks 1 found" in sections(done.stdout)["node01"]


def test_the_doctor_visits_the_nodes_of_a_slurm_job(cluster):
    slurm = Slurm(cluster)
    (slurm.work / "rank.py").write_text(RANK)
    python = os.path.realpath(sys.executable)
    job = slurm.submit(f"srun {python} -u rank.py", "--nodes=2", "--ntasks-per-node=1")
    wait_for(lambda: any("step 3/" in f.read_text() for f in slurm.work.glob("*.out")), "steps")
    report = slurm.runwatch("--doctor", "--slurm", job).stdout
    assert "ok ranks 1 found" in sections(report)["node[01-02]"]
    assert not re.search("FAIL +logs", report)


def test_a_low_limit_on_open_files_loses_no_host(cluster):
    limited = ("sh", "-c", 'ulimit -Sn 16 && exec "$@"', "sh", RUNWATCH)
    done = cluster.run(*limited, "--doctor", "--via", "env NODE={host}", "node[1-8]")
    assert "ok login" in sections(done.stdout)["node[1-8]"]


def test_a_clock_that_is_off_is_measured(cluster):
    start_job(cluster.add_host("node01"))
    slow = "import time; now = time.time; time.time = lambda: now() - 7230\n"
    program = f"{slow}from runwatch.cli import main; main()"
    done = cluster.run(
        sys.executable, "-c", program, "-F", cluster.ssh_config, "--doctor", "node01"
    )
    assert "FAIL clock 2h 0m ahead of this machine's" in sections(done.stdout)["node01"]


def test_a_node_without_python_is_told_the_remedy(cluster):
    add_altered_host(cluster, "node01", NO_PYTHON)
    assert "install python3" in cluster.runwatch("--once", "node01").stderr
    done = cluster.runwatch("--doctor", "node01")
    assert done.returncode == 3
    assert re.search(r"ok +login.*\n +FAIL +python .*RUNWATCH_PYTHON", done.stdout)


def test_npu_smi_runs_without_its_path_and_its_libraries(cluster):
    if not shutil.which("cc"):
        missing("a C compiler", "sudo apt-get install gcc")
    host = add_altered_host(cluster, "node01", OWN_USR_LOCAL)
    tool = install_npu_smi(host.home / "hidden")
    programs, libraries = (host.home / "local" / p for p in ("sbin", "Ascend/driver/lib64/common"))
    for source, target, options in [
        ("int driver(void) { return 0; }", libraries / "libc_sec.so", ["-shared", "-fPIC"]),
        (LINKED, programs / "npu-smi", [f'-DTOOL="{tool.path}"', f"-L{libraries}", "-lc_sec"]),
    ]:
        target.parent.mkdir(parents=True)
        command = ["cc", "-x", "c", "-", "-o", target, *options]
        subprocess.run(command, input=source, text=True, check=True)
    assert "not found" in host.run("npu-smi info 2>&1 || true")
    assert "libc_sec.so" in host.run("/usr/local/sbin/npu-smi info 2>&1 || true")
    [seen] = cluster.snapshot("node01")["hosts"]
    assert [device["name"] for device in seen["devices"]] == ["910B2"] * 2


def test_an_amd_host_reaches_the_snapshot_with_its_load(cluster):
    host = cluster.add_host("node01")
    install_amd_smi(host.bin)
    start_job(host)
    snapshot = cluster.snapshot("node01")
    assert snapshot["runs"][0]["ranks"][0]["mem_used_bytes"] == rank_memory_bytes(0)
    system = snapshot["hosts"][0]["system"]
    assert 0 <= system["cpu_percent"] <= 100
    assert 0 < system["mem_used_bytes"] < system["mem_total_bytes"]


def test_the_client_needs_nothing_that_only_linux_has(cluster):
    host = cluster.add_host("node01")
    start_job(host)
    # Python finds its own library through /proc only on Linux.
    libraries = os.path.join(sys.base_prefix, "lib")
    hidden = f'mount -t tmpfs tmpfs /proc && LD_LIBRARY_PATH={libraries} exec "$@"'

    def client(*arguments):
        python = [sys.executable, "-c", AS_ON_A_MAC, "-F", cluster.ssh_config, *arguments]
        return cluster.run("unshare", "--mount", "sh", "-c", hidden, "sh", *python)

    via = f"ssh -F {cluster.ssh_config} {{host}}"
    for targets in (["node01"], ["--via", via, "node01"], [host.home / "train.log"], [host.home]):
        done = client("--once", *targets)
        assert (done.returncode, "2.500" in done.stdout) == (0, True), done.stderr
    done = client("--once")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "no /proc" in done.stderr

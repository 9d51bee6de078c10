"""Snapshots made by hand, for testing whatever shows them."""

import math
from dataclasses import replace

import numpy as np

from runwatch.model.devices import Device, DeviceProcess
from runwatch.model.findings import Cause, Evidence, Finding
from runwatch.model.readings import LogId
from runwatch.model.snapshot import Host, Rank, Run, Snapshot, Trend
from runwatch.model.stacks import Frame, StackGroup, Stacks
from runwatch.model.steps import MetricColumn, Series, StepTable
from runwatch.model.system import Disk, System

NOW = 1_780_000_000.0
GIB = 2**30
LOG = LogId("node01", "/runs/lark/train.log")
HOSTILE = "[bold]x[/data/x] | <script>alert(1)</script> ``` @all #1 [a](http://b.test) 训练"


def table(first_step=1, **metrics):
    """A step table from lists of one length, in which None is a missing value."""
    count = len(next(iter(metrics.values()), ()))
    columns = {
        name: MetricColumn(
            np.array([math.nan if value is None else value for value in values], np.float64),
            np.array([value is not None for value in values], np.bool_),
        )
        for name, values in metrics.items()
    }
    times = NOW - 4.0 * np.arange(count, 0, -1)
    return StepTable(np.arange(first_step, first_step + count), times, columns)


def latest(steps):
    return {name: float(s.y[-1]) for name in steps.metrics if len(s := steps.series(name))}


def training(count=120):
    return table(
        loss=[round(2 + 120 / (step + 20), 4) for step in range(count)],
        lr=[0.0002] * count,
        step_time_s=[4 + step % 3 / 64 for step in range(count)],
    )


def device(index, pid=None):
    processes = (DeviceProcess(pid, 48 * GIB),) if pid else ()
    used, util = (51 * GIB, 96.0) if pid else (3 * GIB, 0.0)
    return Device(
        index, "ascend", "910B2", used, 64 * GIB, util, 58.0, 287.5, "ok", processes=processes
    )


def rank(number, per_host=2):
    pid = 7000 + number
    return Rank(
        number,
        f"node{number // per_host + 1:02}",
        pid,
        "running",
        command="python pretrain.py",
        device=device(number % per_host, pid),
        device_read_at=NOW - 1,
        mem_used_bytes=48 * GIB,
        memory=Series(NOW - np.arange(20.0, 0, -1), np.full(20, 48.0 * GIB)),
    )


def run_of(steps, **fields):
    step = int(steps.steps[-1]) if len(steps) else None
    run = Run("node01:29500", "running", formats=("megatron",), logs=(LOG,))
    known = {"table": steps, "latest": latest(steps), "step": step}
    return replace(run, **{**known, "written_at": None if step is None else NOW - 2, **fields})


def with_run(snapshot, **fields):
    return replace(snapshot, runs=(replace(snapshot.runs[0], **fields),))


def healthy(ranks=4, per_host=2, steps=120):
    members = tuple(rank(number, per_host) for number in range(ranks))
    hosts = tuple(
        Host(
            members[first].host,
            "ok",
            age_s=1.0,
            devices=tuple(member.device for member in members[first : first + per_host]),
            devices_read_at=NOW - 1,
        )
        for first in range(0, ranks, per_host)
    )
    run = run_of(
        training(steps),
        world_size=ranks,
        total_steps=5000,
        eta_s=4.0 * (5000 - steps),
        trend=Trend("improving", change_percent=-41.5, first_step=1, last_step=steps),
        ranks=members,
    )
    return Snapshot(NOW, hosts, (run,))


def troubled(steps=120):
    """Rank 1 ran out of memory, node02 fell silent, node03 never answered; the text is hostile."""
    base = healthy(steps=steps)
    first, second = base.hosts
    ranks = base.runs[0].ranks
    summary = "Rank 1 ran out of memory asking for 2.5 GiB"
    oom = Finding(
        "oom",
        "critical",
        summary,
        "Lower the micro-batch size, or recompute activations.",
        (Evidence("[rank1]: RuntimeError: NPU out of memory.", LOG, 412), Evidence(HOSTILE)),
        ranks=(1,),
        host="node01",
        step=steps,
    )
    spike = Finding(
        "loss_spike",
        "warning",
        "Loss rose from 3.5 to 9.1 and was back after 2 steps",
        "Look at the batches of those steps.",
        step=steps // 2,
        active=False,
    )
    closed = Finding(
        "unreachable",
        "warning",
        "node03 cannot be reached",
        "Check that sshd is running.",
        (Evidence("port 22 is closed"),),
        host="node03",
    )
    run = replace(
        base.runs[0],
        id="=cmd()|[bold]训练",
        state="failed",
        eta_s=None,
        world_size=6,
        written_at=NOW - 200,
        derived=frozenset({"step_time_s"}),
        ranks=(
            ranks[0],
            replace(ranks[1], state="failed"),
            *(replace(r, state="unknown", device_read_at=NOW - 190) for r in ranks[2:]),
        ),
        findings=(replace(oom, is_cause=True), spike),
        cause=Cause("oom", summary, 1, "node01", steps),
        notes=("4 of 6 ranks seen; the last rank prints the loss",),
    )
    hosts = (
        replace(first, devices=(*first.devices, device(2))),
        replace(
            second, state="stale", age_s=190.0, devices_read_at=NOW - 190, device_error=HOSTILE
        ),
        Host("node03", "unreachable", error="port 22 is closed"),
    )
    problems = ("[/data/x].log: no such file; check the path",)
    return Snapshot(NOW, hosts, (run,), findings=(closed,), problems=problems)


def stacks():
    loop = Frame("train", "/work/pretrain.py", 88)
    reading = (Frame("_next_data", "torch/utils/data/dataloader.py", 701), loop)
    reducing = (Frame("all_reduce", "torch/distributed/c10d.py", 2050), Frame("<module>", "[b]", 3))
    groups = (
        StackGroup((1,), reading, "in the data loader", waiting=False),
        StackGroup((0, 2), reducing, "in all_reduce", waiting=True),
    )
    summary = "2 ranks wait in all_reduce; rank 1 is in the data loader"
    return Stacks(NOW - 12, summary, groups, ("node02: no py-spy; run `pip install py-spy` there",))


def hung():
    """Rank 1 never left its data loader. The hosts tell all that they can."""
    base = healthy()
    timeout = Finding(
        "collective_timeout", "critical", "3 ranks timed out", "Wait", ranks=(0, 2, 3)
    )
    hang = Finding(
        "hang",
        "critical",
        "No step for 11m 0s: rank 1 on node01 is in the data loader",
        "Check the storage that holds the data.",
        ranks=(1,),
        host="node01",
        step=121,
        symptoms=(timeout,),
        is_cause=True,
    )
    system = System(37.0, 200 * GIB, 512 * GIB, disks=(Disk("/runs", 90 * GIB, 900 * GIB),))
    first, second = base.hosts
    well, hot = (replace(d, clock_mhz=1800.0, uncorrected_ecc_errors=0) for d in first.devices)
    hot = replace(hot, clock_mhz=900.0, throttling="too hot", uncorrected_ecc_errors=2)
    hosts = (
        replace(first, system=system, kernel_log_readable=True, devices=(well, hot)),
        replace(second, system=system, kernel_log_readable=False),
    )
    run = base.runs[0]
    return with_run(
        replace(base, hosts=hosts),
        state="stalled",
        written_at=NOW - 660,
        latest={**run.latest, "global_batch_size": 256.0},
        trend=replace(run.trend, recent=Trend("flat", "loss", -0.4, 91, 120)),
        findings=(hang,),
        cause=Cause.of(hang),
        stacks=stacks(),
    )


def per_rank(ranks=4, per_host=2):
    """Every rank logs its own steps."""
    base = healthy(ranks, per_host)
    steps = base.runs[0].table.rows(slice(-30, None))
    own = tuple(replace(r, table=steps, latest=latest(steps)) for r in base.runs[0].ranks)
    return with_run(base, ranks=own)


def saved_log():
    """A file on this machine: no hosts, and a rank known only from its memory line."""
    run = run_of(
        training(),
        id="train.log",
        state="unknown",
        logs=(LogId(None, "train.log"),),
        written_at=NOW - 3 * 86_400,
        ranks=(Rank(0, latest={"mem_allocated_bytes": 20.0 * GIB}),),
    )
    return Snapshot(NOW, runs=(run,))


def no_runs():
    note = "no training process on node01; name a log with node01:/path/to/train.log"
    host = Host("node01", "ok", age_s=1.0, devices=(device(0),), devices_read_at=NOW - 1)
    return Snapshot(NOW, (host,), notes=(note,))


def with_losses(*losses):
    steps = table(loss=losses)
    run = run_of(steps, ranks=healthy().runs[0].ranks, state="running" if losses else "starting")
    return replace(healthy(), runs=(run,))


def nan_loss():
    return with_losses(3.0, 2.5, None, 2.25, math.inf, math.nan)


def one_point():
    return with_losses(3.0)


def no_points():
    return with_losses()


def many_runs(count=4, failed=(2,)):
    """A sweep on a host with two free devices. Its runs are called `run-0`, `run-1` and so on."""
    base, (oom, *_) = healthy(1), troubled().runs[0].findings
    runs = []
    for number in range(count):
        settings = {"lr": 10.0 ** -(number % 4 + 2), "precision": "bf16"}
        run = replace(base.runs[0], id=f"id{number}", name=f"run-{number}", settings=settings)
        if number in failed:
            run = replace(run, state="failed", findings=(oom,), cause=Cause.of(oom), eta_s=None)
        runs.append(replace(run, user="bob" if number % 2 else "alice"))
    selected_by = (("ASCEND_RT_VISIBLE_DEVICES",),)
    devices = tuple(
        replace(device(n), free=n >= 2, visibility_variables=selected_by) for n in range(4)
    )
    return replace(base, runs=tuple(runs), hosts=(Host("node01", "ok", devices=devices),))

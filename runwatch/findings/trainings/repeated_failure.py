"""Launches that keep failing: on one device or node, at one step, or in one way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from runwatch.model.findings import Cause, Evidence, Finding
from runwatch.model.snapshot import Run

_MIN_IN_ONE_WAY = 3
_MAX_EVIDENCE = 6

_Failure = tuple[Run, Cause]


def repeated_failure(runs: Sequence[Run]) -> tuple[str, Finding] | None:
    """The most telling pattern among a training's launches, with the run where it last showed."""
    failures = [(run, run.cause) for run in runs if run.cause and run.state == "failed"]
    # A time limit or a preemption ends launch after launch by design.
    failures = [failure for failure in failures if failure[1].kind != "scheduler"]
    if len(alike := _largest_group(failures, _faulty_place)) > 1:
        finding = _on_one_node(alike)
    elif len(alike := _largest_group(failures, _last_step)) > 1:
        finding = _at_one_step(alike)
    elif len(alike := _largest_group(failures, _kind)) >= _MIN_IN_ONE_WAY:
        finding = _in_one_way(alike)
    else:
        return None
    last = alike[-1][0]
    evidence = tuple(Evidence(f"{run.name}: {cause.summary}") for run, cause in alike)
    return last.id, replace(finding, evidence=evidence[-_MAX_EVIDENCE:], active=last is runs[-1])


def _largest_group(
    failures: Sequence[_Failure], key: Callable[[Run, Cause], Hashable]
) -> list[_Failure]:
    groups: defaultdict[Hashable, list[_Failure]] = defaultdict(list)
    for failure in failures:
        if (value := key(*failure)) is not None:
            groups[value].append(failure)
    return max(groups.values(), key=len, default=[])


def _faulty_place(run: Run, cause: Cause) -> Hashable:
    return (cause.host or cause.rank) if cause.kind == "hardware" else None


def _last_step(run: Run, cause: Cause) -> Hashable:
    return (cause.kind, run.step) if len(run.table) else None


def _kind(run: Run, cause: Cause) -> Hashable:
    """A kill may be the owner's, or that of a scheduler that left no line."""
    return None if cause.kind == "killed" else cause.kind


def _on_one_node(failures: Sequence[_Failure]) -> Finding:
    cause = failures[-1][1]
    devices = {_device(*failure) for failure in failures}
    if cause.host is None:
        where = f"rank {cause.rank}"
        advice = (
            f"If rank {cause.rank} ran on the same node each time, leave that node out of the next "
            "launch and report it. The logs do not name the node."
        )
    else:
        is_one_device = len(devices) == 1 and None not in devices
        where = f"device {devices.pop()} of {cause.host}" if is_one_device else cause.host
        advice = (
            f"Leave {cause.host} out of the next launch (with Slurm: `--exclude={cause.host}`), "
            "and report it."
        )
    return Finding(
        kind="repeated_failure",
        severity="warning",
        summary=f"{len(failures):,} launches ended with a hardware fault on {where}",
        advice=advice,
        ranks=() if cause.rank is None else (cause.rank,),
        host=cause.host,
        step=cause.step,
    )


def _device(run: Run, cause: Cause) -> int | None:
    at_fault = (rank for rank in run.ranks if cause.rank is not None and rank.rank == cause.rank)
    return next((rank.device.index for rank in at_fault if rank.device), None)


def _at_one_step(failures: Sequence[_Failure]) -> Finding:
    run, cause = failures[-1]
    return Finding(
        kind="repeated_failure",
        severity="warning",
        summary=f"{len(failures):,} launches failed in the same way after step {run.step:,}",
        advice=(
            "Another resume will probably end there too. Look at the next batch, and at what the "
            "script does at that step, such as an evaluation or a save."
        ),
        step=cause.step,
    )


def _in_one_way(failures: Sequence[_Failure]) -> Finding:
    cause = failures[-1][1]
    return Finding(
        kind="repeated_failure",
        severity="warning",
        summary=f"{len(failures):,} launches failed with the same kind of cause: {cause.kind}",
        advice="Resuming has not got rid of it. Deal with the cause before the next launch.",
        step=cause.step,
    )

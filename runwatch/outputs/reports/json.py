"""The snapshot as strict JSON. People script against its keys: add freely, rename none."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from datetime import datetime, timezone
from typing import Any

from runwatch.model.checkpoint import Checkpoint
from runwatch.model.comparison import Comparison
from runwatch.model.devices import Device
from runwatch.model.findings import Finding
from runwatch.model.metrics import DEVICE_METRICS, DeviceMetric, is_count
from runwatch.model.readings import LogId
from runwatch.model.snapshot import Host, Rank, Run, Snapshot
from runwatch.model.stacks import Profile, Stacks
from runwatch.model.text import sanitize
from runwatch.model.training import Launch, Training
from runwatch.model.wall_time import wall_time
from runwatch.outputs.reports.statistics import performance
from runwatch.outputs.reports.trend import convergence_sentence, flat_loss_advice
from runwatch.outputs.reports.wording import verdict

SCHEMA = 1
Json = dict[str, Any]


def render(snapshot: Snapshot) -> str:
    now = snapshot.taken_at
    document = {
        "schema": SCHEMA,
        "taken_at": iso_time(now),
        "simulated": snapshot.simulated,
        "loading": snapshot.loading,
        "hosts": [_host(host, now) for host in snapshot.hosts],
        "runs": [_run(run, snapshot) for run in snapshot.runs],
        "trainings": [_training(training) for training in snapshot.trainings],
        "findings": [finding_json(finding) for finding in snapshot.findings],
        "problems": snapshot.problems,
        "notes": snapshot.notes,
    }
    return json.dumps(_strict(document), indent=2, allow_nan=False) + "\n"


def iso_time(at: float | None) -> str | None:
    if at is None:
        return None
    try:
        return datetime.fromtimestamp(at, timezone.utc).isoformat(timespec="seconds")
    except (OverflowError, OSError, ValueError):  # a file's time can be anything
        return None


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become strings."""
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return value


def _host(host: Host, now: float) -> Json:
    return {
        "name": host.name,
        "state": host.state,
        "error": host.error,
        "device_error": host.device_error,
        "age_s": None if host.age_s is None else round(host.age_s, 3),
        "devices_age_s": _age(host.devices_read_at, now),
        "devices": [_device(device) for device in host.devices],
        "system": asdict(host.system) if host.system else None,
        "kernel_log_readable": host.kernel_log_readable,
        "received_bytes": host.received_bytes,
        "notes": host.notes,
    }


def _device(device: Device) -> Json:
    processes = [
        {"pid": p.pid, "mem_bytes": p.mem_bytes, "user": p.user, "program": p.program}
        for p in device.processes or ()
    ]
    return {
        "index": device.index,
        "vendor": device.vendor,
        "name": device.name,
        "driver": device.driver,
        **{metric.name: _reading(metric, device) for metric in DEVICE_METRICS},
        "throttling": device.throttling,
        "health": device.health,
        "health_reason": device.health_reason,
        "free": device.free,
        "processes": None if device.processes is None else processes,
    }


def _reading(metric: DeviceMetric, device: Device) -> float | None:
    value = metric.read(device)
    return value if metric.fractional else _whole(value)


def _run(run: Run, snapshot: Snapshot) -> Json:
    now = snapshot.taken_at
    severity, words = verdict(run, snapshot)
    figures, spent = performance(run), wall_time(run, now)
    return {
        "id": run.id,
        "name": run.name,
        "user": run.user,
        "script": run.script,
        "state": run.state,
        "activity": run.activity,
        "verdict": {"severity": severity, "text": words},
        "world_size": run.world_size,
        "formats": run.formats,
        "settings": dict(run.settings),
        "versions": dict(run.versions),
        "logs": [_log(log) for log in run.logs],
        "step": run.step,
        "total_steps": run.total_steps,
        "step_count": len(run.table),
        "steps_are_record_numbers": run.steps_are_record_numbers,
        "step_age_s": _age(run.written_at, now),
        "eta_s": run.eta_s,
        "started_at": iso_time(run.started_at),
        "ended_at": iso_time(run.ended_at),
        "restarts": run.restarts,
        "checkpoint": _checkpoint(run.checkpoint),
        "resumed_from": _checkpoint(run.resumed_from),
        "steps_lost": run.steps_lost,
        "continues": run.continues,
        "latest": _metrics(run.latest),
        "derived": sorted(run.derived),
        "summary": {
            metric: {key: _value(metric, value) for key, value in asdict(summary).items()}
            for metric, summary in figures.metrics.items()
        },
        "summary_steps": {
            "first": figures.first_step,
            "last": figures.last_step,
            "warm_up_records": figures.warm_up_records,
        },
        "overall_samples_per_s": figures.samples_per_s,
        "wall_time": asdict(spent) if spent else None,
        "trend": _trend(run),
        "best_eval": _best_eval(run),
        "evals": [asdict(result) for result in run.evals],
        "ranks": [_rank(rank, now) for rank in run.ranks],
        "findings": [finding_json(finding) for finding in run.findings],
        "cause": asdict(run.cause) if run.cause else None,
        "comparison": _comparison(run.comparison) if run.comparison else None,
        "stacks": _stacks(run.stacks, now) if run.stacks else None,
        "profile": _profile(run.profile, now) if run.profile else None,
        "notes": run.notes,
    }


def _checkpoint(checkpoint: Checkpoint | None) -> Json | None:
    if checkpoint is None:
        return None
    return {**asdict(checkpoint), "saved_at": iso_time(checkpoint.saved_at)}


def _training(training: Training) -> Json:
    return {
        "name": training.name,
        "runs": training.runs,
        "steps_lost": training.steps_lost,
        "goodput": training.goodput,
        "time": asdict(training.time) if training.time else None,
        "launches": [_launch(launch) for launch in training.launches],
        "findings": [finding_json(finding) for finding in training.findings],
    }


def _launch(launch: Launch) -> Json:
    return {
        "run": launch.run,
        "resumed_at": launch.resumed_at,
        "last_step": launch.last_step,
        "steps_lost": launch.steps_lost,
        "step_time_s": launch.step_time_s,
        "changes": [asdict(change) for change in launch.changes],
    }


def _trend(run: Run) -> Json | None:
    if run.trend is None:
        return None
    return {**asdict(run.trend), "text": convergence_sentence(run), "advice": flat_loss_advice(run)}


def _best_eval(run: Run) -> Json | None:
    if not run.evals or (main := run.evals[0]).best_step is None:
        return None
    return {"metric": main.metric, "step": main.best_step, "value": main.best_value}


def _rank(rank: Rank, now: float) -> Json:
    return {
        "rank": rank.rank,
        "host": rank.host,
        "pid": rank.pid,
        "device": rank.device.index if rank.device else None,
        "device_age_s": _age(rank.device_read_at, now),
        "state": rank.state,
        "mem_used_bytes": rank.mem_used_bytes,
        "mem_total_bytes": rank.mem_total_bytes,
        "step": int(rank.table.steps[-1]) if len(rank.table) else None,
        "latest": _metrics(rank.latest),
    }


def finding_json(finding: Finding) -> Json:
    return {
        "kind": finding.kind,
        "severity": finding.severity,
        "ranks": finding.ranks,
        "host": finding.host,
        "step": finding.step,
        "active": finding.active,
        "summary": finding.summary,
        "advice": finding.advice,
        "evidence": [{**_log(e.log), "line": e.line, "text": e.text} for e in finding.evidence],
        "traceback": finding.traceback,
        "symptoms": [finding_json(symptom) for symptom in finding.symptoms],
    }


def _profile(profile: Profile, now: float) -> Json:
    return {
        "age_s": _age(profile.taken_at, now),
        "duration_s": profile.duration_s,
        "summary": profile.summary,
        "groups": [asdict(group) for group in profile.groups],
        "problems": profile.problems,
    }


def _stacks(stacks: Stacks, now: float) -> Json:
    return {
        "age_s": _age(stacks.taken_at, now),
        "summary": stacks.summary,
        "groups": [asdict(group) for group in stacks.groups],
        "problems": stacks.problems,
    }


def _comparison(comparison: Comparison) -> Json:
    for_charts = ("table", "tolerances", "errors")
    names = (field.name for field in fields(comparison) if field.name not in for_charts)
    return {name: getattr(comparison, name) for name in names} | {
        "metrics": [asdict(each) for each in comparison.metrics],
        "differences": [asdict(each) for each in comparison.differences],
    }


def _log(log: LogId | None) -> Json:
    return {"host": log.host, "path": sanitize(log.path)} if log else {"host": None, "path": None}


def _age(at: float | None, now: float) -> float | None:
    return None if at is None else round(max(now - at, 0), 3)


def _metrics(values: Mapping[str, float]) -> Json:
    return {metric: _value(metric, value) for metric, value in values.items()}


def _value(metric: str, value: float | None) -> float | None:
    if value is None or not math.isfinite(value) or not is_count(metric):
        return value
    return round(value) if metric.endswith("_bytes") else _whole(value)


def _whole(value: float | None) -> float | None:
    return int(value) if value is not None and float(value).is_integer() else value

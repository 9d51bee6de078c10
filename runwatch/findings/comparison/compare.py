"""How a run differs from a baseline, step for step."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from runwatch.findings.comparison.differences import differences
from runwatch.findings.comparison.errors import Pair, by_step, comparable, tenth_of
from runwatch.findings.comparison.shape import shape_of
from runwatch.findings.comparison.tolerance import with_loss
from runwatch.findings.comparison.verdict import judge
from runwatch.findings.curves.noise import true_spans
from runwatch.model.comparison import Comparison, MetricVerdict, Verdict, is_cost
from runwatch.model.snapshot import UNDERWAY, Run
from runwatch.model.steps import Ints, Mask, Series, StepRange

_ALL_STEPS = StepRange()
_DIVERGED_PERCENT = 1.0
_DIVERGED_RECORDS = 10
_MIN_DIVERGED_RECORDS = 3  # at the end of the curves, where ten are not to be had
_LOGGED_MEMORY = (
    "mem_peak_allocated_bytes",
    "mem_allocated_bytes",
    "mem_peak_reserved_bytes",
    "mem_reserved_bytes",
)


def compare(
    run: Run,
    baseline: Run,
    tolerances: Mapping[str, float] | None = None,
    steps: StepRange = _ALL_STEPS,
    may_wait: bool = False,
) -> Comparison:
    """With `may_wait`, a live run gets no verdict while later steps could change it."""
    has_loss = any("loss" in each.table.columns for each in (run, baseline))
    tolerances = with_loss(tolerances or {}, has_loss)
    leading = next(iter(tolerances), "loss")
    whole_baseline = baseline.table
    run, baseline = (replace(each, table=each.table.within(steps)) for each in (run, baseline))
    pairs: dict[str, Pair] = {}
    judged: list[MetricVerdict | None] = []
    for metric in dict.fromkeys(("loss", *tolerances)):
        ours, theirs = run.table.series(metric), baseline.table.series(metric)
        if metric in _LOGGED_MEMORY and not len(by_step(ours, theirs)):
            ours, theirs = (_fullest_rank(each, metric, run.step or 0) for each in (run, baseline))
        shared = by_step(ours, theirs)
        pair = pairs[metric] = shared.finite() if is_cost(metric) else comparable(ours, theirs)
        if metric not in tolerances:
            continue
        share_done = _share_done(run, baseline, shared, steps) if may_wait or not ours else None
        if not (theirs or baseline.state in UNDERWAY) or (not ours and share_done is None):
            reason = f"{'this run' if theirs else 'the baseline'} has no {metric}"
            reason += "" if steps == _ALL_STEPS else f" in steps {steps}"
            judged.append(MetricVerdict(metric, tolerances[metric], "unknown", reason))
        else:
            judged.append(judge(metric, tolerances[metric], shared, pair, share_done))

    loss = by_step(run.table.series("loss"), baseline.table.series("loss"))
    percents = np.abs(loss.percents())
    finite = np.flatnonzero(np.isfinite(percents))
    largest = finite[percents[finite].argmax()] if len(finite) else None
    signed = loss.percents()[finite]
    parted_at = _divergence_step(loss.steps, ~(percents <= _DIVERGED_PERCENT))
    if tolerances:
        shape, examine = (judged[0].shape, judged[0].examine_step) if judged[0] else (None, None)
    else:
        has_parted = parted_at is not None
        shape, examine = shape_of(pairs["loss"], _DIVERGED_PERCENT) if has_parted else (None, None)
    return Comparison(
        baseline=baseline.id,
        table=whole_baseline,
        shared_steps=len(by_step(run.table.series(leading), baseline.table.series(leading))),
        parted_at=parted_at,
        mean_loss_difference_percent=float(percents[finite].mean()) if len(finite) else None,
        largest_loss_difference_percent=None if largest is None else float(percents[largest]),
        largest_at=None if largest is None else int(loss.steps[largest]),
        step_time_change_percent=_step_time_change(run, baseline),
        memory_change_percent=_memory_change(run, baseline),
        drift_percent=float(signed[-tenth_of(len(signed)) :].mean()) if len(signed) else None,
        verdict=_overall(judged),
        shape=shape,
        examine_step=examine,
        metrics=tuple(filter(None, judged)),
        differences=differences(run, baseline),
        tolerances=tolerances,
        errors={metric: Series(pair.steps, pair.percents()) for metric, pair in pairs.items()},
    )


def _overall(judged: list[MetricVerdict | None]) -> Verdict | None:
    verdicts = {each.verdict if each else None for each in judged}
    worst_first: tuple[Verdict | None, ...] = ("fail", "unknown", None, "pass")
    return next((verdict for verdict in worst_first if verdict in verdicts), None)


def _share_done(run: Run, baseline: Run, shared: Pair, steps: StepRange) -> float | None:
    """Of the steps that the two will share: 0 if that cannot be told, None once all are in."""
    growing = [each for each in (run, baseline) if each.state in UNDERWAY or each.loading]
    if not growing:
        return None
    ends = [
        each.total_steps if any(each is g for g in growing) else each.step
        for each in (run, baseline)
    ]
    end = min((each for each in (*ends, steps.last) if each is not None), default=None)
    if end is not None and all((each.step or 0) >= end for each in growing):
        return None
    if end is None or len(shared) < 2:
        return 0.0
    first, last = int(shared.steps[0]), int(shared.steps[-1])
    return (last - first) / (max(end, last) - first)


def _fullest_rank(run: Run, metric: str, step: int) -> Series:
    most = _max_logged(run, metric)
    return Series(np.array([step]), np.array([float(most)])) if most else Series()


def _divergence_step(steps: Ints, apart: Mask) -> int | None:
    starts, ends = true_spans(apart)
    needed = np.where(ends == len(steps), _MIN_DIVERGED_RECORDS, _DIVERGED_RECORDS)
    lasting = starts[ends - starts >= needed]
    return int(steps[lasting[0]]) if len(lasting) else None


def _step_time_change(run: Run, baseline: Run) -> float | None:
    timed = by_step(run.table.series("step_time_s"), baseline.table.series("step_time_s")).finite()
    if not timed:
        return None
    return _change(float(np.median(timed.ours)), float(np.median(timed.theirs)))


def _memory_change(run: Run, baseline: Run) -> float | None:
    """Of the fullest rank, by the first measure that both runs have."""
    for metric in _LOGGED_MEMORY:
        ours, theirs = (_max_logged(each, metric) for each in (run, baseline))
        if ours and theirs:
            return _change(ours, theirs)
    ours, theirs = (
        max((rank.mem_used_bytes or 0 for rank in each.ranks), default=0)
        for each in (run, baseline)
    )
    return _change(ours, theirs) if ours else None


def _max_logged(run: Run, metric: str) -> float:
    return max(each.get(metric, 0) for each in (run.latest, *(r.latest for r in run.ranks)))


def _change(ours: float, theirs: float) -> float | None:
    return 100 * (ours / theirs - 1) if theirs > 0 else None

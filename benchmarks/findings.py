"""How long all findings take on a million steps, and on one more: python benchmarks/findings.py"""

import argparse
import time
from collections.abc import Callable
from statistics import median

import numpy as np

from runwatch.findings.analyzer import RunAnalyzer
from runwatch.findings.policy import Policy
from runwatch.model.steps import Floats, MetricColumn, StepTable
from runwatch.runs.run import RunData

FURTHER_STEPS = 300
Metrics = dict[str, Floats]


def healthy(count: int, noise: float = 0.02) -> Metrics:
    chance, steps = np.random.default_rng(1), np.arange(count)
    return {
        "loss": (2 + 8 / (1 + steps / 500)) * chance.lognormal(0, noise, count),
        "grad_norm": chance.lognormal(0, 0.3, count),
        "lr": 3e-4 / (1 + steps / 1e4),
        "loss_scale": np.full(count, 65536.0),
        "step_time_s": chance.normal(2, 0.03, count),
        "mem_allocated_bytes": chance.normal(4e10, 1e8, count),
    }


def noisy(count: int) -> Metrics:
    return healthy(count, noise=0.7)


def eventful(count: int) -> Metrics:
    """A spike every 2,000 steps, a lone NaN every 10,000, and a divergence at the end."""
    metrics = healthy(count)
    for offset in range(1000, 1006):
        metrics["loss"][offset::2000] *= 3
        metrics["grad_norm"][offset::2000] *= 200
    metrics["loss"][500::10_000] = np.nan
    metrics["loss"][-count // 50 :] *= np.linspace(1, 3, -(-count // 50))
    return metrics


CASES: tuple[Callable[[int], Metrics], ...] = (healthy, noisy, eventful)


def measure(metrics: Metrics, steps: int) -> tuple[float, float, set[str]]:
    """Seconds for all the steps at once, seconds for one more, and the kinds found."""
    count = steps + FURTHER_STEPS
    columns = {
        name: MetricColumn(values, np.ones(count, np.bool_)) for name, values in metrics.items()
    }
    table = StepTable(np.arange(count), 1.8e9 + 2.0 * np.arange(count), columns)
    run = RunData("run", {})
    analyzer = RunAnalyzer(run, Policy())
    seconds = []
    for rows in range(steps, count):
        run.timeline.current = run.timeline.whole = table.rows(slice(rows))
        began = time.process_time()
        findings = analyzer.analyze(0, "").findings
        seconds.append(time.process_time() - began)
    return seconds[0], median(seconds[1:]), {finding.kind for finding in findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1_000_000)
    steps = parser.parse_args().steps
    for case in CASES:
        at_once, one_more, kinds = measure(case(steps + FURTHER_STEPS), steps)
        found = ", ".join(sorted(kinds)) or "nothing"
        print(f"{case.__name__:10}{at_once:6.2f} s, one more {1000 * one_more:5.1f} ms; {found}")


if __name__ == "__main__":
    main()

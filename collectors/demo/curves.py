"""The figures of a healthy run, for all of its steps at once."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import RandomState  # unlike Generator, the same in every version of numpy
from numpy.typing import NDArray

Column = NDArray[np.float64]
Curve = Callable[[Column, RandomState], tuple[Column, Column, Column]]  # loss, gradient norm, lr

PRETRAINING_LR = 3e-4
_BEST_LR = 6e-4


@dataclass(frozen=True, slots=True)
class SimulatedSteps:
    """Columns that are indexed by the step's number. Step 0 is the start."""

    duration_s: Column
    loss: Column
    grad_norm: Column
    lr: Column


def pretraining(numbers: Column, random: RandomState) -> tuple[Column, Column, Column]:
    count = len(numbers)
    loss = 1.2 + 0.9 / (1 + numbers / 2000) ** 0.12 + 9.4 / (1 + numbers / 45) ** 0.85
    loss += 0.035 * random.randn(count) + 0.015 * _drift(numbers, random, 12)
    grad_norm = (0.45 + 6 / (1 + numbers / 20)) * (1 + 0.07 * random.randn(count))
    decay = 0.55 + 0.45 * np.cos(np.pi * numbers / count)
    return loss, grad_norm, PRETRAINING_LR * np.minimum(1, numbers / 200) * decay


def retune(steps: SimulatedSteps, peak_lr: float, samples_per_rank: int) -> None:
    """The loss is lowest at one learning rate, and with a large batch."""
    handicap = 0.09 * np.log(peak_lr / _BEST_LR) ** 2 + 0.8 / samples_per_rank
    steps.loss[:] += handicap * (1 - np.exp(-np.arange(len(steps.loss)) / 100))
    steps.lr[:] *= peak_lr / steps.lr.max()


def denoising(numbers: Column, random: RandomState) -> tuple[Column, Column, Column]:
    """Each step draws its own noise level, which moves the loss far more than learning does."""
    count = len(numbers)
    loss = (0.105 + 0.01 * np.exp(-numbers / 6000)) * random.lognormal(0, 0.5, count)
    return loss, random.lognormal(-2, 0.5, count), np.full(count, 1e-5)


def policy_gradient(numbers: Column, random: RandomState) -> tuple[Column, Column, Column]:
    """Advantages sum to zero in each group, so the loss hovers around zero."""
    count = len(numbers)
    return 0.012 * random.randn(count), random.lognormal(-1.5, 0.15, count), np.full(count, 1e-6)


def _drift(numbers: Column, random: RandomState, period: int) -> Column:
    knots = numbers[::period]
    return np.asarray(np.interp(numbers, knots, random.randn(len(knots))))

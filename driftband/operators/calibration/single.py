"""The kernels of `Calibrator`, which has one series in slot 0."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from driftband.jit import inlined, lean_kernel
from driftband.operators.calibration import driver
from driftband.operators.calibration.scores import Prediction
from driftband.operators.calibration.state import CENTER, LOWER, STATUS, UPPER, KernelState
from driftband.operators.steps import NOT_PUBLISHED


def compiled(function: Any, *example: Any) -> Callable[..., Any]:
    """A kernel for arguments typed like `example`. Working out their types would be most of each call."""
    return function.compile(tuple(map(numba.typeof, example)))


@lean_kernel
def issue(
    state: KernelState,
    ticket: int,
    value: float,
    lower: float,
    upper: float,
    scale: float,
    weight: float,
    time: float,
    features: np.ndarray,
) -> tuple[float, float, float, int]:
    """Returns the lowest level's bounds, centre and status."""
    driver.issue(state, np.int64(0), ticket, Prediction(value, lower, upper, scale, weight), time, features)
    first = state.tickets.published[ticket, 0]
    return first[LOWER], first[UPPER], state.tickets.facts[ticket, CENTER], int(first[STATUS])


@inlined
def _learn(state: KernelState, ticket: int, label: float, tally: np.ndarray) -> None:
    """`tally` counts, by level, the labels past the warm-up and those of them that were covered."""
    driver.learn(state, np.int64(0), ticket, label, state.tickets.radii[:0])
    published = state.tickets.published[ticket]
    for level in range(len(published)):
        if published[level, STATUS] not in (NOT_PUBLISHED, driver.WARMUP):
            tally[level, 0] += 1
            tally[level, 1] += published[level, LOWER] <= label <= published[level, UPPER]


@lean_kernel
def learn(state: KernelState, ticket: int, label: float, tally: np.ndarray) -> bool | None:
    """Returns whether the lowest level covered, if it was published."""
    _learn(state, ticket, label, tally)
    first = state.tickets.published[ticket, 0]
    return None if first[STATUS] == NOT_PUBLISHED else first[LOWER] <= label <= first[UPPER]


@lean_kernel
def learn_classes(state: KernelState, ticket: int, score: float, table: np.ndarray) -> None:
    driver.learn(state, np.int64(0), ticket, score, table)


@lean_kernel
def run(
    state: KernelState,
    ring: np.ndarray,
    given: tuple[np.ndarray, ...],
    features: np.ndarray,
    labels: np.ndarray,
    out: tuple[np.ndarray, ...],
    tally: np.ndarray,
) -> None:
    """Issue each row, learning each label `len(ring)` rows later. `ring` has free tickets."""
    values, lowers, uppers, scales, weights, times = given
    lower, upper, center, status = out
    place = 0
    for row in range(len(labels) + len(ring)):
        ticket, known = ring[place], row - len(ring)
        place = place + 1 if place + 1 < len(ring) else 0
        if known >= 0 and not math.isnan(labels[known]):
            _learn(state, ticket, labels[known], tally)
        if row < len(labels):
            prediction = Prediction(values[row], lowers[row], uppers[row], scales[row], weights[row])
            driver.issue(state, np.int64(0), ticket, prediction, times[row], features[row])
            center[row], published = state.tickets.facts[ticket, CENTER], state.tickets.published[ticket]
            for level in range(len(published)):
                lower[row, level], upper[row, level] = published[level, LOWER], published[level, UPPER]
                status[row, level] = published[level, STATUS]

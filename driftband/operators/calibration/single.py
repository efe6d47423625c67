"""The kernels of `Calibrator`, which has one series in slot 0."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from driftband.jit import inlined, lean_kernel
from driftband.operators.calibration import classes, driver
from driftband.operators.calibration.scores import Prediction
from driftband.operators.calibration.state import CENTER, LOWER, STATUS, UPPER, KernelState
from driftband.operators.steps import NOT_PUBLISHED
from driftband.schemas.batches import Status

VERDICTS = False, True, None
_EMPTY = int(Status.EMPTY)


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


@lean_kernel
def size_sets(loss: int, published: np.ndarray, ticket: int, shares: np.ndarray, sets: np.ndarray) -> None:
    """Writes the size and the status of a ticket's class set at each level."""
    for level in range(len(sets)):
        size, status = classes.size(loss, published[ticket, level, UPPER], shares), published[ticket, level, STATUS]
        sets[level, 0], sets[level, 1] = size, _EMPTY if status == driver.OK and not size else status


@inlined
def _count(status: float, covered: bool, tally: np.ndarray) -> None:
    """A level's `tally` counts the labels past the warm-up, and those of them that were covered."""
    if status not in (NOT_PUBLISHED, driver.WARMUP):
        tally[0] += 1
        tally[1] += covered


@inlined
def _learn(state: KernelState, ticket: int, label: float, tally: np.ndarray) -> None:
    driver.learn(state, np.int64(0), ticket, label, state.tickets.radii[:0])  # an empty table of classes
    published = state.tickets.published[ticket]
    for level in range(len(published)):
        _count(published[level, STATUS], published[level, LOWER] <= label <= published[level, UPPER], tally[level])


@lean_kernel
def learn(state: KernelState, ticket: int, label: float, tally: np.ndarray) -> bool | None:
    """Returns whether the lowest level covered, if it was published."""
    _learn(state, ticket, label, tally)
    first = state.tickets.published[ticket, 0]
    return None if first[STATUS] == NOT_PUBLISHED else first[LOWER] <= label <= first[UPPER]


@lean_kernel
def learn_classes(state: KernelState, ticket: int, table: np.ndarray, tally: np.ndarray, verdicts: np.ndarray) -> None:
    """Writes each level's index into `VERDICTS`."""
    loss, published = state.scoring.loss, state.tickets.published[ticket]
    driver.learn(state, np.int64(0), ticket, classes.score(loss, table)[0], table)
    for level in range(len(published)):
        covered = classes.judge(loss, published[level, UPPER], table, np.bool_(True))[0]
        _count(published[level, STATUS], covered, tally[level])
        verdicts[level] = -1 if published[level, STATUS] == NOT_PUBLISHED else int(covered)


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

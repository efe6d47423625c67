"""An autoregression with a mean, fitted by discounted least squares.

It predicts the next change from the distance to the mean and the latest changes. That spans the same models
as a regression on past readings, but zero weights mean "the last value", which is where the fit starts.
"""

import numpy as np

from driftband.jit import part

MEAN, FEATURES = 0, 1
RIDGE = 1e-3  # a share of the Gram matrix's diagonal, which keeps collinear features from blowing up the fit


def size(order: int) -> int:
    """The mean; features, weights, moments and scratch; the Gram matrix."""
    return FEATURES + 4 * order + order * order


@part
def learn(state: np.ndarray, order: int, seen: int, last: float, reading: float, memory: int) -> None:
    weights, moments, gram = FEATURES + order, FEATURES + 2 * order, FEATURES + 4 * order
    change, keep = reading - last, 1 - 1 / memory
    for i in range(order):
        feature = state[FEATURES + i]
        state[moments + i] = keep * state[moments + i] + feature * change
        for j in range(order):
            cell = gram + i * order + j
            state[cell] = keep * state[cell] + feature * state[FEATURES + j]
    # One Gauss-Seidel sweep a reading follows the solution. Unlike recursive least squares it inverts
    # nothing, so a flat stretch cannot wind it up. The ridge is strong while there are few readings.
    ridge = 1 + RIDGE + order / (seen + 1)
    for i in range(order):
        unexplained = state[moments + i]
        for j in range(order):
            if j != i:
                unexplained -= state[gram + i * order + j] * state[weights + j]
        power = state[gram + i * order + i]
        state[weights + i] = unexplained / (power * ridge) if power != 0 else 0.0
    state[MEAN] += (reading - state[MEAN]) / min(seen + 1, memory)
    _push(state, FEATURES, order, reading - state[MEAN], change)


@part
def forecast(state: np.ndarray, order: int, last: float, steps: int) -> float:
    weights, scratch = FEATURES + order, FEATURES + 3 * order
    largest = 0.0
    for i in range(order):
        state[scratch + i] = state[FEATURES + i]
        largest = max(largest, abs(state[FEATURES + i]))
    value = last
    for _ in range(steps):
        change = 0.0
        for i in range(order):
            change += state[weights + i] * state[scratch + i]
        # Least squares can give an explosive fit; this keeps its growth linear.
        change = min(max(change, -2 * largest), 2 * largest)
        value += change
        _push(state, scratch, order, value - state[MEAN], change)
    return value


@part
def _push(state: np.ndarray, start: int, order: int, distance: float, change: float) -> None:
    for i in range(order - 1, 0, -1):
        state[start + i] = state[start + i - 1] if i > 1 else change
    state[start] = distance

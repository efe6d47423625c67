"""The Theta method, in its form as exponential smoothing plus half the linear trend.

Several smoothing rates run side by side, and the one with the least discounted squared error forecasts.
"""

import numpy as np

from driftband.jit import part

RATES = (1.0, 0.8, 0.6, 0.4, 0.25, 0.15, 0.08, 0.03)
# The trend is a discounted regression on time. Time counts back from now, so that it stays bounded.
MEAN, MEAN_AGE, COVARIANCE, VARIANCE, LEVELS = range(5)
ERRORS = LEVELS + len(RATES)
SIZE = ERRORS + len(RATES)


@part
def learn(state: np.ndarray, seen: int, reading: float, memory: int) -> None:
    share = 1 / min(seen + 1, memory)
    elapsed, rise = state[MEAN_AGE] + 1, reading - state[MEAN]
    state[COVARIANCE] = (1 - share) * (state[COVARIANCE] + share * elapsed * rise)
    state[VARIANCE] = (1 - share) * (state[VARIANCE] + share * elapsed * elapsed)
    state[MEAN] += share * rise
    state[MEAN_AGE] = (1 - share) * elapsed
    for i in range(len(RATES)):
        error = reading - state[LEVELS + i] if seen else 0.0
        state[ERRORS + i] += share * (error * error - state[ERRORS + i])
        state[LEVELS + i] = reading - (1 - RATES[i]) * error


@part
def shift(state: np.ndarray, step: float) -> None:
    state[MEAN] += step
    for i in range(len(RATES)):
        state[LEVELS + i] += step


@part
def forecast(state: np.ndarray, seen: int, steps: int) -> float:
    best = 0
    for i in range(1, len(RATES)):
        if state[ERRORS + i] < state[ERRORS + best]:
            best = i
    slope = state[COVARIANCE] / state[VARIANCE] if seen > 1 else 0.0
    lag = (1 - (1 - RATES[best]) ** float(seen)) / RATES[best]
    return state[LEVELS + best] + slope / 2 * (steps - 1 + lag)

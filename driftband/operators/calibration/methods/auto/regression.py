"""Weighted ridge regression that forgets, solved from its normal equations."""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record

TERMS = 8
KEEP = 0.997  # of the sums, at each example
ROUNDING_RIDGE = 1e-6  # terms may be exact multiples of each other

# The equations are symmetric, so `sums` holds each only from its diagonal on. Its last entry is the right-hand side.
STATE = record(sums=(np.float64, TERMS * (TERMS + 3) // 2), coefficients=(np.float64, TERMS))


def scratch() -> np.ndarray:
    return np.zeros((TERMS, TERMS + 1))


@part
def predict(state: Record, terms: np.ndarray) -> float:
    total = 0.0
    for term in range(TERMS):
        total += state.coefficients[term] * terms[term]
    return total


@part
def add(state: Record, terms: np.ndarray, target: float, weight: float) -> None:
    sums, entry = state.sums, 0
    for row in range(TERMS):
        weighted = weight * terms[row]
        for column in range(row, TERMS + 1):
            sums[entry] = KEEP * sums[entry] + weighted * (terms[column] if column < TERMS else target)
            entry += 1


@part
def solve(state: Record, ridge: float, system: np.ndarray) -> None:
    """Gaussian elimination in the upper triangle of the scratch array `system`. A ridge makes pivoting needless."""
    entry = 0
    for row in range(TERMS):
        for column in range(row, TERMS + 1):
            system[row, column] = state.sums[entry]
            entry += 1
        system[row, row] += ridge + ROUNDING_RIDGE * system[row, row]
    for pivot in range(TERMS):
        inverse = 1 / system[pivot, pivot]
        for row in range(pivot + 1, TERMS):
            factor = system[pivot, row] * inverse
            for column in range(row, TERMS + 1):
                system[row, column] -= factor * system[pivot, column]
    for row in range(TERMS - 1, -1, -1):
        rest = system[row, TERMS]
        for column in range(row + 1, TERMS):
            rest -= system[row, column] * state.coefficients[column]
        state.coefficients[row] = rest / system[row, row]

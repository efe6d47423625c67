"""Weighted ridge regression that forgets, solved from its normal equations."""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods.auto.common import Record, record

TERMS = 7
KEEP = 0.9985  # of the sums, at each example
ROUNDING_RIDGE = 1e-6  # terms may be exact multiples of each other

STATE = record(sums=(np.float64, (TERMS, TERMS + 1)), coefficients=(np.float64, TERMS))


def scratch() -> np.ndarray:
    return np.zeros(STATE["sums"].shape)


@part
def predict(state: Record, terms: np.ndarray) -> float:
    total = 0.0
    for term in range(TERMS):
        total += state.coefficients[term] * terms[term]
    return total


@part
def add(state: Record, terms: np.ndarray, target: float, weight: float) -> None:
    sums = state.sums
    for row in range(TERMS):
        weighted = weight * terms[row]
        for column in range(TERMS):
            sums[row, column] = KEEP * sums[row, column] + weighted * terms[column]
        sums[row, TERMS] = KEEP * sums[row, TERMS] + weighted * target


@part
def solve(state: Record, ridge: float, system: np.ndarray) -> None:
    """Gauss-Jordan elimination in the scratch array `system`. A ridge makes pivoting needless."""
    for row in range(TERMS):
        for column in range(TERMS + 1):
            system[row, column] = state.sums[row, column]
        system[row, row] += ridge + ROUNDING_RIDGE * system[row, row]
    for pivot in range(TERMS):
        inverse = 1 / system[pivot, pivot]
        for row in range(TERMS):
            if row != pivot:
                factor = system[row, pivot] * inverse
                for column in range(pivot, TERMS + 1):
                    system[row, column] -= factor * system[pivot, column]
    for row in range(TERMS):
        state.coefficients[row] = system[row, TERMS] / system[row, row]

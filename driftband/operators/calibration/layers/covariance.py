"""A running covariance of errors about zero, and its Cholesky factor, in a flat row: a count, then two matrices."""

import math

import numpy as np

from driftband.jit import inlined, part

RATE = 0.002  # so it remembers some 500 regions
PRIOR_VARIANCE = 0.37  # of a normal error, in half widths of its 90% interval
PRIOR_A_PART = 1.0  # labels' worth of it, until forgotten
RIDGE = 1e-4  # parts may be exact multiples of each other
FAR = 2.0  # errors further than this many times the usual squared distance are scaled back to it


@inlined
def width(size: int) -> int:
    return 1 + 2 * size * size


@inlined
def _matrices(row: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The lower triangles of the covariance less the prior, by row, and of the factor, by column."""
    return row[1 : 1 + size * size], row[1 + size * size :]


@part
def add(row: np.ndarray, errors: np.ndarray, squared_distance: float) -> None:
    size = len(errors)
    moments = _matrices(row, size)[0]
    row[0] += 1
    rate, weight = max(RATE, 1 / (row[0] + PRIOR_A_PART * size)), min(FAR * size / squared_distance, 1.0)
    for first in range(size):
        for second in range(first + 1):
            product = weight * errors[first] * errors[second] - PRIOR_VARIANCE * (first == second)
            moments[first * size + second] += rate * (product - moments[first * size + second])


@inlined
def _subtract(target: np.ndarray, times: float, source: np.ndarray) -> None:
    """Unlike a sum of products, this waits for no earlier step, and so runs on vectors."""
    for index in range(len(target)):
        target[index] -= times * source[index]


@part
def factorise(row: np.ndarray, size: int) -> None:
    moments, factor = _matrices(row, size)
    for own in range(size):
        variance = moments[own * size + own] + PRIOR_VARIANCE
        ridge = RIDGE * (variance + PRIOR_VARIANCE)
        column = factor[own * size + own : (own + 1) * size]  # from the diagonal down
        column[0] = variance + ridge
        for below in range(1, len(column)):
            column[below] = moments[(own + below) * size + own]
        for earlier in range(own):
            _subtract(column, factor[earlier * size + own], factor[earlier * size + own :])
        column[0] = root = math.sqrt(max(column[0], ridge))
        for below in range(1, len(column)):
            column[below] /= root


@part
def read(row: np.ndarray, own: int, column: np.ndarray) -> float:
    """Fill in a part's column of the factor's inverse, and return its standard deviation."""
    size, variance = len(column), 0.0
    factor = _matrices(row, size)[1]
    for index in range(size):
        column[index] = index == own
    for index in range(own, size):
        column[index] /= factor[index * size + index]
        _subtract(column[index + 1 :], column[index], factor[index * size + index + 1 :])
    for earlier in range(own + 1):
        variance += factor[earlier * size + own] ** 2
    return math.sqrt(variance)

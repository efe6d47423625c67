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
    """The lower triangles of the covariance less the prior, and of the factor."""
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


@part
def factorise(row: np.ndarray, size: int) -> None:
    moments, factor = _matrices(row, size)
    for first in range(size):
        variance = moments[first * size + first] + PRIOR_VARIANCE
        ridge = RIDGE * (variance + PRIOR_VARIANCE)
        for second in range(first + 1):
            rest = variance + ridge if first == second else moments[first * size + second]
            for earlier in range(second):
                rest -= factor[first * size + earlier] * factor[second * size + earlier]
            place = first * size + second
            factor[place] = math.sqrt(max(rest, ridge)) if first == second else rest / factor[second * size + second]


@part
def read(row: np.ndarray, own: int, column: np.ndarray) -> float:
    """Fill in a part's column of the factor's inverse, and return its standard deviation."""
    size, variance = len(column), 0.0
    factor = _matrices(row, size)[1]
    for first in range(size):
        rest = 1.0 * (first == own)
        for second in range(own, first):  # the column is zero above `own`
            rest -= factor[first * size + second] * column[second]
        column[first] = rest / factor[first * size + first]
    for second in range(own + 1):
        variance += factor[own * size + second] ** 2
    return math.sqrt(variance)

"""The examples that conditional methods weigh: each score in the ranked window, with its prediction's *context*.

A context is the latest scores known when the prediction was made, its value, and its features. Contexts lie in
`Series.shared`, one dimension after another, each a ring in step with the window's.
"""

import math
from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, part
from driftband.operators.calibration.methods import ranked
from driftband.operators.calibration.methods.interface import LARGEST, Feedback, Request, Series
from driftband.operators.calibration.methods.recent import HIGH, LOW, NEXT, SIZE

REVIEW_EVERY = 50  # labels between measurements of each dimension's spread
SMALLEST_SPREAD = 1e-9  # of a dimension's size; less is only rounding


class Layout(NamedTuple):
    capacity: int
    lags: int
    with_value: bool
    dimensions: int

    @property
    def width(self) -> int:
        return (self.dimensions + 2) * self.capacity + self.dimensions + self.lags


class Examples(NamedTuple):
    """Views of one series' state."""

    size: int
    capacity: int
    contexts: np.ndarray  # [dimension, place]
    ranks: np.ndarray  # of the scores, from -1 to 1
    tails: np.ndarray  # their distance from the middle rank, from -1 to 1: large for a large error
    precisions: np.ndarray  # by dimension: 1 over its spread, or 0 if it has none
    latest: np.ndarray  # scores, newest first
    own: np.ndarray  # the rest, for the method


@inlined
def of(layout: Layout, series: Series) -> Examples:
    shared, capacity = series.shared, layout.capacity
    ranks = layout.dimensions * capacity
    precisions = ranks + 2 * capacity
    latest = precisions + layout.dimensions
    return Examples(
        int(series.window[0, SIZE]),
        capacity,
        shared[:ranks].reshape(layout.dimensions, capacity),
        shared[ranks : ranks + capacity],
        shared[ranks + capacity : precisions],
        shared[precisions:latest],
        shared[latest : latest + layout.lags],
        shared[latest + layout.lags :],
    )


@part
def describe(layout: Layout, examples: Examples, request: Request, context: np.ndarray) -> None:
    """Fill in a prediction's context. What it lacks is 0."""
    for dimension in range(layout.dimensions):
        feature = dimension - layout.lags - layout.with_value
        if dimension < layout.lags:
            number = examples.latest[dimension]
        elif feature < 0:
            number = request.value
        else:
            number = request.features[feature] if feature < len(request.features) else 0.0
        context[dimension] = 0.0 if math.isnan(number) else min(max(number, -LARGEST), LARGEST)


@part
def remember(layout: Layout, series: Series, context: np.ndarray, feedback: Feedback) -> int:
    """Add an example, and return its place."""
    place = int(series.window[0, NEXT])
    ranked.remember(series, feedback)
    examples = of(layout, series)
    for dimension in range(layout.dimensions):
        examples.contexts[dimension][place] = context[dimension]
    for lag in range(layout.lags - 1, 0, -1):
        examples.latest[lag] = examples.latest[lag - 1]
    examples.latest[0] = feedback.scores[0]
    for side in range(len(series.window)):
        scores, _, order = ranked.rings(series.window[side])
        series.window[side, LOW] = scores[int(order[0])]
        series.window[side, HIGH] = scores[int(order[examples.size - 1])]
    _rank(examples, series.window[0])
    if series.ages[-1] % REVIEW_EVERY == 0:
        _measure(examples)
    return place


@part
def _rank(examples: Examples, row: np.ndarray) -> None:
    """Methods learn from ranks, which no spike can own. Ties share theirs."""
    scores, _, order = ranked.rings(row)
    first = 0
    for end in range(1, examples.size + 1):
        if end == examples.size or scores[int(order[end])] != scores[int(order[first])]:
            rank = (first + end) / examples.size - 1
            for index in range(first, end):
                examples.ranks[int(order[index])], examples.tails[int(order[index])] = rank, 2 * abs(rank) - 1
            first = end


@part
def _measure(examples: Examples) -> None:
    for dimension in range(len(examples.precisions)):
        numbers, mean, spread = examples.contexts[dimension], 0.0, 0.0
        for place in range(examples.size):
            mean += numbers[place] / examples.size
        for place in range(examples.size):
            spread += abs(numbers[place] - mean) / examples.size
        examples.precisions[dimension] = 1 / spread if spread > max(SMALLEST_SPREAD * abs(mean), 1 / LARGEST) else 0.0


@inlined
def squared_gap(examples: Examples, dimension: int, number: float, other: float) -> float:
    """In spreads, and finite however wild the numbers."""
    return min(((number - other) * examples.precisions[dimension]) ** 2, LARGEST)

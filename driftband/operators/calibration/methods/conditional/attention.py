"""HopCPT's weights: softmax attention between a learnt encoding of each example's context and of today's.

After Auer et al., "Conformal Prediction for Time Series with Modern Hopfield Networks" (NeurIPS 2023). The encoding
here scales each dimension, and takes one gradient step a label towards recalling that label's rank.
"""

import math

import numpy as np

from driftband.jit import inlined, part
from driftband.operators.calibration.methods.conditional.examples import Examples, squared_gap

# `Examples.own` holds, for each dimension, the log of its sharpness over FIRST_SHARPNESS, within FURTHEST_LOG of 0.
FIRST_SHARPNESS, FURTHEST_LOG = 0.2, 4.0
STEP = 0.3  # the most that one label moves such a log


@inlined
def _sharpness(examples: Examples, dimension: int) -> float:
    return FIRST_SHARPNESS * math.exp(examples.own[dimension])


@part
def weigh(examples: Examples, context: np.ndarray, weights: np.ndarray) -> None:
    for dimension in range(len(context)):
        if examples.precisions[dimension]:
            numbers, sharpness = examples.contexts[dimension], _sharpness(examples, dimension)
            for place in range(len(weights)):
                weights[place] += sharpness * squared_gap(examples, dimension, numbers[place], context[dimension])
    nearest = math.inf
    for place in range(len(weights)):
        nearest = min(nearest, weights[place])
    for place in range(len(weights)):
        weights[place] = math.exp(nearest - weights[place])


@part
def learn(examples: Examples, context: np.ndarray, newest: int, weights: np.ndarray) -> None:
    """`weights` are those of the newest example's context, which must not recall itself."""
    weights[newest] = total = rank = tail = 0.0
    for place in range(len(weights)):
        total += weights[place]
        rank, tail = rank + weights[place] * examples.ranks[place], tail + weights[place] * examples.tails[place]
    if total == 0:
        return
    rank, tail = rank / total, tail / total
    rank_error, tail_error = examples.ranks[newest] - rank, examples.tails[newest] - tail
    for place in range(len(weights)):
        merit = rank_error * (examples.ranks[place] - rank) + tail_error * (examples.tails[place] - tail)
        weights[place] = weights[place] / total * merit
    for dimension in range(len(context)):
        if examples.precisions[dimension]:
            numbers, slope = examples.contexts[dimension], 0.0
            for place in range(len(weights)):
                slope -= weights[place] * squared_gap(examples, dimension, numbers[place], context[dimension])
            move = STEP * min(max(_sharpness(examples, dimension) * slope, -1.0), 1.0)
            examples.own[dimension] = min(max(examples.own[dimension] + move, -FURTHEST_LOG), FURTHEST_LOG)

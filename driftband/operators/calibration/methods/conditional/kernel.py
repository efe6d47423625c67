"""KOWCPI's weights: reweighted Nadaraya-Watson, with an Epanechnikov kernel on the distance between contexts.

From Lee, Xu and Xie, "Kernel-based optimally weighted conformal prediction intervals" (arXiv 2405.16828).
"""

import numpy as np

from driftband.jit import part
from driftband.operators.calibration.methods import recent
from driftband.operators.calibration.methods.conditional.examples import Examples, squared_gap

NEIGHBOURS_POWER = 0.85  # the bandwidth holds `size ** this` examples
NEWTON_STEPS = 4  # towards the Lagrange multiplier of the reweighting, `tilt`
MOST_TILT = 0.8  # the reweighting changes no weight's divisor by more than this


@part
def weigh(examples: Examples, context: np.ndarray, weights: np.ndarray) -> None:
    for dimension in range(len(context)):
        if examples.precisions[dimension]:
            numbers = examples.contexts[dimension]
            for place in range(len(weights)):
                weights[place] += squared_gap(examples, dimension, numbers[place], context[dimension])
    squared_bandwidth = -recent.kth_largest(weights, -1.0, int(len(weights) ** NEIGHBOURS_POWER))
    for place in range(len(weights)):
        distance = weights[place]
        weights[place] = max(1 - distance / squared_bandwidth, 0.0) if squared_bandwidth else distance == 0
    _balance(examples.contexts[0], context[0], examples.precisions[0], weights)


@part
def _balance(numbers: np.ndarray, today: float, precision: float, weights: np.ndarray) -> None:
    """Reweight by empirical likelihood, so that the neighbours' latest scores average out at today's."""
    largest = tilt = 0.0
    for place in range(len(weights)):
        largest = max(largest, abs(weights[place] * (numbers[place] - today)))
    if not (largest and precision):
        return
    for _ in range(NEWTON_STEPS):
        slope = curvature = 0.0
        for place in range(len(weights)):
            moment = weights[place] * (numbers[place] - today) / largest
            term = moment / (1 + tilt * moment)
            slope, curvature = slope + term, curvature + term**2
        tilt = min(max(tilt + slope / curvature, -MOST_TILT), MOST_TILT)
    for place in range(len(weights)):
        weights[place] /= 1 + tilt * weights[place] * (numbers[place] - today) / largest

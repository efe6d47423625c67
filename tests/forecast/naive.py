"""The forecasters in plain Python, each from the whole history."""

import numpy as np

from driftband.operators.forecast.autoregression import RIDGE
from driftband.operators.forecast.theta import RATES


def last(history, steps, settings):
    return history[-1]


def seasonal(history, steps, settings):
    earlier = history[(len(history) - 1 + steps) % settings.season :: settings.season]
    return earlier[-1] if len(earlier) else history[-1]


def discounts(count, memory):
    """The weights of a mean that is plain for `memory` values and exponential after them."""
    weights = np.zeros(0)
    for seen in range(count):
        share = 1 / min(seen + 1, memory)
        weights = np.append(weights * (1 - share), share)
    return weights


def ar(history, steps, settings):
    order, keep = settings.order, 1 - 1 / settings.memory
    gram, moments, weights, features = np.zeros((order, order)), *np.zeros((3, order))
    mean = 0.0
    for seen, (before, value) in enumerate(zip([history[0], *history], history, strict=False)):
        gram = keep * gram + np.outer(features, features)
        moments = keep * moments + features * (value - before)
        for i in range(order):
            others = gram[i] @ weights - gram[i, i] * weights[i]
            power = gram[i, i] * (1 + RIDGE + order / (seen + 1))
            weights[i] = (moments[i] - others) / power if power else 0
        mean += (value - mean) / min(seen + 1, settings.memory)
        features = np.array([value - mean, value - before, *features[1:]])[:order]
    value, limit = history[-1], 2 * np.abs(features).max()
    for _ in range(steps):
        change = np.clip(weights @ features, -limit, limit)
        value += change
        features = np.array([value - mean, change, *features[1:]])[:order]
    return value


def theta(history, steps, settings):
    count, weights = len(history), discounts(len(history), settings.memory)
    slope = np.polyfit(np.arange(count), history, 1, w=np.sqrt(weights))[0] if count > 1 else 0
    fits = []
    for rate in RATES:
        level, errors = history[0], []
        for value in history:
            errors.append(value - level)
            level = value - (1 - rate) * errors[-1]
        fits.append((weights @ np.square(errors), level, rate))
    _, level, rate = min(fits, key=lambda fit: fit[0])
    return level + slope / 2 * (steps - 1 + 1 / rate - (1 - rate) ** count / rate)

"""Made-up errors: healthy kinds, and faults. `bench/alerts.py` measures the same ones at length."""

import numpy as np


def moving_sum(rng, size, span):
    return np.convolve(rng.normal(size=size + span - 1), np.ones(span), "valid")


def autoregressive(rng, size, carry):
    return np.convolve(rng.normal(size=size + 999), carry ** np.arange(1000), "valid")


def garch(rng, size):
    errors, variance = [], 1.0
    for shock in rng.normal(size=size).tolist():
        errors.append(shock * variance**0.5)
        variance = 0.02 + 0.08 * errors[-1] ** 2 + 0.9 * variance
    return np.array(errors)


HEALTHY = {
    "normal": lambda rng, size: rng.normal(size=size),
    "heavy tails (t, 3 degrees)": lambda rng, size: rng.standard_t(3, size),
    "skewed (lognormal)": lambda rng, size: rng.lognormal(0, 2, size),
    "mostly ties": lambda rng, size: rng.normal(0, 0.4, size).round(),
    "98% zeros": lambda rng, size: rng.normal(size=size) * (rng.random(size) < 0.02),
    "last value of a spiky sensor": lambda rng, size: np.diff(rng.standard_t(3, size + 1)),
    "sum of 10 steps": lambda rng, size: moving_sum(rng, size, 10),
}
RESTLESS = {
    "sum of 50 steps": lambda rng, size: moving_sum(rng, size, 50),
    "AR(1), 0.99": lambda rng, size: autoregressive(rng, size, 0.99),
    "spells of volatility (GARCH)": garch,
}
# The change to standard normal errors, and the cause that the alert should name.
FAULTS = {
    "noise x3": (lambda errors: 3 * errors, "grew"),
    "noise x2": (lambda errors: 2 * errors, "grew"),
    "bias 3 sd": (lambda errors: errors + 3, "shifted"),
    "bias -1.5 sd": (lambda errors: errors - 1.5, "shifted"),
}

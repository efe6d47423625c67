"""What the parts share: running means, and state as named records."""

from typing import Any

import numpy as np

from driftband.jit import part

# One element of a numpy record array. In a kernel it is a reference: writing a field writes the array.
Record = Any

LARGEST_RATIO = 7.0  # of an error to its forecast, so that a spike is one vote among many
SMALLEST = 1e-60  # that is divided by


def record(**fields: Any) -> np.dtype:
    """A record type that fills a whole number of float64, so that it can overlay a row of them."""
    layout = np.dtype(list(fields.items()), align=True)
    return np.dtype(
        {"names": list(fields), "formats": [layout[name] for name in fields], "itemsize": -(-layout.itemsize // 8) * 8},
        align=True,
    )


@part
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@part
def toward(mean: float, value: float, rate: float, count: int) -> float:
    """A running mean's next value: of all `count` values at first, then forgetting at `rate`."""
    return mean + max(rate, 1 / count) * (value - mean)


@part
def typical_quantile(miss_rate: float) -> float:
    """Where to start: the logistic distribution's quantile, in mean absolute deviations."""
    return np.log((1 - miss_rate) / miss_rate) / np.log(4.0)

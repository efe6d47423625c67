"""What `Calibrator` returns."""

from typing import NamedTuple

import numpy as np

from driftband.schemas.batches import Status


class Interval(NamedTuple):
    """The answer to a numeric prediction. Bounds are inclusive, and an unbounded side is infinite.

    `center` is the bias-corrected forecast. `status` is `"ok"`, `"warmup"` while the level has too few labels, or
    `"unbounded"` when the method can hold its level only by giving up a bound.

    >>> from driftband import Calibrator
    >>> Calibrator().predict(20.0)
    Interval(lower=-inf, upper=inf, center=20.0, status='warmup')
    """

    lower: float
    upper: float
    center: float
    status: str


class ClassSet(NamedTuple):
    """The answer to a prediction with `probs`: the classes in the set, likeliest first.

    Class names become text, so the class `3` is `"3"`. `status` is that of an `Interval`, or `"empty"`.

    >>> from driftband import Calibrator
    >>> Calibrator().predict(probs={3: 0.2, 7: 0.8})
    ClassSet(classes=['7', '3'], status='warmup')
    """

    classes: list[str]
    status: str


class Bands(NamedTuple):
    """The intervals of `Calibrator.run`, as arrays with one row a prediction.

    With a list of levels, all but `center` have one column a level, ascending. `status` holds 0 for `ok`, 1 for
    `warmup` and 2 for `unbounded`.

    >>> from driftband import Calibrator
    >>> bands = Calibrator(level=[0.5, 0.9]).run(range(30), range(1, 31))
    >>> bands.upper.shape, bands.center.shape
    ((30, 2), (30,))
    >>> bands.status[[0, -1]].tolist()
    [[1, 1], [0, 0]]
    """

    lower: np.ndarray
    upper: np.ndarray
    center: np.ndarray
    status: np.ndarray


def blank_bands(rows: int, levels: int) -> Bands:
    """As for rows with no prediction."""
    unbounded = np.full((rows, levels), np.inf)
    return Bands(-unbounded, unbounded, np.full(rows, np.nan), np.full((rows, levels), Status.WARMUP, np.int8))


def coverage(tally: np.ndarray, by_level: bool) -> float | list[float]:
    """`tally` has a row for each level: the labels past the warm-up, and those of them that were covered."""
    shares = [covered / judged if judged else np.nan for judged, covered in tally.tolist()]
    return shares if by_level else shares[0]

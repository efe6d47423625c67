"""Coverage, width and interval score of a run of outcomes, in bounded memory."""

import math

import numpy as np

from driftband.operators.processor.scorecards import interval_scores
from driftband.schemas import batches
from driftband.schemas.batches import Outcomes, Status

_SAMPLE = 200_000


class Median:
    """Exact up to `_SAMPLE` values, and past that of a uniform sample."""

    def __init__(self) -> None:
        self._values, self._share, self._random = np.zeros(0), 1.0, np.random.default_rng(0)

    def add(self, values: np.ndarray) -> None:
        self._values = np.append(self._values, values[self._random.random(len(values)) < self._share])
        while len(self._values) > _SAMPLE:
            self._values = self._values[self._random.random(len(self._values)) < 0.5]
            self._share /= 2

    def value(self) -> float:
        return float(np.median(self._values)) if len(self._values) else math.nan


class Figures:
    """Of one level, past warm-up."""

    def __init__(self, level: float) -> None:
        self.level, self.count, self.widths = level, 0, Median()
        self._covered, self._width, self._score = 0, 0.0, 0.0

    def add(self, outcomes: Outcomes) -> None:
        rows = (outcomes.level == self.level) & (outcomes.status != Status.WARMUP)
        widths, scores = _widths(outcomes)[rows], interval_scores(outcomes)[rows]
        self.count += len(widths)
        self._covered += int(outcomes.covered[rows].sum())
        self._width += float(widths.sum())
        self._score += float(scores.sum())
        self.widths.add(widths)

    @property
    def coverage(self) -> float:
        return self._mean(self._covered)

    @property
    def mean_width(self) -> float:
        return self._mean(self._width)

    @property
    def score(self) -> float:
        return self._mean(self._score)

    @property
    def covers(self) -> bool:
        """Short of its level by no more than a tenth of the misses allowed, or than chance explains."""
        misses = 1 - self.level
        slack = max(misses / 10, 2 * math.sqrt(self.level * misses / max(self.count, 1)))
        return self.coverage >= self.level - slack

    def _mean(self, total: float) -> float:
        return total / self.count if self.count else math.nan


def _widths(outcomes: Outcomes) -> np.ndarray:
    """That of a one-sided interval is the distance from the prediction to its bound."""
    lower, upper = outcomes.lower, outcomes.upper
    one_sided = (np.isinf(lower) != np.isinf(upper)) & (outcomes.status != Status.UNBOUNDED)
    reach = np.abs(np.where(np.isinf(lower), upper, lower) - outcomes.value)
    return np.where(one_sided, reach, batches.widths(lower, upper, outcomes.classes))

"""What the join asks of a bank of calibrators, and what the bank answers.

A *series* is one (stream, model, horizon); it has a *slot* in its bank. A waiting prediction has a *ticket*,
under which the bank keeps what it published. Both are small integers that the caller hands out and reuses;
a ticket is never reused within one call.
"""

from dataclasses import dataclass

import numpy as np

from driftband.schemas.columns import Columns
from driftband.schemas.texts import Texts


@dataclass(slots=True)
class Steps(Columns):
    """Intervals to issue and labels to learn, in the order in which they must happen. No two series share a ticket."""

    learn: np.ndarray  # bool; false issues an interval
    slot: np.ndarray  # int32
    ticket: np.ndarray  # int32
    row: np.ndarray  # int32: the prediction's row in the batch of events; used only to issue
    label: np.ndarray  # float64; used only to learn
    label_classes: Texts | None = None  # str or list[str]; `None` for a label that was a JSON number


@dataclass(slots=True)
class Issued(Columns):
    """One row for each step that issued. Two-dimensional columns have one column a level, ascending."""

    center: np.ndarray  # float64
    lower: np.ndarray  # float64 [row, level]; infinite when unbounded, NaN for a class set
    upper: np.ndarray
    status: np.ndarray  # int8 Status [row, level]
    classes: Texts | None = None  # list[str], for each level of each row
    ellipsoid: np.ndarray | None = None  # float64 [row, level, part]; NaN where there is none


NOT_PUBLISHED = -1


@dataclass(slots=True)
class Judged(Columns):
    """One row for each step that learnt: the label against the interval that was published for it."""

    value: np.ndarray  # float64: the prediction's
    lower: np.ndarray  # float64 [row, level]
    upper: np.ndarray
    status: np.ndarray  # int8 [row, level]: Status, or NOT_PUBLISHED for a level added while it waited
    covered: np.ndarray  # bool [row, level]
    loss: np.ndarray  # float64 [row, level], 0 to 1: what is held at 1 - level; without risk control, the miss
    error: np.ndarray  # float64: the model's own error: (label - value) / scale, or 1 - probs[label]
    band_covered: np.ndarray  # int8: 1 or 0 by the model's own band, -1 without one
    delay: np.ndarray  # int32: 1 + the labels this series learnt between issuing and learning this one
    classes: Texts | None = None  # list[str], for each level of each row
    stranger: np.ndarray | None = None  # bool: the label is none of the classes that the model knows
    all_covered: np.ndarray | None = None  # bool or `None` [row, level]: for the label that completes an ellipsoid
    region: np.ndarray | None = None  # uint8 [row, level]: as in `Outcomes`

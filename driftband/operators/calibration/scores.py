"""Which score a prediction takes, and how scores and radii relate to labels and bounds."""

import math
import sys
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from driftband.jit import inlined
from driftband.operators.calibration.methods.interface import LARGEST, Task
from driftband.schemas.batches import Events
from driftband.schemas.settings.calibration import Rule


class Shape(IntEnum):
    """The kind of score, which follows from the fields that a prediction has. The numbers are stored."""

    RESIDUAL = 0
    SCALED = 1
    BAND = 2
    CLASSES = 3
    SCALED_BAND = 4


_NEEDS = {  # least preferred first
    Shape.RESIDUAL: ("value",),
    Shape.SCALED: ("value", "scale"),
    Shape.BAND: ("value", "lower", "upper"),
    Shape.SCALED_BAND: ("value", "lower", "upper", "scale"),
    Shape.CLASSES: ("probs",),
}
# A prediction that lacks the fields of shape `s` gets `-1 - s`, and one with too many features gets this.
TOO_MANY_FEATURES = -1 - len(Shape)
SIDES = ("both", "symmetric", "upper", "lower")
BOTH, SYMMETRIC, UPPER, LOWER = range(4)
LOSSES = ("miss", "miss-distance", "false-negative-rate", "false-discovery-rate")
MISS, DISTANCE, FALSE_NEGATIVES, FALSE_DISCOVERIES = range(4)
_MOST = sys.float_info.max
_ROUNDING = 4 * sys.float_info.epsilon  # at most one for each step from a label to a score, and back to a bound


def candidates(rule: Rule) -> list[Shape]:
    """The shapes that a rule allows, least preferred first."""
    if rule.score != "auto":
        return [Shape[rule.score.upper().replace("-", "_")]]
    return [shape for shape in _NEEDS if rule.risk.loss == "miss" or rule.risk.on_classes == (shape == Shape.CLASSES)]


def needs(shape: Shape, sides: str) -> set[str]:
    """A prediction's fields. A bound on one side needs only that side of the model's band."""
    return set(_NEEDS[shape]) - {"upper": {"lower"}, "lower": {"upper"}}.get(sides, set())


def _allows(events: Events, fields: set[str]) -> np.ndarray | None:
    allowed = np.ones(len(events), bool)
    for name in fields:
        if (column := getattr(events, name)) is None:
            return None
        allowed &= column.given() if name == "probs" else ~np.isnan(column)
    return allowed


def shapes(events: Events, rule: Rule) -> np.ndarray:
    """Each prediction's `Shape`; negative when it lacks what the rule needs."""
    allowed = candidates(rule)
    chosen = np.full(len(events), -1 - allowed[0], np.int8)
    for shape in allowed:
        if (rows := _allows(events, needs(shape, rule.sides))) is not None:
            chosen[rows] = shape
    if events.features is not None and (most := rule.method.features_read):
        chosen[[len(numbers or ()) > most for numbers in events.features.tolist()]] = TOO_MANY_FEATURES
    return chosen


def shape_problem(shape: int) -> str:
    if shape == TOO_MANY_FEATURES:
        return "features: Input should have no more numbers than method.features"
    wanted = Shape(-1 - shape)
    *first, last = (f"`{name}`" for name in _NEEDS[wanted])
    fields = f"{', '.join(first)} and {last}" if first else "a numeric " * (wanted == Shape.RESIDUAL) + last
    return f"the `{wanted.name.lower().replace('_', '-')}` score needs a prediction with {fields}"


class Scoring(NamedTuple):
    """A rule and a shape, as kernels read them."""

    shape: int
    form: int  # an index into SIDES
    loss: int  # an index into LOSSES
    cap: float
    floor: float
    ceiling: float
    sides: int  # this and the rest are as in `Task`
    mirrored: bool
    signed: bool

    def task(self, levels: tuple[float, ...]) -> Task:
        miss_rates = np.repeat((1 - np.array(levels)) / self.sides, self.sides)
        return Task(miss_rates, self.sides, self.mirrored, self.signed, self.shape == Shape.CLASSES, self.loss != MISS)


def scoring_for(rule: Rule, shape: int) -> Scoring:
    # A class set is a one-sided bound on its score, so its radius travels as an upper bound.
    classes = shape == Shape.CLASSES
    form = UPPER if classes else SIDES.index(rule.sides)
    signed = shape in (Shape.RESIDUAL, Shape.SCALED) and form != SYMMETRIC
    return Scoring(
        shape=int(shape),
        form=form,
        loss=LOSSES.index(rule.risk.loss),
        cap=rule.risk.cap or 1.0,
        floor=-math.inf if classes or rule.bounds.min is None else rule.bounds.min,
        ceiling=math.inf if classes or rule.bounds.max is None else rule.bounds.max,
        sides=2 if form == BOTH else 1,
        mirrored=signed and form == BOTH,
        signed=signed,
    )


class Prediction(NamedTuple):
    """Blank is NaN."""

    value: float
    lower: float
    upper: float
    scale: float
    weight: float


@inlined
def frame(scoring: Scoring, prediction: Prediction) -> tuple[float, float, float]:
    """The points from which the lower and upper radius reach out, and the length of a radius of 1."""
    value, lower, upper, scale, _ = prediction
    if scoring.shape != Shape.BAND.value and scoring.shape != Shape.SCALED_BAND.value:
        return value, value, scale if scoring.shape == Shape.SCALED.value else 1.0
    # A one-sided band is mirrored about the forecast, for the methods that use its width.
    if math.isnan(lower):
        lower = min(upper, max(value - (upper - value), -_MOST))
    if math.isnan(upper):
        upper = max(lower, min(value + (value - lower), _MOST))
    return lower, upper, scale if scoring.shape == Shape.SCALED_BAND.value else 1.0


@inlined
def clipped(score: float) -> float:
    return min(max(score, -LARGEST), LARGEST)


@inlined
def scores_of(scoring: Scoring, prediction: Prediction, label: float) -> tuple[float, float]:
    if scoring.shape == Shape.CLASSES.value:
        return label, 0.0
    low, high, scale = frame(scoring, prediction)
    above, below = clipped((label - high) / scale), clipped((low - label) / scale)
    if scoring.form == SYMMETRIC:
        return max(above, below), 0.0
    return (below, 0.0) if scoring.form == LOWER else (above, below)


@inlined
def half_width(scoring: Scoring, prediction: Prediction) -> float:
    low, high, scale = frame(scoring, prediction)
    return clipped((high / 2 - low / 2) / scale) if high > low else 0.0


@inlined
def limited(bound: float, limits: np.ndarray) -> float:
    """An infinite bound passes a learnt limit: that is what the guarantee rests on."""
    return min(max(bound, limits[0]), limits[1]) if abs(bound) < math.inf else bound


@inlined
def beyond(scoring: Scoring, limits: np.ndarray, label: float) -> tuple[float, float]:
    """By side, how far the label is past a floor and a ceiling."""
    above, below = label - limits[1], limits[0] - label
    if scoring.form == SYMMETRIC:
        return max(above, below), 0.0
    return (below, 0.0) if scoring.form == LOWER else (above, below)


@inlined
def _reach(origin: float, length: float) -> float:
    """`origin + length`, rounded outwards so that a label whose score equals the radius is inside."""
    length = max(length, -_MOST / 2)
    if length != np.floor(length) or origin != np.floor(origin):
        length += abs(length) * _ROUNDING
    return max(origin + length, -_MOST)


@inlined
def bounds_of(scoring: Scoring, prediction: Prediction, first: float, last: float) -> tuple[float, float]:
    """The interval for the radii of a level's first and last track."""
    if scoring.shape == Shape.CLASSES.value:
        return -math.inf, first
    low, high, scale = frame(scoring, prediction)
    lower = -math.inf if scoring.form == UPPER else 0.0 - _reach(-low, scale * last)
    upper = math.inf if scoring.form == LOWER else _reach(high, scale * first)
    if lower > upper:
        lower = upper = lower / 2 + upper / 2
    return lower, upper

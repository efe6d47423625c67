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
    RESIDUAL = 0
    SCALED = 1
    BAND = 2
    CLASSES = 3


_NEEDS = ("a numeric `value`", "`value` and `scale`", "`value`, `lower` and `upper`", "`probs`")
TOO_MANY_FEATURES = -1 - len(Shape)
SIDES = ("both", "symmetric", "upper", "lower")
BOTH, SYMMETRIC, UPPER, LOWER = range(4)
LOSSES = ("miss", "miss-distance", "false-negative-rate", "false-discovery-rate")
MISS, DISTANCE, FALSE_NEGATIVES, FALSE_DISCOVERIES = range(4)
_MOST = sys.float_info.max
_ROUNDING = 4 * sys.float_info.epsilon


def candidates(rule: Rule) -> list[Shape]:
    """The shapes that a rule allows, least preferred first."""
    if rule.score != "auto":
        return [Shape[rule.score.upper()]]
    return [shape for shape in Shape if rule.risk.loss == "miss" or rule.risk.on_classes == (shape == Shape.CLASSES)]


def _allows(events: Events, shape: Shape) -> np.ndarray | None:
    if shape == Shape.CLASSES:
        return None if events.probs is None else events.probs.given()
    extra = {Shape.RESIDUAL: (), Shape.SCALED: (events.scale,), Shape.BAND: (events.lower, events.upper)}
    allowed = ~np.isnan(events.value)
    for column in extra[shape]:
        if column is None:
            return None
        allowed &= ~np.isnan(column)
    return allowed


def shapes(events: Events, rule: Rule) -> np.ndarray:
    """Each prediction's `Shape`; negative when it lacks what the rule needs."""
    allowed = candidates(rule)
    chosen = np.full(len(events), -1 - allowed[0], np.int8)
    for shape in allowed:
        if (rows := _allows(events, shape)) is not None:
            chosen[rows] = shape
    if events.features is not None and (most := rule.method.features_read):
        chosen[[len(numbers or ()) > most for numbers in events.features.tolist()]] = TOO_MANY_FEATURES
    return chosen


def shape_problem(shape: int) -> str:
    if shape == TOO_MANY_FEATURES:
        return "features: Input should have no more numbers than method.features"
    return f"the `{Shape(-1 - shape).name.lower()}` score needs a prediction with {_NEEDS[-1 - shape]}"


class Scoring(NamedTuple):
    """A rule and a shape, as kernels read them."""

    shape: int
    form: int  # an index into SIDES
    loss: int  # an index into LOSSES
    cap: float
    floor: float
    ceiling: float
    sides: int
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
    if scoring.shape == Shape.BAND.value:
        return prediction.lower, prediction.upper, 1.0
    return (prediction.value, prediction.value, prediction.scale if scoring.shape == Shape.SCALED.value else 1.0)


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
    return clipped(prediction.upper / 2 - prediction.lower / 2) if scoring.shape == Shape.BAND.value else 0.0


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

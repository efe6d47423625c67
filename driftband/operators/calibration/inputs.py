"""Checks on what a caller hands to `Calibrator`. Kernels trust their input."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftband.errors import UserError
from driftband.operators.calibration.classes import class_name
from driftband.operators.calibration.scores import Prediction, Shape, candidates, shape_problem
from driftband.schemas.settings.calibration import Rule

_FIELDS = {
    Shape.RESIDUAL: {"value"},
    Shape.SCALED: {"value", "scale"},
    Shape.BAND: {"value", "lower", "upper"},
    Shape.CLASSES: {"probs"},
}


def shape_for(rule: Rule, settled: Shape | None, given: Mapping[str, Any]) -> Shape:
    """The shape of a prediction with these fields. A series keeps the shape of its first."""
    present = {name for name, field in given.items() if field is not None}
    allowed = candidates(rule) if settled is None else [settled]
    for shape in reversed(allowed):
        if _FIELDS[shape] <= present:
            return shape
    raise UserError(shape_problem(-1 - allowed[0]))


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"`{name}` must be numeric") from None


def _check(found: list[Any], some: Callable[[Any], Any]) -> None:
    _, lower, upper, scale, weight = found
    if some(scale <= 0):
        raise UserError("`scale` must be above zero")
    if some(weight < 0):
        raise UserError("`weight` must not be below zero")
    if some(lower > upper):
        raise UserError("`lower` must not be above `upper`")


def number(name: str, given: Any) -> float:
    try:
        if math.isfinite(given):
            return float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"`{name}` must be one finite number")


def fields(given: Mapping[str, Any]) -> list[float]:
    """The fields of `Prediction`. One that was not given is NaN."""
    found = [math.nan if given[name] is None else number(name, given[name]) for name in Prediction._fields]
    _check(found, bool)
    return found


def columns(given: Mapping[str, ArrayLike | None], rows: int) -> tuple[np.ndarray, ...]:
    """The fields of `Prediction`, as read-only arrays. One that was not given is NaN."""
    found = [_numbers(name, math.nan if given[name] is None else given[name]) for name in Prediction._fields]
    for name, column in zip(Prediction._fields, found, strict=True):
        if column.shape not in ((), (rows,)):
            raise UserError(f"`{name}` has shape {column.shape}, but there are {rows} labels")
        if given[name] is not None and not np.isfinite(column).all():
            raise UserError(f"`{name}` must be finite")
    _check(found, np.any)
    return tuple(np.broadcast_to(column, rows) for column in found)


def labels(given: ArrayLike) -> np.ndarray:
    column = _numbers("labels", given)
    if column.ndim != 1 or np.isinf(column).any():
        raise UserError("`labels` must be one-dimensional, and finite or NaN")
    return np.array(column)


def probabilities(given: Mapping[Any, float]) -> dict[str, float]:
    if not isinstance(given, Mapping) or not given:
        raise UserError("`probs` must map each class to its probability")
    numbers = _numbers("probs", list(given.values()))
    if numbers.ndim != 1 or not ((numbers >= 0) & (numbers <= 1)).all():
        raise UserError("`probs` must lie between 0 and 1")
    return dict(zip(map(class_name, given), numbers.tolist(), strict=True))

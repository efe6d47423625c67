"""Checks on what a caller hands to a calibrator. Kernels trust their input."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from driftband.errors import UserError
from driftband.operators.calibration.classes import class_name
from driftband.operators.calibration.scores import Prediction, Shape, candidates, needs, shape_problem
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.settings.loading import parse_settings
from driftband.schemas.times import BAD_TIME, TimeRule

_TIMES = TimeRule(InputSettings())


def rule(settings: dict[str, Any]) -> Rule:
    """From a calibrator's keywords."""
    if isinstance(settings.get("method"), str):
        settings = settings | {"method": {"name": settings["method"]}}
    if unknown := settings.keys() - Rule.model_fields.keys():
        raise UserError(f"unknown setting {min(unknown)}; a calibrator takes {', '.join(Rule.model_fields)}")
    return parse_settings(settings)


def delay(given: Any) -> int:
    if not isinstance(given, int | np.integer) or given < 1:
        raise UserError("`delay` must be a whole number of rows, at least 1")
    return int(given)


def shape_for(rule: Rule, settled: Shape | None, given: Mapping[str, Any]) -> Shape:
    """The shape of a prediction with these fields. A series keeps the shape of its first."""
    present = {name for name, field in given.items() if field is not None}
    allowed = candidates(rule) if settled is None else [settled]
    for shape in reversed(allowed):
        if needs(shape, rule.sides) <= present:
            return shape
    raise UserError(shape_problem(-1 - allowed[0]))


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given, float)
    except (TypeError, ValueError, OverflowError):
        raise UserError(f"`{name}` must be numeric") from None


def _refuse(problem: str, rows: Any, index: Any = None) -> None:
    """`rows` is one bool, or one for each row. `index` has the rows' own names, if they have any."""
    if rows is False or not np.any(rows):
        return
    if np.ndim(rows):
        row = int(np.argmax(rows))
        problem += f", at row {row}" + ("" if index is None else f" (index {index[row]})")
    raise UserError(problem)


def _check(found: list[Any], index: Any = None, wanted: Any = True) -> None:
    """Also puts a crossed band in order, since quantile models do cross."""
    _, lower, upper, scale, weight = found
    _refuse("`scale` must be above zero", (scale <= 0) & wanted, index)
    _refuse("`weight` must not be below zero", (weight < 0) & wanted, index)
    if (crossed := lower > upper) is True:
        found[1:3] = upper, lower
    elif crossed is not False and crossed.any():
        found[1:3] = (np.broadcast_to(side, len(crossed)) for side in np.where(crossed, (upper, lower), (lower, upper)))


def number(name: str, given: Any) -> float:
    try:
        if math.isfinite(given):
            return float(given)
    except (TypeError, ValueError, OverflowError):
        pass
    raise UserError(f"`{name}` must be one finite number")


def is_missing(label: Any) -> bool:
    return label is None or (isinstance(label, float | np.floating) and math.isnan(label))


def fields(given: Mapping[str, Any]) -> list[float]:
    """The fields of `Prediction`. One that was not given is NaN."""
    found = [math.nan if given[name] is None else number(name, given[name]) for name in Prediction._fields]
    _check(found)
    return found


def index_of(*given: Any) -> Any:
    """The index of the first pandas object, unless it only counts rows."""
    index = next((each.index for each in given if hasattr(each, "iloc")), None)
    return None if index is None or np.array_equal(index, np.arange(len(index))) else index


def column(name: str, given: ArrayLike | None, rows: int) -> np.ndarray:
    """Read-only. NaN if it was not given."""
    found = _numbers(name, math.nan if given is None else given)
    if found.shape not in ((), (rows,)):
        raise UserError(f"`{name}` has shape {found.shape}, but there are {rows} labels")
    return np.broadcast_to(found, rows)


def columns(given: Mapping[str, ArrayLike | None], wanted: np.ndarray, index: Any) -> tuple[np.ndarray, ...]:
    """The fields of `Prediction`, checked in the `wanted` rows."""
    found = [column(name, given[name], len(wanted)) for name in Prediction._fields]
    for name, numbers in zip(Prediction._fields, found, strict=True):
        if given[name] is not None:
            problem = "must be finite" + " once a series has begun" * (name == "value")
            _refuse(f"`{name}` {problem}", ~np.isfinite(numbers) & wanted, index)
    _check(found, index, wanted)
    return tuple(found)


def labels(given: ArrayLike, index: Any) -> np.ndarray:
    if (found := _numbers("labels", given)).ndim != 1:
        raise UserError("`labels` must be one-dimensional")
    _refuse("`labels` must be finite or NaN", np.isinf(found), index)
    return np.array(found)


def times(name: str, given: Any, index: Any = None) -> np.ndarray:
    """Epoch nanoseconds, from datetimes, or from whatever an event's time may be."""
    if "datetime" in str(getattr(given, "dtype", "")).lower():
        found = np.atleast_1d(np.asarray(given, "datetime64[ns]")).view(np.int64)
    elif (raw := np.atleast_1d(given)).dtype.kind in "iuf":
        found = _TIMES.from_numbers(raw.astype(np.float64 if raw.dtype.kind == "f" else np.int64))
    elif all(isinstance(each, str) for each in raw.tolist()):
        found = _TIMES.from_text(raw.tolist())
    else:
        found = np.array([_TIMES.one(each) for each in raw.tolist()])
    _refuse(f"`{name}` must be a time", found <= BAD_TIME if np.ndim(given) else found[0] <= BAD_TIME, index)
    return found


def features(given: Any, rows: int, most: int) -> np.ndarray:
    """A row of them for each prediction; none for a method that reads none."""
    if given is None or not most:
        return np.empty((rows, 0))
    found = _numbers("features", given)
    if found.ndim > 2 or (rows != 1 and found.shape[:1] != (rows,)):
        raise UserError(f"`features` has shape {found.shape}, but there are {rows} labels")
    if (found := np.array(found.reshape(rows, found.size // max(rows, 1)), order="C")).shape[1] > most:
        raise UserError(f"there are {found.shape[1]} `features`: raise method.features, which is {most}")
    return found


def probabilities(given: Mapping[Any, float]) -> dict[str, float]:
    if not isinstance(given, Mapping) or not given:
        raise UserError("`probs` must map each class to its probability")
    try:
        probs = {name if type(name) is str else class_name(name): float(share) for name, share in given.items()}
    except (TypeError, ValueError, OverflowError):
        raise UserError("`probs` must be numeric") from None
    for share in probs.values():
        if not 0.0 <= share <= 1.0:
            raise UserError("`probs` must lie between 0 and 1")
    return probs

"""Raw columns to typed ones. The usual kinds go through numpy, and all others through the event's model."""

import base64
import contextlib
import math
from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, ValidationError

from driftband.formats.decoding.tables import NULL, Checked, Column, Nested
from driftband.schemas.columns import BLANK, NO_TIME, given, objects
from driftband.schemas.events import Label, Prediction, Probabilities
from driftband.schemas.limits import MAX_CLASS_TEXT, MAX_CLASSES, MAX_NAME, MAX_NUMBER
from driftband.schemas.texts import Shares, Texts
from driftband.schemas.times import BAD_TIME, LAST_TIME, LocalNanoseconds, Nanoseconds, TimeRule

_INVALID = object()
_FEW_ROWS = 100  # for which the model is as quick as sorting out the nulls
_CLASS_NUMBERS = list(map(str, range(MAX_CLASSES)))
_plain_probs = TypeAdapter(Annotated[list[Probabilities], Field(fail_fast=True)]).validator.validate_python
_NUMBERS, _TEXTS = {int, float}, {str, Checked}
_DECIMAL_BYTES = 64  # 154 digits, which is past MAX_NUMBER


class Typed(NamedTuple):
    """A column with blanks where a value is absent or invalid. A mask is `None` when no row is in it."""

    values: Any  # an array; names may be `Texts`
    invalid: np.ndarray | None = None
    absent: np.ndarray | None = None


def _some(mask: np.ndarray) -> np.ndarray | None:
    return mask if np.count_nonzero(mask) else None


@cache
def _column_validator(model: type[BaseModel], field: str) -> Callable[[list[Any]], list[Any]]:
    info = model.model_fields[field]
    kind = info.rebuild_annotation() | None if info.is_required() else info.annotation
    anything_else = Annotated[Any, AfterValidator(lambda _: _INVALID)]
    either = Annotated[kind | anything_else, Field(union_mode="left_to_right")]  # type: ignore[valid-type]
    return TypeAdapter(list[either]).validator.validate_python


@cache
def _field_validator(model: type[BaseModel], field: str) -> Callable[..., Any]:
    return TypeAdapter(model.model_fields[field].rebuild_annotation()).validator.validate_python


def problem(model: type[BaseModel], field: str, value: Any, times: TimeRule) -> str:
    """Why the model refuses a value that was marked invalid."""
    try:
        _field_validator(model, field)(value, context=times)
    except ValidationError as error:
        first = error.errors(include_url=False, include_context=False, include_input=False)[0]
        return first["msg"].removeprefix("Value error, ")
    return "Input is invalid"


def by_model(column: Column, field: str, model: type[BaseModel] = Prediction) -> Typed:
    values = objects(_column_validator(model, field)(column.as_list()), len(column.values))
    absent = _some(~given(values)) if NULL in column.kinds else None
    if (invalid := _some(values == _INVALID)) is not None:
        values[invalid] = None
    return Typed(values, invalid, absent)


def _array(values: Any, kind: type) -> np.ndarray:
    return values.astype(kind) if isinstance(values, np.ndarray) else np.fromiter(values, kind, len(values))


def _are_names(texts: list[str]) -> bool:
    try:
        return all(texts) and max(map(len, texts)) <= MAX_NAME and bool("".join(texts).encode())
    except UnicodeEncodeError:
        return False


def names(column: Column) -> Typed:
    if isinstance(column.values, Texts):
        return Typed(column.values)
    if column.kinds == {str} and _are_names(column.values):
        return Typed(Texts.of(column.values))
    if column.kinds == {int}:
        with contextlib.suppress(OverflowError):
            return Typed(Texts.of_integers(_array(column.values, np.int64)))
    return by_model(column, "id")


def _floats(texts: list[Any]) -> np.ndarray:
    """Much quicker than `float`. It raises on the spellings it does not know, such as "+1"."""
    values = _array(msgspec.convert(texts, list[float], strict=False), np.float64)
    if not values.all() and "-0" in texts:
        raise ValueError("msgspec drops the sign of this zero, and the model keeps it")
    return values


def numbers(column: Column, field: str = "value") -> Typed:
    try:
        if column.kinds <= _NUMBERS:
            values = _array(column.values, np.float64)
        elif column.kinds <= _NUMBERS | _TEXTS:
            values = _floats(column.as_list())
        else:
            raise ValueError
    except (ValueError, OverflowError):
        typed = by_model(column, field)
        return typed._replace(values=typed.values.astype(np.float64))
    valid = np.abs(values) <= MAX_NUMBER
    if field in ("scale", "weight"):
        valid &= values > 0 if field == "scale" else values >= 0
    return Typed(values, _some(~valid))


def _number_in(truth: Any) -> float:
    try:
        number = float(truth)
    except (TypeError, ValueError):
        return math.nan
    return number if abs(number) <= MAX_NUMBER else math.nan


def truths(column: Column) -> tuple[Typed, Texts | np.ndarray | None]:
    """Labels as numbers and as classes. Text such as "3.5" is both, until its prediction decides."""
    if column.kinds <= _NUMBERS:
        return numbers(column), None
    if column.kinds <= _TEXTS:
        typed, texts = names(column), column.as_list()
        try:
            values = _floats(texts)
            values[np.abs(values) > MAX_NUMBER] = np.nan
        except ValueError:
            known = {text: _number_in(text) for text in set(texts)}
            values = np.fromiter(map(known.__getitem__, texts), np.float64, len(texts))
        return typed._replace(values=values), typed.values
    typed = by_model(column, "value", Label)
    values = np.fromiter(map(_number_in, typed.values), np.float64, len(typed.values))
    classes = objects(None if type(truth) is float else truth for truth in typed.values)
    return typed._replace(values=values), classes


def horizons(column: Column) -> Typed:
    if column.kinds <= _NUMBERS | _TEXTS:
        distinct = list(set(values := column.as_list()))
        if _column_validator(Prediction, "horizon")(distinct) == distinct and not any(map(_is_huge, distinct)):
            return Typed(_array(values, object))
    return by_model(column, "horizon")


def _is_huge(horizon: Any) -> bool:
    """Near the end of int64, past which the model makes a float that would still compare equal."""
    return not isinstance(horizon, str) and abs(horizon) >= 2**62


def _table_of_shares(nested: Nested) -> Shares | None:
    """If all rows are valid. They have the same classes, so the model need only see the first."""
    if not all(part.kinds <= _NUMBERS for part in nested.parts):
        return None
    shares = np.column_stack([numbers(part).values for part in nested.parts])
    (first,) = _column_validator(Prediction, "probs")([nested[0]])
    valid = first is not _INVALID and shares.min() >= 0 and shares.max() <= 1
    return Shares.of_table(list(first), shares) if valid else None


def probabilities(column: Column) -> Typed:
    if isinstance(column.values, Nested) and (shares := _table_of_shares(column.values)) is not None:
        return Typed(shares)
    if column.kinds <= _NUMBERS and (score := numbers(column).values).min() >= 0 and score.max() <= 1:
        return Typed(Shares.of_table(_CLASS_NUMBERS[:2], np.column_stack([1 - score, score])))
    rows = column.as_list()
    if column.kinds == {list} and max(map(len, rows)) <= MAX_CLASSES:
        rows = [dict(zip(_CLASS_NUMBERS, row, strict=False)) for row in rows]
    try:
        rows = _plain_probs(rows)
        if sum(map(len, set().union(*rows))) <= MAX_CLASS_TEXT:
            return Typed(_array(rows, object))
    except ValidationError:
        pass
    return by_model(column, "probs")


def convert(column: Column, field: str, rule: TimeRule) -> Typed:
    """Any field of a prediction."""
    if NULL in column.kinds and len(column.values) > _FEW_ROWS:
        present = column.present()
        filled = Column(list(compress(column.values, present.tobytes())), column.kinds - {NULL})
        values, invalid, _ = convert(filled, field, rule)
        blank = BLANK[values.dtype.kind]
        return Typed(
            _among(values, present, blank), None if invalid is None else _among(invalid, present, False), ~present
        )
    if field in ("ts", "target_ts"):
        return times(column, rule)
    if field in ("stream", "id") or (field == "group" and column.kinds <= {Checked, int}):
        return names(column)
    if field in ("features", "group"):
        return by_model(column, field)
    if field == "model":
        typed = names(column)
        return typed._replace(values=np.asarray(typed.values))
    if field in ("horizon", "probs"):
        return horizons(column) if field == "horizon" else probabilities(column)
    return numbers(column, field)


def _among(values: np.ndarray, rows: np.ndarray, blank: Any) -> np.ndarray:
    column = np.full(len(rows), blank, values.dtype)
    column[rows] = values
    return column


def times(column: Column, rule: TimeRule) -> Typed:
    kinds = column.kinds if len(column.kinds) == 1 else set(map(type, column.values))
    try:
        if kinds in ({int}, {float}):
            values = rule.from_numbers(_array(column.values, np.int64 if int in kinds else np.float64))
        elif kinds <= _TEXTS:
            values = rule.from_text(column.as_list())
        elif kinds == {np.datetime64} and isinstance(column.values, np.ndarray):
            values = column.values.view(np.int64)
        elif kinds in ({Nanoseconds}, {LocalNanoseconds}) and max(map(abs, column.values)) < LAST_TIME:
            values = _array(column.values, np.int64)
            values = rule.from_local(values) if LocalNanoseconds in kinds else values
        else:
            values = _mixed_times(column.as_list(), rule)
    except OverflowError:
        values = _mixed_times(column.as_list(), rule)
    if values.min() > BAD_TIME:
        return Typed(values)
    return Typed(values, _some(values == BAD_TIME), _some(values == NO_TIME))


def _mixed_times(raw: list[Any], rule: TimeRule) -> np.ndarray:
    values = np.array([0 if type(value) in (str, float) else rule.one(value) for value in raw], np.int64)
    if rows := [row for row, value in enumerate(raw) if type(value) is str]:
        values[rows] = rule.from_text([raw[row] for row in rows])
    if rows := [row for row, value in enumerate(raw) if type(value) is float]:
        values[rows] = rule.from_numbers(np.array([raw[row] for row in rows]))
    return values


def scaled_decimal(unscaled: bytes, scale: int) -> int | float | bytes:
    """A decimal from its digits as a big-endian integer, as in Avro and Protobuf. One too long stays bytes."""
    if not 0 < len(unscaled) <= _DECIMAL_BYTES:
        return unscaled
    digits = int.from_bytes(unscaled, signed=True)
    return digits if scale == 0 else float(f"{digits}e{-scale}")


def connect_decimal(value: Any, scale: int) -> Any:
    """Kafka Connect's JSON has the digits in base64; Debezium may add the scale. Other values stay."""
    try:
        digits, scale = (value["value"], value["scale"]) if isinstance(value, dict) else (value, scale)
        raw = base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
        return scaled_decimal(raw, scale) if isinstance(raw, bytes) else value
    except (KeyError, TypeError, ValueError):
        return value

"""Predictions and labels in, intervals and outcomes out. They decide what is valid, and say why not."""

import math
from datetime import date
from numbers import Integral
from typing import Annotated, Any, Literal, Self
from uuid import UUID

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from driftband.schemas.limits import MAX_CLASS_TEXT, MAX_CLASSES, MAX_FEATURES, MAX_NAME, MAX_NUMBER
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.times import BAD_TIME, LAST_TIME, Nanoseconds, TimeRule, time_ids

_DEFAULT_TIMES = TimeRule(InputSettings())


def as_text(value: Any) -> Any:
    """A name, for what can stand for one. A time is the id that it would give."""
    if isinstance(value, Nanoseconds) and abs(value) < LAST_TIME:
        return time_ids(np.array([value]))[0]
    if isinstance(value, str | bool):
        return value
    return str(value) if isinstance(value, int | Integral | UUID | date) else value


def _as_number(value: Any) -> float:
    try:
        if isinstance(value, bool | np.bool_ | bytes):
            raise TypeError
        number = float(value)
    except OverflowError:
        number = math.inf
    except (TypeError, ValueError):
        raise ValueError("Input should be a number") from None
    if not abs(number) <= MAX_NUMBER:
        raise ValueError(f"Input should be a finite number, no larger than {MAX_NUMBER:g}")
    return number


def _check_time(value: Any, info: ValidationInfo) -> Any:
    rule = info.context if isinstance(info.context, TimeRule) else _DEFAULT_TIMES
    if rule.one(value) == BAD_TIME:
        raise ValueError(f"Input should be {rule.expected}")
    return value


def _few_letters(classes: Any) -> Any:
    if sum(map(len, classes)) > MAX_CLASS_TEXT:
        raise ValueError(f"Class names should have at most {MAX_CLASS_TEXT} characters in all")
    return classes


def _by_class(probs: Any) -> Any:
    probs = probs.tolist() if isinstance(probs, np.ndarray) else probs
    if isinstance(probs, list | tuple | dict) and len(probs) > MAX_CLASSES:
        raise ValueError(f"Input should have at most {MAX_CLASSES} classes")
    if isinstance(probs, int | float) and not isinstance(probs, bool):
        return {"0": 1 - probs, "1": probs}
    if isinstance(probs, list | tuple):
        return {str(index): share for index, share in enumerate(probs)}
    if isinstance(probs, dict) and not isinstance(next(iter(probs), ""), str):
        return {as_text(name): share for name, share in probs.items()}
    return probs


def _types(*names: str) -> WithJsonSchema:
    return WithJsonSchema({"type": list(names)})


Text = Annotated[str, Field(strict=True, min_length=1, max_length=MAX_NAME)]
Name = Annotated[Text, BeforeValidator(as_text), _types("string", "integer")]
Number = Annotated[float, BeforeValidator(_as_number), _types("number", "string")]
Time = Annotated[Any, PlainValidator(_check_time), _types("number", "string")]
Probabilities = Annotated[
    dict[Text, Annotated[float, Field(strict=True, ge=0, le=1)]],
    Field(strict=True, min_length=1, max_length=MAX_CLASSES),
]
Probs = Annotated[
    Probabilities,
    BeforeValidator(_by_class),
    AfterValidator(_few_letters),
    WithJsonSchema({"type": ["object", "array", "number"], "additionalProperties": {"type": "number"}}),
]
_name = TypeAdapter[str](Name).validator.validate_python


def _as_horizon(value: Any) -> int | float | str:
    if isinstance(value, str):
        return _name(value)
    number = _as_number(value)
    return int(value) if isinstance(value, int | Integral) and abs(number) < 2**63 else number


def _as_truth(value: Any) -> float | str | list[str]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, str):
        return _name(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if not isinstance(value, list | tuple):
        return _as_number(value)
    if len(value) > MAX_CLASSES:
        raise ValueError(f"Input should have at most {MAX_CLASSES} classes")
    return _few_letters([_name(name) for name in value])


def _as_group(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float) and math.isfinite(value):
        return str(int(value) if value.is_integer() else value)
    return None if isinstance(value, str) and not value else value


def _as_features(value: Any) -> list[float]:
    """One number, a list of them, or that list as JSON text. A null among them is NaN."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if isinstance(value, str) and value.startswith("["):
        value = _from_json(value)
    numbers = value if isinstance(value, list | tuple) else [value]
    if len(numbers) > MAX_FEATURES:
        raise ValueError(f"Input should have at most {MAX_FEATURES} numbers")
    return [
        math.nan if each is None else float(each) if isinstance(each, bool) else _as_number(each) for each in numbers
    ]


_from_json = TypeAdapter[Any](Any).validator.validate_json
Group = Annotated[Name | None, BeforeValidator(_as_group), _types("string", "number", "boolean")]
Features = Annotated[
    list[float], PlainValidator(_as_features), WithJsonSchema({"type": "array", "items": {"type": "number"}})
]
Horizon = Annotated[int | float | str, PlainValidator(_as_horizon), _types("number", "string")]
Truth = Annotated[float | str | list[str], PlainValidator(_as_truth), _types("number", "string", "boolean", "array")]


class _Input(BaseModel):
    stream: Name | None = Field(None, description="The sensor, symbol or series. Default: the Kafka key.")
    id: Name | None = Field(None, description="What is predicted. Default: `target_ts`, else `ts`.")
    ts: Time | None = Field(
        None, description="When it was made or became known: epoch or ISO 8601. Default: the Kafka timestamp."
    )
    target_ts: Time | None = Field(None, description="The time that it is about.")


class Prediction(_Input):
    """A model's forecast. Unknown fields are ignored, and a null is a field left out.

    [Events](events.md) explains the fields. A bad one raises pydantic's `ValidationError`.

    >>> from driftband import Prediction
    >>> Prediction(stream="pump", id=42, ts="2026-01-01T09:00Z", value="41.5").model_dump(exclude_none=True)
    {'stream': 'pump', 'id': '42', 'ts': '2026-01-01T09:00Z', 'value': 41.5}
    """

    value: Number | None = Field(None, description="The point forecast. Needed unless there are `probs`.")
    horizon: Horizon | None = Field(None, description="Each horizon is calibrated apart.")
    model: Name | None = Field(None, description="Each model is calibrated apart.")
    lower: Number | None = Field(None, description="The model's own band.")
    upper: Number | None = Field(None, description="The model's own band.")
    scale: Annotated[Number, Field(gt=0)] | None = Field(None, description="The expected size of the error.")
    weight: Annotated[Number, Field(ge=0)] | None = Field(None, description="A likelihood ratio.")
    probs: Probs | None = Field(
        None, description="Class to probability; in a list the classes are 0, 1, ...; one number is that of class 1."
    )
    group: Group | None = Field(None, description="Coverage is held within each group of a series too.")
    features: Features | None = Field(None, description="Numbers that `spci`, `kowcpi` and `hopcpt` condition on.")

    @model_validator(mode="before")
    @classmethod
    def _likeliest_class_is_no_forecast(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("probs") is not None and type(fields.get("value")) is str:
            return fields | {"value": None}
        return fields

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.value is None and self.probs is None:
            raise ValueError("value: Field required")
        if self.lower is not None and self.upper is not None and self.lower > self.upper:
            self.lower, self.upper = self.upper, self.lower  # quantile models do cross
        return self


class Label(_Input):
    """The truth. Unknown fields are ignored, and a null is a field left out.

    By default it [joins](joins.md) the predictions with its `stream` and `id`. A bad field raises pydantic's
    `ValidationError`.

    >>> from driftband import Label
    >>> Label(stream="photos", id=42, ts=1_767_225_600, value=["cat", 7]).value
    ['cat', '7']
    """

    value: Truth = Field(description="A number, a class, or a list of classes.")


class _Output(BaseModel):
    stream: str
    id: str
    ts: int = Field(description="Epoch milliseconds: of the prediction, or in an outcome of the label.")
    value: float | None = Field(description="The point forecast; null for a prediction with only `probs`.")
    level: float
    lower: float | None = Field(None, description="Inclusive. Null is unbounded; absent for a class set.")
    upper: float | None = Field(None, description="Inclusive. Null is unbounded; absent for a class set.")
    status: Literal["ok", "warmup", "unbounded", "empty"]
    classes: list[str] | None = Field(None, description="The class set.")
    model: str | None = None
    horizon: int | float | str | None = None
    carried: dict[str, Any] | None = Field(None, description="The input fields named by `carry`.")


class Interval(_Output):
    """What is published for each prediction and level."""

    center: float | None = Field(None, description="The bias-corrected forecast.")
    ellipsoid: list[float] | None = Field(
        None,
        description="This part's vector in a joint ellipsoid, which holds the labels for which the sum over its "
        "parts of `ellipsoid * (label - center)` has a length of at most 1.",
    )


class Outcome(_Output):
    """A label beside the interval that was published for it."""

    label: float | str | list[str]
    covered: bool
    p_value: float | None = Field(None, description="The share of the series' usual errors that lie as far out.")
    all_covered: bool | None = Field(
        None, description="For the last label of an ellipsoid, whether that held them all."
    )

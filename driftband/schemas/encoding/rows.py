"""Intervals and outcomes as rows, with the fields of their pydantic models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from driftband.schemas.batches import NS_PER_MS, Intervals, Outcomes, Status, objects
from driftband.schemas.notices import Alert, Reject

STATUS_NAMES = objects(status.name.lower() for status in Status)
CACHED_ROWS = 768  # so many rows, as text, stay in the processor's cache until they are written
_encoder = msgspec.json.Encoder()
encode_json = _encoder.encode


def nullable(numbers: np.ndarray) -> np.ndarray:
    finite = np.isfinite(numbers)
    return numbers if np.count_nonzero(finite) == len(finite) else np.where(finite, numbers, None)  # type: ignore[call-overload]


def _given(column: np.ndarray) -> np.ndarray:
    return np.not_equal(column, None)  # type: ignore[call-overload]


def fields(batch: Intervals | Outcomes, absent: Any = msgspec.UNSET, nulls: bool = True) -> dict[str, np.ndarray]:
    """The output's columns. Without `nulls`, what is not finite is left for the JSON encoder to make null."""
    number = nullable if nulls else np.asarray
    found = {"stream": batch.stream, "id": batch.id, "ts": batch.ts // NS_PER_MS}
    found |= {"value": number(batch.value), "level": batch.level}
    band = {"lower": batch.lower, "upper": batch.upper}
    if isinstance(batch, Intervals):
        band["center"] = batch.center
    if batch.classes is None:
        found |= {name: number(bound) for name, bound in band.items()}
    elif not (is_set := _given(batch.classes)).all():
        found |= {name: np.where(is_set, absent, number(bound)) for name, bound in band.items()}
    found["status"] = STATUS_NAMES[batch.status]
    if isinstance(batch, Outcomes):
        found |= {"label": _labels(batch), "covered": batch.covered}
    for name in ("classes", "model", "horizon", "carried"):
        if (column := getattr(batch, name)) is not None:
            found[name] = np.where(_given(column), column, absent)
    return found


def _labels(batch: Outcomes) -> np.ndarray:
    if batch.label_classes is None:
        return batch.label
    is_class = np.isnan(batch.label) if batch.classes is None else np.isnan(batch.label) | _given(batch.classes)
    return np.where(is_class & _given(batch.label_classes), batch.label_classes, batch.label)


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return msgspec.defstruct("Row", names, gc=False)


def structs(batch: Intervals | Outcomes, nulls: bool = False) -> "map[Any]":
    columns: dict[str, Any] = fields(batch, nulls=nulls)
    # A memoryview makes each number as it is needed. The copy aligns a column cut from a record array.
    values = [column.tolist() if column.dtype == object else column.copy().data for column in columns.values()]
    return map(_row_type(tuple(columns)), *values)


def _notice_json(notice: Alert | Reject) -> bytes:
    return notice.__pydantic_serializer__.to_json(notice, exclude_none=True)


def json_lines(batch: Intervals | Outcomes | Sequence[Alert] | Sequence[Reject]) -> bytes:
    if isinstance(batch, Intervals | Outcomes):
        return _encoder.encode_lines(structs(batch))
    return b"".join(_notice_json(notice) + b"\n" for notice in batch)


def plain_events(batch: Intervals | Outcomes) -> list[dict[str, Any]]:
    """Dicts equal to the JSON."""
    return msgspec.to_builtins(list(structs(batch, nulls=True)))

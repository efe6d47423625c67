"""Results as rows, with the fields of their pydantic models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from driftband.formats.encoding.json import json_messages, json_objects
from driftband.formats.layout import layout
from driftband.schemas.batches import NS_PER_MS, STATUS_NAMES, Intervals, Outcomes
from driftband.schemas.columns import given, objects
from driftband.schemas.events import Interval, Outcome
from driftband.schemas.notices import Alert, Reject
from driftband.schemas.texts import Texts

Batch = Intervals | Outcomes | Sequence[Alert] | Sequence[Reject]
CACHED_ROWS = 2_048  # so many rows, as text, stay in the processor's cache until they are written
_encode = msgspec.json.Encoder(enc_hook=BaseModel.model_dump).encode


@cache
def _statuses() -> Texts:
    return Texts.of(STATUS_NAMES)


def fields(batch: Intervals | Outcomes) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The output's columns, and for some of them the rows that do not have that field."""
    found = {"stream": batch.stream, "id": batch.id, "ts": batch.ts // NS_PER_MS}
    found |= {"value": batch.value, "level": batch.level}
    band, omitted = {"lower": batch.lower, "upper": batch.upper}, {}
    if isinstance(batch, Intervals):
        band["center"] = batch.center
    if batch.classes is None:
        found |= band
    elif not (is_set := given(batch.classes)).all():
        found, omitted = found | band, dict.fromkeys(band, is_set)
    found["status"] = _statuses()[batch.status]
    if isinstance(batch, Outcomes):
        found |= {"label": _labels(batch), "covered": batch.covered}
        if batch.p_value is not None:
            found["p_value"], omitted["p_value"] = batch.p_value, np.isnan(batch.p_value)
    for name in ("classes", "model", "horizon", "carried", "ellipsoid", "all_covered"):
        if (column := getattr(batch, name, None)) is not None:
            found[name], omitted[name] = column, ~given(column)
    return found, omitted


def _labels(batch: Outcomes) -> Texts | np.ndarray:
    if batch.label_classes is None:
        return batch.label
    is_class = np.isnan(batch.label) if batch.classes is None else np.isnan(batch.label) | given(batch.classes)
    is_class &= given(batch.label_classes)
    if is_class.all():
        return batch.label_classes
    return np.where(is_class, batch.label_classes, batch.label) if is_class.any() else batch.label


def json_events(batch: Batch) -> list[bytes]:
    if isinstance(batch, Intervals | Outcomes):
        return json_messages(*fields(batch))
    return [notice.__pydantic_serializer__.to_json(notice, exclude_none=True) for notice in batch]


def json_rows(batch: Batch, gap: bytes) -> tuple[bytes | memoryview, np.ndarray]:
    """Each event's JSON followed by `gap`, and where each gap ends."""
    if isinstance(batch, Intervals | Outcomes):
        text, ends = json_objects(*fields(batch), gap)
        return text.data, ends
    rows = [row + gap for row in json_events(batch)]
    return b"".join(rows), np.cumsum(list(map(len, rows)), dtype=int)


def json_lines(batch: Batch) -> bytes | memoryview:
    return json_rows(batch, b"\n")[0]


def plain_events(batch: Batch) -> list[dict[str, Any]]:
    """Dicts equal to the JSON."""
    return msgspec.json.decode(b"".join((b"[", json_rows(batch, b",")[0][:-1], b"]")))


def flat_fields(batch: Batch) -> dict[str, Any]:
    """The columns of the model's `layout`, for the formats that have no union types.

    A null is `None`, or in a float column anything not finite. A column of nulls may be left out.
    """
    model: Any
    if isinstance(batch, Intervals | Outcomes):
        model, (found, omitted) = Interval if isinstance(batch, Intervals) else Outcome, fields(batch)
        for name, rows in omitted.items():
            if found[name].dtype == float:
                found[name] = np.where(rows, np.nan, found[name])
    else:
        model = type(batch[0])
        found = {name: objects(getattr(notice, name) for notice in batch) for name in model.model_fields}
    if "horizon" in found:
        found["horizon"] = objects(None if one is None else str(one) for one in found["horizon"])
    for name, kind, *_ in layout(model):
        if kind == "json" and name in found:
            found[name] = objects(None if one is None else _encode(one).decode() for one in found[name].tolist())
    if "label" in found and (labels := found["label"]).dtype == object:
        found["label"] = np.array([one if isinstance(one, float) else np.nan for one in labels])
        found["label_classes"] = objects(
            None if isinstance(one, float) else [one] if isinstance(one, str) else one for one in labels
        )
    return found

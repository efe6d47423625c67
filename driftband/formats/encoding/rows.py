"""Intervals and outcomes as rows, with the fields of their pydantic models."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import numpy as np

from driftband.formats.encoding.json import json_messages, json_objects
from driftband.schemas.batches import NS_PER_MS, STATUS_NAMES, Intervals, Outcomes
from driftband.schemas.columns import given
from driftband.schemas.notices import Alert, Reject
from driftband.schemas.texts import Texts

Batch = Intervals | Outcomes | Sequence[Alert] | Sequence[Reject]
CACHED_ROWS = 2_048  # so many rows, as text, stay in the processor's cache until they are written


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

"""The input fields that are repeated in the output."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from driftband.formats.decoding.nesting import too_deep
from driftband.formats.decoding.tables import Column
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.columns import objects
from driftband.schemas.limits import MAX_CARRIED_BYTES
from driftband.schemas.times import Nanoseconds

UNFIT_TO_CARRY = f"carry: Input should be JSON of at most {MAX_CARRIED_BYTES} bytes"
_UNFIT = object()


def _plain(value: Any) -> Any:
    return value // NS_PER_MS if isinstance(value, Nanoseconds) else np.generic.item(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


def _as_json(fields: dict[str, Any]) -> Any:
    """Through JSON and back, so that nothing is kept that could not be written later."""
    try:
        text = _encode(fields)
        return _UNFIT if len(text) > MAX_CARRIED_BYTES or too_deep(text) else msgspec.json.decode(text) or None
    except (TypeError, ValueError, RecursionError):
        return _UNFIT


def carried(sources: list[str], read: Callable[[str], Column | None], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each record's fields by path, and which records' cannot be carried."""
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    for source in sources:
        if column := read(source):
            for row, value in zip(rows, column.as_list(), strict=True):
                if value is not None:
                    row[source] = value
    fields = objects(map(_as_json, rows), size)
    return fields, fields == _UNFIT

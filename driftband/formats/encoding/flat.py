"""Output as the columns of its `layout`, for the formats that have no union types."""

from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from driftband.formats.encoding.rows import Batch, fields
from driftband.formats.layout import layout
from driftband.schemas.batches import Intervals, Outcomes
from driftband.schemas.columns import objects
from driftband.schemas.events import Interval, Outcome

_encode = msgspec.json.Encoder(enc_hook=BaseModel.model_dump).encode


def flat_fields(batch: Batch) -> dict[str, Any]:
    """A null is `None`, or in a float column anything not finite. A column of nulls may be left out."""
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

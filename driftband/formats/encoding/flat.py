"""Output as the columns of its `layout`, for the formats that have no union types."""

from typing import Any

import msgspec
import numpy as np

from driftband.formats.encoding.rows import Batch, fields
from driftband.schemas.batches import Intervals, Outcomes
from driftband.schemas.columns import objects


def flat_fields(batch: Batch) -> dict[str, Any]:
    """A null is `None`, or in a float column anything not finite. A column of nulls may be left out."""
    if isinstance(batch, Intervals | Outcomes):
        found, omitted = fields(batch)
        for name in omitted.keys() & {"lower", "upper", "center"}:
            found[name] = np.where(omitted[name], np.nan, found[name])
    else:
        names = type(batch[0]).model_fields
        found = {name: objects(getattr(notice, name) for notice in batch) for name in names}
    if "horizon" in found:
        found["horizon"] = objects(None if one is None else str(one) for one in found["horizon"])
    if "carried" in found:
        found["carried"] = objects(one and msgspec.json.encode(one).decode() for one in found["carried"])
    if "label" in found and (labels := found["label"]).dtype == object:
        found["label"] = np.array([one if isinstance(one, float) else np.nan for one in labels])
        found["label_classes"] = objects(
            None if isinstance(one, float) else [one] if isinstance(one, str) else one for one in labels
        )
    return found

"""Output as the columns of its `layout`, for the formats that have no union types."""

from collections.abc import Sequence

import numpy as np

from driftband.schemas.batches import Intervals, Outcomes, objects
from driftband.schemas.encoding.rows import encode_json, fields
from driftband.schemas.notices import Alert, Reject

Batch = Intervals | Outcomes | Sequence[Alert] | Sequence[Reject]


def flat_fields(batch: Batch) -> dict[str, np.ndarray]:
    """A null is `None`, or in a float column anything not finite. A column of nulls may be left out."""
    if isinstance(batch, Intervals | Outcomes):
        found = fields(batch, absent=None, nulls=False)
    else:
        names = type(batch[0]).model_fields
        found = {name: objects(getattr(notice, name) for notice in batch) for name in names}
    if "horizon" in found:
        found["horizon"] = objects(None if one is None else str(one) for one in found["horizon"])
    if "carried" in found:
        found["carried"] = objects(one and encode_json(one).decode() for one in found["carried"])
    if "label" in found and (labels := found["label"]).dtype == object:
        found["label"] = objects(one if isinstance(one, float) else None for one in labels)
        found["label_classes"] = objects(
            None if isinstance(one, float) else [one] if isinstance(one, str) else one for one in labels
        )
    for name in found.keys() & {"lower", "upper", "center", "label"}:
        found[name] = found[name].astype(np.float64, copy=False)
    return found

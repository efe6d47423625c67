"""Which worker holds a stream. Snapshots are stored by worker, so this is part of the state format."""

import numpy as np

from driftband.schemas.batches import Events


def owners(hashes: np.ndarray, count: int) -> np.ndarray:
    """For each stream's hash, its owner among `count`."""
    return (hashes % np.uint64(count)).astype(np.uint16)


def route(events: Events, count: int) -> list[Events]:
    """Each owner's rows, in their order."""
    if count == 1:
        return [events]
    owner = owners(events.stream.hashes(), count)
    events, ends = events.take(np.argsort(owner, kind="stable")), np.bincount(owner, minlength=count).cumsum().tolist()
    empty = Events.empty()
    return [
        events.take(slice(start, end)) if end > start else empty for start, end in zip([0, *ends], ends, strict=False)
    ]

"""Which shard holds a stream, and the Bytewax key of each shard. Both are part of the state format."""

from collections.abc import Iterator

import numpy as np

from driftband.formats.stored import SHARDS
from driftband.schemas.batches import Events

# Bytewax sends a key to worker `SipHash(key) mod workers`. Key `i` hashes to `i` modulo 840, which every worker
# count up to 8 divides, so shard `i` always runs on worker `i mod workers`.
SHARD_KEYS = (
    "shard-0-1036",
    "shard-1-740",
    "shard-2-174",
    "shard-3-189",
    "shard-4-547",
    "shard-5-5",
    "shard-6-99",
    "shard-7-428",
)


def route(events: Events, order: np.ndarray | None = None) -> Iterator[tuple[int, Events]]:
    """Split a batch by shard, with its rows in `order` or as they are."""
    shards = (events.stream.hashes() & np.uint64(SHARDS - 1)).astype(np.uint8)
    rows = np.argsort(shards, kind="stable") if order is None else order[np.argsort(shards[order], kind="stable")]
    start = 0
    for shard, count in enumerate(np.bincount(shards).tolist()):
        if count:
            yield shard, events.take(rows[start : start + count])
            start += count

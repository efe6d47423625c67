"""Many events a message. Each message holds one stream's, so that its key is still the stream."""

from collections.abc import Callable
from itertools import groupby, pairwise

import numpy as np

from driftband.formats.encoding.rows import CACHED_ROWS, json_rows
from driftband.schemas.batches import Intervals, Outcomes

# Writes a batch as messages, each with the rows from one edge to the next.
BundleWriter = Callable[[Intervals | Outcomes, list[int]], list[bytes]]
MAX_BYTES = 262_144  # a quarter of Kafka's usual limit
_MAX_ROWS = 1_000  # of ordinary events, so many fit


def json_arrays(batch: Intervals | Outcomes, edges: list[int]) -> list[bytes]:
    messages = []
    for _, group in groupby(pairwise(edges), lambda bounds: bounds[0] // CACHED_ROWS):
        starts, stops = np.array(list(group)).T
        text, ends = json_rows(batch.take(slice(starts[0], stops[-1])), b",")
        places = pairwise([0, *ends[stops - starts[0] - 1].tolist()])
        messages += [b"".join((b"[", text[start : stop - len(b",")], b"]")) for start, stop in places]
    return messages


def _halved(batch: Intervals | Outcomes, write: BundleWriter, max_bytes: int) -> list[bytes]:
    """Until each message fits, or has one event."""
    edges, messages = [0, len(batch) // 2, len(batch)], []
    for (start, stop), message in zip(pairwise(edges), write(batch, edges), strict=True):
        fits = len(message) <= max_bytes or stop - start == 1
        messages += [message] if fits else _halved(batch.take(slice(start, stop)), write, max_bytes)
    return messages


def bundle(batch: Intervals | Outcomes, write: BundleWriter, max_bytes: int) -> tuple[list[str | None], list[bytes]]:
    """Keys and values."""
    streams, groups = batch.stream.distinct()
    order = np.argsort(
        groups.astype(np.min_scalar_type(len(streams))), kind="stable"
    )  # a radix sort, if they are small
    batch, bounds = batch.take(order), pairwise([0, *np.bincount(groups).cumsum().tolist()])
    edges = [*(edge for start, stop in bounds for edge in range(start, stop, _MAX_ROWS)), len(batch)]
    keys, values, max_bytes = batch.stream[edges[:-1]].tolist(), write(batch, edges), min(max_bytes, MAX_BYTES)
    for at in reversed([at for at, value in enumerate(values) if len(value) > max_bytes]):
        if edges[at + 1] - edges[at] > 1:
            values[at : at + 1] = halves = _halved(batch.take(slice(edges[at], edges[at + 1])), write, max_bytes)
            keys[at : at + 1] = [keys[at]] * len(halves)
    return keys, values

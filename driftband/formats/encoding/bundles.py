"""Many events a message. Each message holds one stream's, so that its key is still the stream."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from driftband.formats.encoding.rows import CACHED_ROWS, json_rows
from driftband.schemas.batches import Intervals, Outcomes

# Given a batch, a function that writes the rows from `start` to `stop` as one message.
Slicer = Callable[[Intervals | Outcomes], Callable[[int, int], bytes]]
MAX_BYTES = 262_144
_MAX_ROWS = 1_000


class JsonSlices:
    """Slices are asked for in order, so rows are written a few at a time, as they come to be needed."""

    def __init__(self, batch: Intervals | Outcomes) -> None:
        self._batch, self._first, self._edges, self._text = batch, 0, [0], memoryview(b"")

    def __call__(self, start: int, stop: int) -> bytes:
        if start < self._first or stop >= self._first + len(self._edges):
            text, ends = json_rows(self._batch.take(slice(start, max(stop, start + CACHED_ROWS))), b",")
            self._first, self._edges, self._text = start, [0, *ends.tolist()], memoryview(text)
        rows = self._text[self._edges[start - self._first] : self._edges[stop - self._first] - len(b",")]
        return b"".join((b"[", rows, b"]"))


def _fitting(write: Callable[[int, int], bytes], start: int, stop: int, max_bytes: int) -> list[bytes]:
    rows = stop - start
    if rows <= _MAX_ROWS and (len(message := write(start, stop)) <= max_bytes or rows == 1):
        return [message]
    middle = start + rows // 2
    return _fitting(write, start, middle, max_bytes) + _fitting(write, middle, stop, max_bytes)


def bundle(batch: Intervals | Outcomes, slicer: Slicer, max_bytes: int) -> tuple[list[str | None], list[bytes]]:
    streams, groups = batch.stream.distinct()
    write = slicer(batch.take(np.argsort(groups.astype(np.min_scalar_type(len(streams))), kind="stable")))
    edges = [0, *np.bincount(groups).cumsum().tolist()]
    max_bytes = min(max_bytes, MAX_BYTES)
    keys: list[str | None] = []
    values: list[bytes] = []
    for stream, (start, stop) in zip(streams, pairwise(edges), strict=True):
        messages = _fitting(write, start, stop, max_bytes)
        keys += [stream] * len(messages)
        values += messages
    return keys, values

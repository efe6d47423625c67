"""Many events a message. Each message holds one stream's, so that its key is still the stream."""

from collections.abc import Callable
from itertools import count, pairwise

import numpy as np

from driftband.schemas.batches import Intervals, Outcomes
from driftband.schemas.encoding.rows import json_lines

# Given a batch, a function that writes the rows from `start` to `stop` as one message.
Slicer = Callable[[Intervals | Outcomes], Callable[[int, int], bytes]]
MAX_BYTES = 262_144
_MAX_ROWS = 1_000


def json_slices(batch: Intervals | Outcomes) -> Callable[[int, int], bytes]:
    lines = json_lines(batch)
    starts = [0, *(np.flatnonzero(np.frombuffer(lines, np.uint8) == ord("\n")) + 1).tolist()]
    return lambda start, stop: b"[%b]" % lines[starts[start] : starts[stop] - 1].replace(b"\n", b",")


def bundle(batch: Intervals | Outcomes, slicer: Slicer) -> tuple[list[str | None], list[bytes]]:
    first_rows: dict[str, int] = {}
    groups = np.fromiter(map(first_rows.setdefault, batch.stream.tolist(), count()), np.int64, len(batch))
    order = np.argsort(groups.astype(np.min_scalar_type(len(batch))), kind="stable")
    write = slicer(batch.take(order))
    edges = [*np.searchsorted(groups[order], list(first_rows.values())).tolist(), len(batch)]
    keys: list[str | None] = []
    values: list[bytes] = []

    def add(stream: str, start: int, stop: int) -> None:
        rows = stop - start
        if rows <= _MAX_ROWS and (len(value := write(start, stop)) <= MAX_BYTES or rows == 1):
            keys.append(stream)
            values.append(value)
        else:
            add(stream, start, start + rows // 2)
            add(stream, start + rows // 2, stop)

    for stream, (start, stop) in zip(first_rows, pairwise(edges), strict=True):
        add(stream, start, stop)
    return keys, values

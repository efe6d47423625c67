"""The join's memory: records, found by key through a chained hash table and kept in queues by stream.

A record is in exactly one of its stream's four queues. A prediction starts in PREDICTIONS and moves to SETTLED
when its label comes. A label joined by id waits in LABELS and moves to SETTLED at its first match. A label joined
by time stays in READINGS, since any later prediction may still need it. Queues are in order of arrival, except
that joins by time keep PREDICTIONS and READINGS in order of time.
"""

from typing import Any, NamedTuple

import numpy as np

from driftband.jit import inlined, kernel, long_kernel

NONE = -1
# The records do not fit in the processor's cache, so kernels ask for them this many rows early.
LOOK_AHEAD = 6
PREDICTIONS, LABELS, READINGS, SETTLED = range(4)

RECORD = np.dtype(
    [
        ("key", "u8"),
        ("time", "i8"),  # `ts`; for a prediction joined by time, its target
        ("value", "f8"),
        ("stream", "i4"),
        ("variant", "i4"),  # a prediction's model and horizon, hashed; for a label, those it last matched
        ("ticket", "i4"),  # held while it waits
        ("chain", "i4"),  # the next record in its bucket
        ("earlier", "i4"),
        ("later", "i4"),
        ("serial", "u4"),  # its stream's count of records at arrival
        ("repeats", "i4"),  # later records that took the same id from their `ts`
        ("version", "u4"),  # see `versions`
        ("queue", "u1"),
        ("is_label", "?"),
        ("numeric", "?"),  # a label that is a number, or a prediction that needs one
        ("matched", "?"),
    ],
    align=True,
)
QUEUE = np.dtype([("first", "i4"), ("last", "i4"), ("cursor", "i4"), ("length", "i4")])
STREAM = np.dtype(
    [
        ("predictions", "i8"),
        ("labels", "i8"),
        ("pairs", "i8"),
        ("salt", "i8"),  # mixed into its records' keys
        ("ts", "i8"),  # of its latest record
        ("clock", "i8"),  # the lesser of its two latest times, which one far-future `ts` cannot move
        ("reading", "i8"),  # the time of the reading that arrived last
        ("forgotten", "i8"),  # the time of the latest reading no longer remembered
        ("wants_numbers", "?"),
        ("wants_classes", "?"),
        ("changed", "?"),  # it has lost a record since it was stored
    ],
    align=True,
)
# Each array has one entry for predictions and one for labels, but `held` has one a queue.
TOTALS = np.dtype(
    [
        ("read", "i8", 2),
        ("matched", "i8", 2),
        ("duplicate", "i8", 2),
        ("expired", "i8", 2),
        ("rejected", "i8", 2),
        ("held", "i8", 4),
        ("streams", "i8"),
    ]
)


class JoinState(NamedTuple):
    records: np.ndarray
    buckets: np.ndarray  # int32, a power of two of them
    queues: np.ndarray  # [stream, queue]
    streams: np.ndarray
    totals: np.ndarray  # one row


@inlined
def bucket_of(buckets: np.ndarray, key: np.uint64) -> int:
    return np.int64(key >> np.uint64(1)) & (len(buckets) - 1)  # type: ignore[return-value]


@inlined
def add_key(records: np.ndarray, buckets: np.ndarray, index: int) -> None:
    bucket = bucket_of(buckets, records[index].key)
    records[index].chain = buckets[bucket]
    buckets[bucket] = index


@inlined
def remove_key(records: np.ndarray, buckets: np.ndarray, index: int) -> None:
    bucket = bucket_of(buckets, records[index].key)
    before = buckets[bucket]
    if before == index:
        buckets[bucket] = records[index].chain
        return
    while records[before].chain != index:
        before = records[before].chain
    records[before].chain = records[index].chain


@kernel
def rehash(records: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    """Records with one key keep their order, which is the order of a label's outcomes."""
    for index in old:
        reverse = NONE
        while index != NONE:
            following = records[index].chain
            records[index].chain = reverse
            reverse, index = index, following
        while reverse != NONE:
            following = records[reverse].chain
            add_key(records, new, reverse)
            reverse = following


@inlined
def _link(records: np.ndarray, queue: Any, earlier: int, later: int) -> None:
    if earlier == NONE:
        queue.first = later
    else:
        records[earlier].later = later
    if later == NONE:
        queue.last = earlier
    else:
        records[later].earlier = earlier


@inlined
def enqueue(state: JoinState, index: int, name: int, before: int) -> None:
    """Put a record in a queue, ahead of record `before`, or last if that is NONE."""
    records = state.records
    queue = state.queues[records[index].stream, name]
    _link(records, queue, queue.last if before == NONE else records[before].earlier, index)
    _link(records, queue, index, before)
    records[index].queue = name
    queue.length += 1
    state.totals[0].held[name] += 1


@inlined
def dequeue(state: JoinState, index: int) -> None:
    record = state.records[index]
    queue = state.queues[record.stream, record.queue]
    _link(state.records, queue, record.earlier, record.later)
    if queue.cursor == index:
        queue.cursor = record.later
    queue.length -= 1
    state.totals[0].held[record.queue] -= 1


@long_kernel
def insert(state: JoinState, in_queue_order: np.ndarray, by_arrival: np.ndarray) -> None:
    """Link up records that were copied in."""
    for index in in_queue_order:
        enqueue(state, np.int64(index), np.int64(state.records[index].queue), np.int64(NONE))
    for index in by_arrival:
        add_key(state.records, state.buckets, np.int64(index))


@inlined
def seek(records: np.ndarray, queue: Any, time: int) -> int:
    """The first record at or after `time` in a queue ordered by time. Successive times are near each other."""
    if queue.last == NONE or records[queue.last].time < time:
        return NONE
    if records[queue.first].time >= time:
        return queue.first
    index = queue.last if queue.cursor == NONE else queue.cursor
    while records[index].time < time:
        index = records[index].later
    while records[records[index].earlier].time >= time:
        index = records[index].earlier
    queue.cursor = index
    return index


@long_kernel
def oldest(records: np.ndarray, heads: np.ndarray, counts: np.ndarray, found: np.ndarray) -> None:
    """Fill `found` with the first `counts` records of the queues that start at `heads`, using up both.

    It takes one from each queue in turn, so that many loads from memory are under way at once.
    """
    at, queues = 0, len(heads)
    while queues:
        unfinished = 0
        for queue in range(queues):
            if counts[queue]:
                found[at] = heads[queue]
                at += 1
                heads[unfinished], counts[unfinished] = records[heads[queue]].later, counts[queue] - 1
                unfinished += 1
        queues = unfinished

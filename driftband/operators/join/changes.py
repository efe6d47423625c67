"""What a kernel call did to records, written down for Python to act on afterwards."""

from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, long_kernel, prefetch
from driftband.operators.join.state import (
    LABELS,
    LOOK_AHEAD,
    NONE,
    READINGS,
    SETTLED,
    JoinState,
    bucket_of,
    dequeue,
    enqueue,
    remove_key,
)

# Why a waiting record was dropped.
TIMED_OUT, SHED, EVICTED, NOT_A_NUMBER, LABEL_FORGOTTEN, ID_REUSED = range(6)

STEP = np.dtype([("ticket", "i4"), ("row", "i4"), ("label", "i4")])  # no label: issue an interval
DROP = np.dtype([("ticket", "i4"), ("stream", "i4"), ("is_label", "?"), ("cause", "u1")], align=True)
COUNTS = np.dtype([("steps", "i8"), ("drops", "i8"), ("tickets", "i8"), ("records", "i8")])


class Changes(NamedTuple):
    steps: np.ndarray
    drops: np.ndarray
    tickets: np.ndarray  # no longer held
    records: np.ndarray  # no longer stored
    counts: np.ndarray  # one row: how much of each is filled

    @classmethod
    def of_size(cls, size: int) -> "Changes":
        entries = (np.empty(size, kind) for kind in (STEP, DROP, np.int32, np.int32))
        return cls(*entries, np.zeros(1, COUNTS))  # type: ignore[call-arg]


@inlined
def add_step(changes: Changes, ticket: int, row: int, label: int) -> None:
    step = changes.steps[changes.counts[0].steps]
    step.ticket, step.row, step.label = ticket, row, label
    changes.counts[0].steps += 1


@inlined
def return_ticket(changes: Changes, ticket: int) -> None:
    changes.tickets[changes.counts[0].tickets] = ticket
    changes.counts[0].tickets += 1


@inlined
def return_record(changes: Changes, index: int) -> None:
    changes.records[changes.counts[0].records] = index
    changes.counts[0].records += 1


@inlined
def pair_up(state: JoinState, changes: Changes, prediction: int, label: int, row: int) -> None:
    add_step(changes, state.records[prediction].ticket, row, label)
    state.records[label].variant = state.records[prediction].variant
    state.streams[state.records[label].stream].pairs += 1
    for index in (prediction, label):
        record = state.records[index]
        if record.matched:
            continue
        record.matched = True
        state.totals[0].matched[int(record.is_label)] += 1
        if record.queue != READINGS:
            return_ticket(changes, record.ticket)
            dequeue(state, index)
            enqueue(state, index, SETTLED, np.int64(NONE))


@inlined
def discard(state: JoinState, changes: Changes, index: int, cause: int) -> None:
    record, totals = state.records[index], state.totals[0]
    state.streams[record.stream].changed = True
    if record.queue <= LABELS:
        drop = changes.drops[changes.counts[0].drops]
        drop.ticket, drop.stream, drop.is_label, drop.cause = (record.ticket, record.stream, record.is_label, cause)
        changes.counts[0].drops += 1
        return_ticket(changes, record.ticket)
    elif record.queue == READINGS:
        stream = state.streams[record.stream]
        stream.forgotten = max(stream.forgotten, min(record.time, stream.clock))
    if not record.matched:
        (totals.rejected if cause == NOT_A_NUMBER else totals.expired)[int(record.is_label)] += 1
    dequeue(state, index)
    remove_key(state.records, state.buckets, index)
    return_record(changes, index)


@long_kernel
def discard_all(state: JoinState, changes: Changes, indices: np.ndarray, cause: int) -> None:
    records, buckets, last = state.records, state.buckets, len(indices) - 1
    for at in range(len(indices)):
        prefetch(records, indices[min(at + 3 * LOOK_AHEAD, last)])
        prefetch(buckets, bucket_of(buckets, records[indices[min(at + 2 * LOOK_AHEAD, last)]].key))
        prefetch(records, buckets[bucket_of(buckets, records[indices[min(at + LOOK_AHEAD, last)]].key)])
        discard(state, changes, np.int64(indices[at]), cause)

"""What a kernel call did to records, written down for Python to act on afterwards."""

from typing import NamedTuple

import numpy as np

from driftband.jit import inlined, long_kernel, prefetch
from driftband.operators.join.store import (
    LABELS,
    LOOK_AHEAD,
    NONE,
    READINGS,
    SETTLED,
    Store,
    bucket_of,
    dequeue,
    enqueue,
    remove_key,
)

# Why a waiting record was dropped.
TIMED_OUT, SHED, EVICTED, NOT_A_NUMBER, LABEL_FORGOTTEN = range(5)

STEP = np.dtype([("ticket", "i4"), ("row", "i4"), ("label", "i4")])  # no label: issue an interval
DROP = np.dtype([("ticket", "i4"), ("stream", "i4"), ("is_label", "?"), ("cause", "u1")], align=True)
COUNTS = np.dtype([("steps", "i8"), ("drops", "i8"), ("tickets", "i8"), ("records", "i8")])


class Ledger(NamedTuple):
    steps: np.ndarray
    drops: np.ndarray
    tickets: np.ndarray  # no longer held
    records: np.ndarray  # no longer stored
    counts: np.ndarray  # one row: how much of each is filled

    @classmethod
    def of_size(cls, size: int) -> "Ledger":
        entries = (np.empty(size, kind) for kind in (STEP, DROP, np.int32, np.int32))
        return cls(*entries, np.zeros(1, COUNTS))  # type: ignore[call-arg]


@inlined
def add_step(ledger: Ledger, ticket: int, row: int, label: int) -> None:
    step = ledger.steps[ledger.counts[0].steps]
    step.ticket, step.row, step.label = ticket, row, label
    ledger.counts[0].steps += 1


@inlined
def return_ticket(ledger: Ledger, ticket: int) -> None:
    ledger.tickets[ledger.counts[0].tickets] = ticket
    ledger.counts[0].tickets += 1


@inlined
def return_record(ledger: Ledger, index: int) -> None:
    ledger.records[ledger.counts[0].records] = index
    ledger.counts[0].records += 1


@inlined
def pair_up(store: Store, ledger: Ledger, prediction: int, label: int, row: int) -> None:
    add_step(ledger, store.records[prediction].ticket, row, label)
    for index in (prediction, label):
        record = store.records[index]
        if record.matched:
            continue
        record.matched = True
        store.totals[0].matched[int(record.is_label)] += 1
        if record.queue != READINGS:
            return_ticket(ledger, record.ticket)
            dequeue(store, index)
            enqueue(store, index, SETTLED, np.int64(NONE))


@inlined
def discard(store: Store, ledger: Ledger, index: int, cause: int) -> None:
    record, totals = store.records[index], store.totals[0]
    if record.queue <= LABELS:
        drop = ledger.drops[ledger.counts[0].drops]
        drop.ticket, drop.stream, drop.is_label, drop.cause = (record.ticket, record.stream, record.is_label, cause)
        ledger.counts[0].drops += 1
        return_ticket(ledger, record.ticket)
    elif record.queue == READINGS:
        stream = store.streams[record.stream]
        stream.forgotten = max(stream.forgotten, min(record.time, stream.clock))
    if not record.matched:
        (totals.rejected if cause == NOT_A_NUMBER else totals.expired)[int(record.is_label)] += 1
    dequeue(store, index)
    remove_key(store.records, store.buckets, index)
    return_record(ledger, index)


@long_kernel
def discard_all(store: Store, ledger: Ledger, indices: np.ndarray, cause: int) -> None:
    records, buckets, last = store.records, store.buckets, len(indices) - 1
    for at in range(len(indices)):
        prefetch(records, indices[min(at + 3 * LOOK_AHEAD, last)])
        prefetch(buckets, bucket_of(buckets, records[indices[min(at + 2 * LOOK_AHEAD, last)]].key))
        prefetch(records, buckets[bucket_of(buckets, records[indices[min(at + LOOK_AHEAD, last)]].key)])
        discard(store, ledger, np.int64(indices[at]), cause)

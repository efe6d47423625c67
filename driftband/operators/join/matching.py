"""The join's rules, applied to one record at a time so that batch sizes change nothing.

A prediction always gets its interval before it looks for a label, so it never learns from its own.
"""

from typing import Any, NamedTuple

import numpy as np

from driftband.jit import inlined, kernel, long_kernel, mix, prefetch
from driftband.operators.join.changes import (
    ID_REUSED,
    LABEL_FORGOTTEN,
    NOT_A_NUMBER,
    TIMED_OUT,
    Changes,
    add_step,
    discard,
    pair_up,
    return_record,
    return_ticket,
)
from driftband.operators.join.state import (
    LABELS,
    LOOK_AHEAD,
    NONE,
    PREDICTIONS,
    READINGS,
    SETTLED,
    JoinState,
    add_key,
    bucket_of,
    dequeue,
    enqueue,
    seek,
)

FOREVER = np.iinfo(np.int64).max
# A row's verdict is its occurrence number if it was accepted, or one of these.
DUPLICATE, REJECTED, _REUSED = -1, -2, -3
# The variant of a label that repeats an id at a later time. It is a correction, and so a duplicate, unless a prediction
# with that id is made anew: then it is that prediction's label, which came first.
_SPARE, _UNUSED = -1, -2
_REMEMBERED_A_STREAM = 32  # records that wait no more, within the limits for all streams


class Limits(NamedTuple):
    before: int  # a label may be this many nanoseconds before the target time
    after: int
    timeout: int
    max_waiting: int
    least_remembered: int
    most_remembered: int


class Rows(NamedTuple):
    """A batch as the kernel reads it."""

    stream: np.ndarray
    key: np.ndarray
    variant: np.ndarray
    is_label: np.ndarray
    unique: np.ndarray  # a repeat of its key is a duplicate
    numeric: np.ndarray
    by_time: np.ndarray
    ts: np.ndarray
    time: np.ndarray
    value: np.ndarray
    version: np.ndarray


@inlined
def _shift(time: int, by: int) -> int:
    """`time + by`, stopping at the ends of int64."""
    return min(time, FOREVER - 1 - by) + by if by >= 0 else max(time, -FOREVER - by) + by


@inlined
def memory_limit(limits: Limits, streams: int) -> int:
    return min(max(_REMEMBERED_A_STREAM * streams, limits.least_remembered), limits.most_remembered)


@inlined
def _key(state: JoinState, rows: Rows, row: int) -> np.uint64:
    return mix(rows.key[row], state.streams[rows.stream[row]].salt)


@inlined
def _twin(state: JoinState, new: Any) -> int:
    """The stored record that `new` repeats."""
    index = np.int64(state.buckets[bucket_of(state.buckets, new.key)])
    while index != NONE:
        old = state.records[index]
        alike = old.numeric == new.numeric if new.is_label else old.variant == new.variant
        if old.key == new.key and old.stream == new.stream and old.is_label == new.is_label and alike:
            break
        index = old.chain
    return index  # type: ignore[return-value]


@inlined
def _reuse_id(state: JoinState, changes: Changes, new: Any) -> None:
    """Let go of the labels of the prediction that `new` replaces, and take up a spare one."""
    following, totals = np.int64(state.buckets[bucket_of(state.buckets, new.key)]), state.totals[0]
    while following != NONE:
        index, old = following, state.records[following]
        following = old.chain
        if old.key != new.key or old.stream != new.stream or not old.is_label or not old.matched:
            continue
        if old.time < new.time or old.variant == new.variant:
            discard(state, changes, index, ID_REUSED)
        elif old.variant == _SPARE:
            old.variant = _UNUSED
            totals.duplicate[1] -= 1
            totals.matched[1] += 1


@inlined
def _repeat(state: JoinState, changes: Changes, new: Any, index: int, by_time: bool) -> int:
    """The verdict on a record with the same given id as record `index`. A device that restarts may use ids again."""
    old = state.records[index]
    # Format 2 stored no versions.
    if old.time == new.time or (new.version != 0 and (old.version == 0 or old.version == new.version)):
        return DUPLICATE
    if by_time:  # both stand, since ids do not decide the match
        new.key = mix(new.key, np.int64(new.version) if new.version else new.time)
        return 0 if _twin(state, new) == NONE else DUPLICATE
    if new.time < old.time:
        return DUPLICATE
    if not new.is_label or old.variant == _SPARE:
        discard(state, changes, index, ID_REUSED)
    if new.is_label:
        return _REUSED
    _reuse_id(state, changes, new)
    return 0


@inlined
def _occurrence(state: JoinState, changes: Changes, new: Any, unique: bool, by_time: bool) -> int:
    """Number a repeat of an id taken from `ts`, and key it so that the n-th of each side meet."""
    index = _twin(state, new)
    if index == NONE:
        return 0
    if unique:
        return _repeat(state, changes, new, index, by_time)
    first = state.records[index]
    if first.queue == SETTLED:  # it holds the count, so it must be the last to be forgotten
        dequeue(state, index)
        enqueue(state, index, SETTLED, np.int64(NONE))
    first.repeats += 1
    new.key = mix(new.key, np.int64(first.repeats))
    return first.repeats


@inlined
def _match_by_id(state: JoinState, changes: Changes, limits: Limits, index: int, row: int) -> None:
    new = state.records[index]
    enqueue(state, index, LABELS if new.is_label else PREDICTIONS, np.int64(NONE))
    following = np.int64(new.chain)
    while following != NONE and (new.is_label or not new.matched):
        other, old = following, state.records[following]
        following = old.chain
        if old.key != new.key or old.stream != new.stream or old.is_label == new.is_label:
            continue
        if old.queue == READINGS or old.variant == _SPARE or (old.matched and not old.is_label):
            continue
        prediction, label = (other, index) if new.is_label else (index, other)
        if state.records[prediction].numeric and not state.records[label].numeric:
            if old.queue == LABELS and not state.streams[new.stream].wants_classes:
                discard(state, changes, other, NOT_A_NUMBER)
        elif not old.matched and _shift(old.time, limits.timeout) < new.time:
            discard(state, changes, other, TIMED_OUT)
        elif old.matched and old.variant == new.variant and old.time < new.time and new.version == 0:
            discard(state, changes, other, ID_REUSED)  # it settled an earlier use of this id, since forgotten
        else:
            pair_up(state, changes, prediction, label, row)


@inlined
def _match_by_time(state: JoinState, changes: Changes, limits: Limits, index: int, row: int) -> None:
    records, new = state.records, state.records[index]
    own, sought = (READINGS, PREDICTIONS) if new.is_label else (PREDICTIONS, READINGS)
    enqueue(state, index, own, seek(records, state.queues[new.stream, own], _shift(new.time, np.int64(1))))
    if new.is_label:
        return_ticket(changes, new.ticket)
        state.streams[new.stream].reading = new.time
        earliest, latest = _shift(new.time, -limits.after), _shift(new.time, limits.before)
    else:
        earliest, latest = _shift(new.time, -limits.before), _shift(new.time, limits.after)
        if earliest <= state.streams[new.stream].forgotten:
            discard(state, changes, index, LABEL_FORGOTTEN)
            return
        if limits.after == FOREVER:  # or one far-future reading would be the next label of every prediction
            latest = state.streams[new.stream].reading
    following = seek(records, state.queues[new.stream, sought], earliest)
    while following != NONE and records[following].time <= latest and (new.is_label or not new.matched):
        other, following = following, records[following].later
        prediction, label = (other, index) if new.is_label else (index, other)
        if records[label].numeric or not records[prediction].numeric:
            pair_up(state, changes, prediction, label, row)


@inlined
def _expire(state: JoinState, changes: Changes, stream: int, cutoff: int) -> None:
    for name in range(LABELS + 1):
        queue = state.queues[stream, name]
        while queue.first != NONE and state.records[queue.first].time < cutoff:
            discard(state, changes, np.int64(queue.first), TIMED_OUT)


@kernel
def expire(state: JoinState, changes: Changes, streams: np.ndarray, times: np.ndarray, timeout: int) -> None:
    for row in range(len(streams)):
        _expire(state, changes, np.int64(streams[row]), _shift(times[row], -timeout))


@inlined
def _note_arrival(state: JoinState, new: Any, ts: int) -> None:
    stream = state.streams[new.stream]
    if stream.predictions + stream.labels == 0:
        state.totals[0].streams += 1
        stream.ts = ts
    stream.ts, stream.clock = ts, min(ts, stream.ts)
    new.serial = stream.predictions + stream.labels
    if new.is_label:
        stream.labels += 1
    else:
        stream.predictions += 1
        stream.wants_numbers |= new.numeric
        stream.wants_classes |= not new.numeric


@inlined
def _admit(state: JoinState, changes: Changes, limits: Limits, rows: Rows, row: int, index: int, ticket: int) -> int:
    new, totals = state.records[index], state.totals[0]
    new.stream, new.variant, new.ticket = rows.stream[row], rows.variant[row], ticket
    new.key, new.time, new.value = _key(state, rows, row), rows.time[row], rows.value[row]
    new.is_label, new.numeric, new.matched, new.repeats = rows.is_label[row], rows.numeric[row], False, 0
    new.version = rows.version[row]
    stream, side = state.streams[new.stream], int(new.is_label)
    totals.read[side] += 1
    unusable = new.is_label and not new.numeric and stream.wants_numbers and not stream.wants_classes
    verdict = REJECTED if unusable else _occurrence(state, changes, new, rows.unique[row], rows.by_time[row])
    if verdict < 0:
        (totals.rejected if unusable else totals.duplicate)[side] += 1
        return_ticket(changes, ticket)
        if verdict != _REUSED:
            return_record(changes, index)
            return verdict
        _note_arrival(state, new, rows.ts[row])
        new.variant, new.matched = _SPARE, True
        add_key(state.records, state.buckets, index)
        enqueue(state, index, SETTLED, np.int64(NONE))
        return DUPLICATE
    _note_arrival(state, new, rows.ts[row])
    add_key(state.records, state.buckets, index)
    if not new.is_label:
        add_step(changes, ticket, row, np.int64(NONE))
    if rows.by_time[row]:
        _match_by_time(state, changes, limits, index, row)
    else:
        _match_by_id(state, changes, limits, index, row)
    if limits.timeout < FOREVER:
        _expire(state, changes, np.int64(new.stream), _shift(stream.clock, -limits.timeout))
    return verdict


@long_kernel
def match(
    state: JoinState,
    changes: Changes,
    limits: Limits,
    rows: Rows,
    records: np.ndarray,
    tickets: np.ndarray,
    verdicts: np.ndarray,
) -> int:
    """Give each row its free record and ticket. Stops after a row that passes a limit; returns the rows done."""
    totals, last = state.totals[0], len(verdicts) - 1
    for row in range(len(verdicts)):
        near, far = min(row + LOOK_AHEAD, last), min(row + 2 * LOOK_AHEAD, last)
        prefetch(state.buckets, bucket_of(state.buckets, _key(state, rows, far)))
        prefetch(state.records, state.buckets[bucket_of(state.buckets, _key(state, rows, near))])
        prefetch(state.records, records[near])
        verdicts[row] = _admit(state, changes, limits, rows, row, np.int64(records[row]), np.int64(tickets[row]))
        waiting = totals.held[PREDICTIONS] + totals.held[LABELS]
        remembered = totals.held[READINGS] + totals.held[SETTLED]
        if waiting > limits.max_waiting or remembered > memory_limit(limits, totals.streams):
            return row + 1
    return len(verdicts)

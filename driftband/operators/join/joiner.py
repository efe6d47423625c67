"""The join: owns the arrays, and turns the kernel's changes into columns."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from driftband.operators.arrays import Pool, grown, places
from driftband.operators.join import matching, shedding
from driftband.operators.join.changes import EVICTED, SHED, Changes, discard_all
from driftband.operators.join.matching import FOREVER, Limits, Rows
from driftband.operators.join.state import (
    LABELS,
    NONE,
    PREDICTIONS,
    QUEUE,
    RECORD,
    STREAM,
    TOTALS,
    JoinState,
    insert,
    rehash,
)
from driftband.schemas.batches import Events, Totals
from driftband.schemas.columns import NO_TIME
from driftband.schemas.settings.base import nanoseconds
from driftband.schemas.settings.pipeline import JoinSettings
from driftband.schemas.texts import NO_TEXTS, Texts, TextTable

_REMEMBERED = 400_000, 2_000_000  # records, at least and at most
_FATES = ("matched", "duplicate", "expired", "rejected")


class Matches(NamedTuple):
    """What came of a run of rows. It must be used before the join is called again."""

    rows: slice  # of the batch
    verdict: np.ndarray  # for each of those rows
    tickets: np.ndarray
    # For each interval to issue and label to learn, in order:
    learn: np.ndarray
    step_ticket: np.ndarray
    step_row: np.ndarray  # counted from the start of the run
    label: np.ndarray
    label_ts: np.ndarray
    label_classes: Texts | None
    drops: np.ndarray  # DROP


def _limits(settings: JoinSettings) -> Limits:
    timeout = FOREVER if settings.timeout is None else nanoseconds(settings.timeout)
    tolerance = None if settings.tolerance is None else nanoseconds(settings.tolerance)
    if settings.by == "next":
        before, after = 0, FOREVER if tolerance is None else tolerance
    else:
        before = after = tolerance or 0
    least, most = (settings.remember, settings.remember) if settings.remember else _REMEMBERED
    return Limits(before, min(after, timeout), timeout, settings.max_waiting, least, most)


def versions(events: Events) -> np.ndarray:
    """What tells two uses of one id apart, hashed, where `ts` cannot. It is 0 where `ts` can.

    That is the target time if there is one. Failing that, a record stamped by Kafka gets a new time when it is sent
    again, so only its content shows it to be a repeat.
    """
    found = np.zeros(len(events), np.uint32)
    if events.ts_from_kafka is not None:
        content = events.value.astype(np.float64).view(np.uint64)
        for texts in (events.probs, events.classes):
            content = content if texts is None else np.where(texts.given(), texts.hashes(), content)
        found = np.where(events.ts_from_kafka, _folded(content), found)
    if events.target_ts is not None:
        found = np.where(events.target_ts != NO_TIME, _folded(events.target_ts.astype(np.uint64)), found)
    return found


def _count_started(streams: np.ndarray) -> int:
    return int(np.count_nonzero(streams["predictions"] + streams["labels"]))


def _folded(words: np.ndarray) -> np.ndarray:
    """Fibonacci hashing to 32 bits, and never 0."""
    return (((words ^ words >> 32) * np.uint64(0x9E3779B97F4A7C15)) >> 32).astype(np.uint32) | 1


class Join:
    def __init__(self, settings: JoinSettings) -> None:
        self._by, self._by_time, self._ahead = settings.by, settings.by != "id", nanoseconds(settings.ahead)
        self._limits = _limits(settings)
        self._changes = Changes.of_size(0)
        self._records, self.tickets = Pool(), Pool()
        self._classes: TextTable[Texts] | None = None  # by a label's record
        self.state = JoinState(
            np.empty(0, RECORD),
            np.full(16, NONE, np.int32),
            np.empty((0, 4), QUEUE),
            np.empty(0, STREAM),
            np.zeros(1, TOTALS),
        )

    def open(self, streams: np.ndarray, hashes: np.ndarray) -> None:
        size = int(streams.max()) + 1
        self.state = self.state._replace(queues=grown(self.state.queues, size), streams=grown(self.state.streams, size))
        self.state.queues[streams] = (NONE, NONE, NONE, 0)
        self.state.streams["forgotten"][streams], self.state.streams["salt"][streams] = NO_TIME, hashes.view(np.int64)

    def match(
        self, events: Events, streams: np.ndarray, variants: np.ndarray, wants_number: np.ndarray
    ) -> Iterator[Matches]:
        """Join a batch. It comes back in runs, each ending where records had to be shed or forgotten."""
        rows, start = self._rows(events, streams, variants, wants_number), 0
        while start < len(events):
            count = len(events) - start
            records, tickets = self._records.peek(count), self.tickets.peek(count)
            self._make_room(count)
            verdict = np.empty(count, np.int32)
            rest = Rows(*(column[start:] for column in rows)) if start else rows
            done = matching.match(self.state, self._changes, self._limits, rest, records, tickets, verdict)
            run = slice(start, start + done)
            records, tickets = self._records.take(done), self.tickets.take(done)
            if events.classes is not None or self._classes is not None:
                self._keep_classes(records, None if events.classes is None else events.classes[run], streams[run])
            steps = self._changes.steps[: self._changes.counts[0]["steps"]]
            labels = steps["label"]
            learnt = self.state.records["value"][labels], self.state.records["time"][labels]
            classes = None if self._classes is None else self._classes[labels]
            self._keep_limits()
            step_columns = labels != NONE, steps["ticket"].copy(), steps["row"].copy()
            yield Matches(run, verdict[:done], tickets, *step_columns, *learnt, classes, self._close_changes())
            start += done

    def expire(self, streams: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Apply the timeout to streams that have gone quiet, as if their clocks read `times`."""
        if self._limits.timeout < FOREVER:
            self._make_room(0)
            matching.expire(self.state, self._changes, streams, times, self._limits.timeout)
        return self._close_changes()

    def close(self, streams: np.ndarray) -> np.ndarray:
        self._make_room(0)
        discard_all(self.state, self._changes, shedding.all_members(self.state, streams), EVICTED)
        self.state.totals["streams"] -= _count_started(self.state.streams[streams])
        self.state.streams[streams] = np.zeros(1, STREAM)
        return self._close_changes()

    def remove(self, streams: np.ndarray) -> None:
        """Close streams as if their waiting records had never been read."""
        totals = self.state.totals[0]
        expired = totals["expired"].copy()
        self.close(streams)
        totals["read"] -= totals["expired"] - expired
        totals["expired"] = expired

    def count_rejected_predictions(self, count: int) -> None:
        """For those turned away before they got here."""
        for total in ("read", "rejected"):
            self.state.totals[total][0, 0] += count

    def totals(self) -> Totals:
        counts: list[int] = []
        for read, matched, *others in zip(self.state.totals["read"][0].tolist(), *self.ended().values(), strict=True):
            counts += read, matched, read - matched - sum(others), *others
        return Totals(*counts)

    def ended(self) -> dict[str, list[int]]:
        """By fate, the predictions and the labels that wait no more. Those that do are counted with their streams."""
        return {fate: self.state.totals[fate][0].tolist() for fate in _FATES}

    def add_ended(self, ended: dict[str, list[int]]) -> None:
        for fate, counts in ended.items():
            self.state.totals[fate] += counts
            self.state.totals["read"] += counts

    def has_waiting(self, streams: np.ndarray) -> np.ndarray:
        return self.state.queues["length"][streams, : LABELS + 1].sum(axis=1) > 0

    def waiting_tickets(self) -> np.ndarray:
        """The tickets of all waiting predictions."""
        lengths = self.state.queues["length"][:, PREDICTIONS]
        streams = np.flatnonzero(lengths)
        records = shedding.members(self.state, streams, np.full(len(streams), PREDICTIONS), lengths[streams])
        return self.state.records["ticket"][records]

    def snapshot(self, streams: np.ndarray) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        """Also returns the tickets of the stored records that wait, and which of those are predictions'."""
        members = shedding.all_members(self.state, streams)
        records = self.state.records.take(members)
        waiting = records["queue"] <= LABELS
        tickets = records["ticket"][waiting]
        records["stream"] = places(streams, len(self.state.streams))[records["stream"]]
        for link in ("ticket", "chain", "earlier", "later"):
            records[link] = 0
        classes = None if self._classes is None else self._classes[members].tolist()
        stored = {"by": self._by, "streams": self.state.streams.take(streams), "records": records, "classes": classes}
        return stored, tickets, ~records["is_label"][waiting]

    def restore(self, streams: np.ndarray, stored: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Fill streams just opened. Returns the like of what `snapshot` did."""
        records = stored["records"]
        members, waiting = self._records.take(len(records)), records["queue"] <= LABELS
        tickets = self.tickets.take(int(waiting.sum()))
        self._make_room(0)
        state = self.state
        state.streams[streams] = stored["streams"]
        state.records.put(members, records)
        state.records["stream"][members] = streams[records["stream"]]
        state.records["ticket"][members[waiting]] = tickets
        insert(state, members, members[np.argsort(records["serial"], kind="stable")])
        state.totals["streams"] += _count_started(stored["streams"])
        state.totals["read"] += np.bincount(records["is_label"][~records["matched"]], minlength=2)
        if stored["classes"] or self._classes is not None:
            self._classes = self._classes or TextTable(NO_TEXTS)
            self._classes.put(members, Texts.of(stored["classes"] or [None] * len(members)), self._records.size)
        return tickets, ~records["is_label"][waiting]

    def _rows(self, events: Events, streams: np.ndarray, variants: np.ndarray, wants_number: np.ndarray) -> Rows:
        by_time, unique, time = np.full(len(events), self._by_time), events.id_given, events.ts
        version = versions(events)
        if events.pair is None:
            keys = events.id.hashes()
        else:
            paired = events.pair != 0
            keys = events.pair if paired.all() else np.where(paired, events.pair, events.id.hashes())
            by_time, unique = by_time & ~paired, unique | paired
            version[paired] = 1  # the forecaster has told new readings from repeats
        if self._by_time:
            target = np.minimum(events.ts, FOREVER - self._ahead) + self._ahead
            time = np.where(by_time & ~events.is_label, target, events.ts)
            if events.target_ts is not None:
                time = np.where(by_time & (events.target_ts != NO_TIME), events.target_ts, time)
        numeric = np.where(events.is_label, events.value == events.value, wants_number)
        columns = (streams, keys, variants, events.is_label, unique, numeric, by_time, events.ts, time, events.value)
        # One array type for each column, or numba compiles the kernel again.
        return Rows(*(c if c.flags.carray else c.copy() for c in (*columns, version)))

    def _make_room(self, rows: int) -> None:
        state, size = self.state, self._records.size
        if size > len(state.records):  # pages take memory only once written, so small stores can grow boldly
            self.state = state._replace(records=grown(state.records, size * (4 if size < 2**17 else 1)))
        if size > len(state.buckets):
            buckets = np.full(2 << size.bit_length(), NONE, np.int32)
            rehash(self.state.records, state.buckets, buckets)
            self.state = self.state._replace(buckets=buckets)
        if size + rows > len(self._changes.steps):
            self._changes = Changes.of_size(2 * (size + rows))

    def _keep_classes(self, records: np.ndarray, classes: Texts | None, streams: np.ndarray) -> None:
        """A price written as text is a class too, until its stream is known to predict numbers."""
        known, kept = self.state.streams, Texts.nulls(len(records))
        if classes is not None:
            needed = classes.given() & (known["wants_classes"][streams] | ~known["wants_numbers"][streams])
            if needed.any():
                kept, self._classes = kept.replaced(needed, classes[needed]), self._classes or TextTable(NO_TEXTS)
        if self._classes is not None:
            self._classes.put(records, kept, self._records.size)

    def _keep_limits(self) -> None:
        state, totals = self.state, self.state.totals[0]
        predictions, labels, readings, settled = totals["held"].tolist()
        limit = self._limits.max_waiting
        if predictions + labels > limit:
            discard_all(state, self._changes, shedding.to_shed(state, limit), SHED)
        limit = matching.memory_limit.py_func(self._limits, int(totals["streams"]))
        if readings + settled > limit:
            discard_all(state, self._changes, shedding.to_forget(state, limit), SHED)

    def _close_changes(self) -> np.ndarray:
        """Free the tickets and records that were let go, and return the drops."""
        changes = self._changes
        _, drops, tickets, records = changes.counts[0].item()
        self.tickets.release(changes.tickets[:tickets])
        self._records.release(changes.records[:records])
        changes.counts[0] = 0
        return changes.drops[:drops].copy()

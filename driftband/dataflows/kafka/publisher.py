"""Publishes a batch in one transaction: its journal entry, and once Kafka has that, its output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.journal import Entry, read_entries
from driftband.dataflows.kafka.output import Output
from driftband.dataflows.kafka.reader import Chunk
from driftband.dataflows.kafka.writer import Writers
from driftband.schemas.batches import Outcomes, Results


class Batch(NamedTuple):
    entry: Entry
    chunks: Sequence[Chunk]
    results: Callable[[], Results]  # works them out once, or waits for the thread that does


class Publisher:
    def __init__(self, kafka: Connection, writers: Writers) -> None:
        self._kafka, self._writers = kafka, (writers.even, writers.odd)
        # Always by today's settings, or an output that cannot be written could never be changed.
        self._output = Output(kafka)
        self.deferred: list[Outcomes] = []

    def publish(self, batch: Batch, journal_offset: int) -> None:
        """Its entry lands at or after `journal_offset`."""
        kafka, entry = self._kafka, batch.entry
        writer, value = self._writers[entry.number % 2], msgspec.json.encode(entry)

        def write() -> None:
            writer.send(kafka.journal, None, value, 0)
            results = batch.results()  # while the entry is on its way
            writer.flush()
            outcomes = [] if entry.defers_outcomes else self.deferred + results.outcomes
            self._output.send(writer, replace(results, outcomes=outcomes))

        def is_committed() -> bool:
            found = read_entries(kafka, journal_offset, kafka.end(kafka.journal), committed=True)
            return any((other.worker, other.number) == (entry.worker, entry.number) for other in found)

        writer.commit(write, is_committed)
        self.mark_published(batch)

    def mark_published(self, batch: Batch) -> None:
        """By this run or an earlier one. Outcomes that it deferred are still owed."""
        outcomes = batch.results().outcomes
        self.deferred = self.deferred + outcomes if batch.entry.defers_outcomes else []

"""One worker's streams: it cuts batches, processes them, stores snapshots, and after a crash redoes the journal."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace as replace_fields
from functools import cache, partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from driftband.dataflows.kafka.commands import CommandReader, commands_in
from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.control import Manifest
from driftband.dataflows.kafka.journal import Entry, Offsets
from driftband.dataflows.kafka.publisher import Batch, Publisher
from driftband.dataflows.kafka.ranges import Ranges
from driftband.dataflows.kafka.reader import Chunk
from driftband.dataflows.kafka.snapshots import Snapshots, load
from driftband.dataflows.kafka.topics import Position, moved, offsets_of
from driftband.dataflows.kafka.writer import Writers
from driftband.dataflows.snapshot_timer import SnapshotTimer
from driftband.errors import UserError
from driftband.formats.stored import FORMAT, DamagedState
from driftband.operators.merge import FOREVER, ROWS_HELD, Merge
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Clock, Events, Results, Source
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.commands import Command
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_ROWS_TO_OVERLAP = 10_000  # fewer are not worth the delay
# Each partition in a transaction costs the broker several requests, and it is the intervals that are waited for.
_SECONDS_BETWEEN_OUTCOMES = 0.2
_BATCHES_IN_HAND = 2  # one for each thread
_ROWS_HELD_A_PARTITION = 8_192  # even in time order, the merge holds up to two chunks of each


class Recovery(NamedTuple):
    """What the last run left of one worker."""

    manifest: Manifest
    entries: list[Entry]  # since the manifest
    published: int  # the number of the last that was committed

    @property
    def next_command(self) -> int:
        stored = self.manifest.header.get("commands", {"next": 0})
        return self.entries[-1].next_command if self.entries else stored["next"]


def unless_recovering(settings: Settings, problem: str, remedy: str) -> None:
    if not settings.state.recover:
        raise UserError(f"{problem}; {remedy}, or go on with --recover (state.recover = true)")
    log.warning("%s; going on, as state.recover is set", problem)


class Observer(Protocol):
    def on_published(self, batch: Batch) -> None: ...
    def on_snapshot(self, seconds: float, size: int) -> None: ...


class Worker:
    def __init__(
        self, kafka: Connection, writers: Writers, number: int, workers: int, observer: Observer | None = None
    ) -> None:
        self._kafka, self._writers, self._number, self._workers = kafka, writers, number, workers
        self._observer = observer
        self._snapshots = Snapshots(kafka, writers.snapshots, number, workers)
        self._publisher = Publisher(kafka, writers)
        self._processing, self._publishing = ThreadPoolExecutor(1, "processing"), ThreadPoolExecutor(1, "publishing")
        self.unfinished: deque[tuple[Batch, Future[None]]] = deque()  # each with its publication
        self._storing: Future[Manifest] | None = None
        self._timer = SnapshotTimer(kafka.settings.state.snapshot_interval, kafka.retention_seconds)
        self._streams = 0
        self._outcomes_due = 0.0

    def recover(self, recovery: Recovery, positions: dict[str, Position], settings: Settings | None) -> None:
        """Redo what was journalled, catch up with the worker that got furthest, and then take up `settings`."""
        self.manifest, entries, published = recovery
        self.positions, self._entry = self.manifest.positions, self.manifest.entry
        reached = moved(self.positions, [offset for entry in entries for offset in entry.offsets])
        gap = [
            (topic, number, at) for topic, number, at in offsets_of(positions) if at > reached[topic].offsets[number]
        ]
        changed = settings is not None and settings.output_settings() != self.manifest.settings
        if entries or gap or not changed:
            self._load(self._kafka.settings.with_output_settings(self.manifest.settings))
            self._redo(entries, published, gap)
            if changed:
                self.store()
        if settings and changed:
            self._load(settings)
            self.store(whole=True)

    def commit(
        self, chunks: Sequence[Chunk], watermark: int, clock: Clock | None, commands: CommandReader | None = None
    ) -> None:
        """A large batch of a backlog is left `unfinished`, to one thread that processes and one that publishes.

        The kernels release Python's lock, as does waiting for Kafka. So the next batch is read meanwhile.
        """
        told = commands.read() if commands else ([], self.processor.next_command)
        small, now = sum(len(chunk.events) for chunk in chunks) < _ROWS_TO_OVERLAP, time.monotonic()
        if not (defers := small and now < self._outcomes_due):
            self._outcomes_due = now + _SECONDS_BETWEEN_OUTCOMES
        batch = self._next_batch(chunks, watermark, clock, told, defers)
        if small or watermark == FOREVER:
            self.finish()
            self._publish(batch)
            self._on_published(batch)
            return
        batch = batch._replace(results=self._processing.submit(batch.results).result)
        before = self.unfinished[-1][1] if self.unfinished else None
        self.unfinished.append((batch, self._publishing.submit(self._publish, batch, before)))
        self.finish(_BATCHES_IN_HAND)

    def finish(self, most_left: int = 0) -> None:
        """Take note of the batches that have been published, and wait for more if too many are left."""
        while len(self.unfinished) > most_left or (self.unfinished and self.unfinished[0][1].done()):
            batch, published = self.unfinished.popleft()
            published.result()
            self._on_published(batch)

    def has_due(self, watermark: int) -> bool:
        """Whether the merge holds rows that may now go. Another thread may be about to add some."""
        return watermark > self.unfinished[-1][0].entry.watermark if self.unfinished else self.merge.has_due(watermark)

    def obey_up_to(self, end: int) -> None:
        """Catch up on the commands that another worker has obeyed."""
        kafka, clock = self._kafka, Clock(time.time_ns(), live=False, resumed=True)
        start = max(self.processor.next_command, kafka.topics.start(kafka.commands))
        for message in kafka.scan(kafka.commands, start, min(end, kafka.end(kafka.commands))):
            self._publish(self._next_batch([], NO_TIME, clock, (commands_in(message), (message.offset() or 0) + 1)))

    def store_if_due(self) -> None:
        """Batches go on while it is written. It becomes current in a later call."""
        if not self._storing and self._timer.is_due(self._changed_streams):
            self._resume()
            self._begin_snapshot(whole=False)
        if self._storing and self._storing.done():
            self._end_snapshot(final=False)

    def store(self, final: bool = False, whole: bool = False) -> None:
        if self._storing:
            self._end_snapshot(final=False)
        self._begin_snapshot(whole)
        self._end_snapshot(final)

    def _changed_streams(self) -> int:
        """While another thread has the processor, all are taken to have changed."""
        return self._streams if self.unfinished else len(self.processor.changed()[0])

    def _begin_snapshot(self, whole: bool) -> None:
        self.finish()
        if self._publisher.deferred:  # no snapshot holds them
            self._publish(self._next_batch([], NO_TIME, None, ([], self.processor.next_command)))
        self._timer.start()
        settings, header = self._settings.output_settings(), self.processor.header()
        manifest = replace(self._at_journal_end(), settings=settings, header=header, positions=self.positions)
        manifest.entry, (slots, gone) = self._entry, self.processor.changed()
        if whole or len(slots) or gone or manifest.positions != self.manifest.positions:
            self._storing = self._snapshots.write(manifest, self.processor, self.merge, whole)
        else:
            self._storing = Future()
            self._storing.set_result(manifest)

    def _end_snapshot(self, final: bool) -> None:
        assert self._storing
        manifest, self._storing = self._storing.result(), None
        seconds = self._timer.finish(manifest.chain[-1].streams if manifest.chain != self.manifest.chain else 0)
        self._commit_manifest(replace(manifest, final=final))
        written, self._snapshots.bytes_written = self._snapshots.bytes_written, 0
        if self._observer:
            self._observer.on_snapshot(seconds, written)

    def _resume(self) -> None:
        """A manifest that is final says that no entry follows."""
        if self.manifest.final:
            self._commit_manifest(self._at_journal_end())

    def _at_journal_end(self) -> Manifest:
        kafka = self._kafka
        journal_id, offset = kafka.topics.layouts([kafka.journal])[kafka.journal].id, kafka.end(kafka.journal)
        return replace(self.manifest, final=False, journal_id=journal_id, journal_offset=offset)

    def _commit_manifest(self, manifest: Manifest) -> None:
        before, self.manifest = self.manifest, manifest

        def write() -> None:
            self._snapshots.send_manifest(manifest)
            if manifest.side != before.side:
                self._snapshots.send_deletion(before)

        self._writers.snapshots.commit(write)

    def _load(self, settings: Settings) -> None:
        self._settings = settings
        self.processor = StreamProcessor(settings, self._workers)
        self.merge = Merge(self.processor.routing.shares)
        self.processor.restore_header(self.manifest.header)
        try:
            load(self._kafka, self.manifest, self.processor, self.merge)
        except DamagedState as error:
            unless_recovering(self._kafka.settings, str(error), "restore that topic")
            self._commit_manifest(self._snapshots.write(self.manifest, self.processor, self.merge, whole=True).result())
        self.processor.mark_stored()

    def _redo(self, entries: list[Entry], published: int, gap: Offsets) -> None:
        steps, whole = [*(entry.offsets for entry in entries), gap], True
        if not any(steps) and not entries:
            return

        def share(step: Offsets) -> list[Chunk]:
            return [chunk.split(self._workers, self.processor.routing)[self._number] for chunk in ranges.read(step)]

        with closing(Ranges(self._kafka, self._settings, self.positions, steps)) as ranges:
            for entry in entries:
                self._kafka.retry.on_wait("its state to be rebuilt")
                chunks = share(entry.offsets)
                if whole and sum(chunk.messages for chunk in chunks) != entry.messages:
                    problem = "the last run did not stop cleanly, and compaction or retention has since removed input"
                    unless_recovering(self._kafka.settings, problem, "restore those records")
                    whole = False
                batch = self._batch(entry, chunks)
                if entry.number <= published:
                    self._publisher.mark_published(batch)
                else:
                    self._publish(batch)
            if gap:
                chunks = [*share(gap), *(Chunk(*place, NO_TIME, NO_TIME) for place in gap)]
                self.commit(chunks, NO_TIME, None)
                self.finish()
        if not whole:
            self.store()

    def _next_batch(
        self,
        chunks: Sequence[Chunk],
        watermark: int,
        clock: Clock | None,
        commands: tuple[list[Command], int],
        defers_outcomes: bool = False,
    ) -> Batch:
        self._resume()
        ends = {(chunk.topic, chunk.partition): chunk.end for chunk in chunks}
        offsets = [(*place, end) for place, end in sorted(ends.items())]
        messages = sum(chunk.messages for chunk in chunks)
        entry = Entry(
            FORMAT, self._number, self._entry + 1, offsets, messages, watermark, clock, *commands, defers_outcomes
        )
        return self._batch(entry, chunks)

    def _on_published(self, batch: Batch) -> None:
        self._streams = batch.results().totals.streams
        if self._observer:
            self._observer.on_published(batch)

    def _publish(self, batch: Batch, before: Future[None] | None = None) -> None:
        if before:
            before.result()  # nothing may follow a batch that failed
        self._publisher.publish(batch, self.manifest.journal_offset)

    def _batch(self, entry: Entry, chunks: Sequence[Chunk]) -> Batch:
        self.positions, self._entry = moved(self.positions, entry.offsets), entry.number
        return Batch(entry, chunks, cache(partial(self._process, entry, chunks)))

    def _process(self, entry: Entry, chunks: Sequence[Chunk]) -> Results:
        started, processor = time.thread_time(), self.processor
        chunks = sorted(chunks, key=lambda chunk: (chunk.topic, chunk.partition))
        if filled := [chunk for chunk in chunks if len(chunk.events)]:
            events = Events.concat([chunk.events for chunk in filled])
            sources = objects(Source(chunk.topic, chunk.partition) for chunk in filled)
            self.merge.add(replace_fields(events, source=sources.repeat([len(chunk.events) for chunk in filled])))
        partitions = sum(len(position.offsets) for position in self.positions.values())
        limit = ROWS_HELD + _ROWS_HELD_A_PARTITION * partitions
        events, in_order = self.merge.release(entry.watermark, limit, processor.await_first_prediction)
        unreadable = [reject for chunk in chunks for reject in chunk.rejects]
        processor.unreadable += len(unreadable)
        with processor.inspector.lock:
            obeyed = [processor.obey(command, entry.clock.wall) for command in entry.commands if entry.clock]
            processor.next_command = entry.next_command
            results = processor.process(events, entry.clock, in_order)
        results.alerts[:0] = [alert for each in obeyed for alert in each.alerts]
        results.rejects[:0] = [reject for each in obeyed for reject in each.rejects]
        results.rejects += unreadable
        self._timer.add_work(time.thread_time() - started, entry.messages, len(unreadable))
        return results

"""One worker's streams: each batch is journalled, processed and published in one transaction."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace as replace_fields
from functools import cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from driftband.dataflows.kafka.commands import CommandReader
from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.control import Manifest
from driftband.dataflows.kafka.journal import Entry, Offsets, read_entries
from driftband.dataflows.kafka.output import Output
from driftband.dataflows.kafka.ranges import Ranges
from driftband.dataflows.kafka.reader import Chunk
from driftband.dataflows.kafka.snapshots import Snapshots, load
from driftband.dataflows.kafka.topics import Position, moved, offsets_of
from driftband.dataflows.kafka.writer import Writer
from driftband.errors import UserError
from driftband.formats.stored import FORMAT, DamagedState
from driftband.operators.merge import ROWS_HELD, Merge
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Clock, Events, Results, Source
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_ROWS_HELD_A_PARTITION = 8_192  # even in time order, the merge holds up to two chunks of each
# A snapshot is taken once a restart would redo this many times the work that it costs, and at least this much.
_WORK_TO_COST, _LEAST_WORK_SECONDS = 10, 4
_SECONDS_A_MESSAGE, _SECONDS_A_STREAM = 1.5e-6, 5e-5  # to read one again, and to store one
# Failing that it is taken at this age, or when it takes this small a share of the time.
_OLDEST_SECONDS, _AGE_TO_COST = 600, 200


class Recovery(NamedTuple):
    """What the last run left of one worker."""

    manifest: Manifest
    entries: list[Entry]  # since the manifest
    published: int  # the number of the last that was committed


def unless_recovering(settings: Settings, problem: str, remedy: str) -> None:
    if not settings.state.recover:
        raise UserError(f"{problem}; {remedy}, or go on with --recover (state.recover = true)")
    log.warning("%s; going on, as state.recover is set", problem)


class Worker:
    def __init__(self, kafka: Connection, writer: Writer, number: int, workers: int) -> None:
        self._kafka, self._writer, self._number, self._workers = kafka, writer, number, workers
        self.snapshots = Snapshots(kafka, writer, number, workers)
        # Always by today's settings, or an output that cannot be written could never be changed.
        self._output = Output(kafka.settings, writer, kafka.retry)
        self._work, self._stored_at = 0.0, time.monotonic()
        self._seconds_a_stream = _SECONDS_A_STREAM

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
    ) -> tuple[Entry, Results]:
        told = commands.read() if commands else ([], self.processor.next_command)
        ends = {(chunk.topic, chunk.partition): chunk.end for chunk in chunks}
        offsets = [(*place, end) for place, end in sorted(ends.items())]
        messages = sum(chunk.messages for chunk in chunks)
        entry = Entry(FORMAT, self._number, self._entry + 1, offsets, messages, watermark, clock, *told)
        return entry, self._publish(entry, chunks)

    def snapshot_is_due(self) -> bool:
        age, interval = time.monotonic() - self._stored_at, self._kafka.settings.state.snapshot_interval
        if age >= self._kafka.retention_seconds / 4:
            return True
        if interval is not None:
            return age >= interval.total_seconds()
        if self._work < _LEAST_WORK_SECONDS and age < _OLDEST_SECONDS:
            return False
        cost = self._seconds_a_stream * len(self.processor.changed()[0])
        return self._work >= _WORK_TO_COST * cost or age >= max(_OLDEST_SECONDS, _AGE_TO_COST * cost)

    def store(self, final: bool = False, whole: bool = False) -> None:
        started, before = time.monotonic(), self.manifest
        manifest = replace(
            before, settings=self._settings.output_settings(), positions=self.positions, entry=self._entry
        )
        slots, gone = self.processor.changed()
        if whole or len(slots) or gone or manifest.positions != before.positions:
            manifest = self.snapshots.write(manifest, self.processor, self.merge, whole)
            if streams := manifest.chain[-1].streams:
                self._seconds_a_stream = (time.monotonic() - started) / streams
        self._commit_manifest(replace(manifest, header=self.processor.header()), final)
        self._work, self._stored_at = 0.0, time.monotonic()

    def _commit_manifest(self, manifest: Manifest, final: bool) -> None:
        kafka, before = self._kafka, self.manifest
        journal_id, offset = kafka.topics.layouts([kafka.journal])[kafka.journal].id, kafka.end(kafka.journal)
        self.manifest = replace(manifest, final=final, journal_id=journal_id, journal_offset=offset)

        def write() -> None:
            self.snapshots.send_manifest(self.manifest)
            if manifest.side != before.side:
                self.snapshots.send_deletion(before)

        self._writer.commit(write)

    def _load(self, settings: Settings) -> None:
        self._settings = settings
        self.processor = StreamProcessor(settings, self._workers)
        self.merge = Merge(self.processor.routing.shares)
        self.processor.restore_header(self.manifest.header)
        try:
            load(self._kafka, self.manifest, self.processor, self.merge)
        except DamagedState as error:
            unless_recovering(self._kafka.settings, str(error), "restore that topic")
            self._commit_manifest(self.snapshots.write(self.manifest, self.processor, self.merge, whole=True), False)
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
                if entry.number <= published:
                    self._process(entry, chunks)
                else:
                    self._publish(entry, chunks)
            if gap:
                chunks = [*share(gap), *(Chunk(*place, NO_TIME, NO_TIME) for place in gap)]
                self.commit(chunks, NO_TIME, None)
        if not whole:
            self.store()

    def _publish(self, entry: Entry, chunks: Sequence[Chunk]) -> Results:
        if self.manifest.final:
            self._commit_manifest(self.manifest, final=False)
        kafka, value, results = self._kafka, msgspec.json.encode(entry), cache(lambda: self._process(entry, chunks))

        def write() -> None:
            self._writer.send(kafka.journal, None, value, 0)
            results()  # while the entry is on its way
            self._writer.flush()
            self._output.send(results())

        def is_committed() -> bool:
            found = read_entries(kafka, self.manifest.journal_offset, kafka.end(kafka.journal), committed=True)
            return any((other.worker, other.number) == (entry.worker, entry.number) for other in found)

        self._writer.commit(write, is_committed)
        return results()

    def _process(self, entry: Entry, chunks: Sequence[Chunk]) -> Results:
        started, rejects = time.monotonic(), []
        chunks = sorted(chunks, key=lambda chunk: (chunk.topic, chunk.partition))
        if filled := [chunk for chunk in chunks if len(chunk.events)]:
            events = Events.concat([chunk.events for chunk in filled])
            sources = objects(Source(chunk.topic, chunk.partition) for chunk in filled)
            self.merge.add(replace_fields(events, source=sources.repeat([len(chunk.events) for chunk in filled])))
        for chunk in chunks:
            rejects += chunk.rejects
        self.processor.unreadable += len(rejects)
        partitions = sum(len(position.offsets) for position in self.positions.values())
        events, in_order = self.merge.release(entry.watermark, ROWS_HELD + _ROWS_HELD_A_PARTITION * partitions)
        with self.processor.inspector.lock:
            obeyed = [self.processor.obey(command, entry.clock.wall) for command in entry.commands if entry.clock]
            self.processor.next_command = entry.next_command
            results = self.processor.process(events, entry.clock, in_order)
        results.alerts[:0] = [alert for each in obeyed for alert in each.alerts]
        results.rejects[:0] = [reject for each in obeyed for reject in each.rejects]
        results.rejects += rejects
        self.positions, self._entry = moved(self.positions, entry.offsets), entry.number
        self._work += time.monotonic() - started + _SECONDS_A_MESSAGE * (entry.messages + len(rejects) * 10)
        return results

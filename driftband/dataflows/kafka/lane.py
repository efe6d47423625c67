"""The source: one lane that reads all input, merges it by event time, and journals each batch before releasing it.

It is written as a generator that yields each call's parcels. Bytewax calls it again after a snapshot only once
that epoch is durable on every worker, with all its output delivered; that moment is called a *barrier* here.

Shards are saved only at barriers. A saved shard then holds nothing unpublished, so it is safe even when Bytewax
loads it from an epoch that never completed.
"""

import contextlib
import logging
import time
import uuid
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Protocol

from bytewax.inputs import StatefulSourcePartition
from msgspec.structs import replace

from driftband.dataflows.engine import reported
from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.inputs import Inputs
from driftband.dataflows.kafka.journal import Entry, Journal, Positions, Setup
from driftband.dataflows.kafka.parcels import Parcel, split, to_every_shard
from driftband.dataflows.kafka.reader import InputLost
from driftband.dataflows.kafka.resume import entries_to_follow, has_rows, survey, unless_recovering
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.saves import Saves
from driftband.dataflows.kafka.topics import Offsets, Topics
from driftband.formats.stored import FORMAT, SHARDS
from driftband.schemas.batches import Clock, Events
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)
Script = Iterator[list[Parcel]]

_TICK_SECONDS = 0.5
_QUIET_SECONDS = 4 * _TICK_SECONDS  # a running copy would have written to the journal by then
_UNWATCHED_SECONDS = 10


class Host(Protocol):
    """The process in which the lane runs."""

    def on_input(self, lag: int, unreadable: int) -> None: ...
    def on_snapshot(self, seconds: float) -> None: ...


class Lane(StatefulSourcePartition[Parcel, Any]):
    _entry: Entry  # the latest
    _setup: Setup

    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        topics: Topics,
        retry: Retry,
        host: Host,
        until_caught_up: bool,
    ) -> None:
        self._settings, self._clients, self._topics, self._retry = settings, clients, topics, retry
        self._host, self._until_caught_up = host, until_caught_up
        self._journal, self._opened = Journal(settings.name, clients, topics, retry), time.monotonic()
        self._inputs: Inputs | None = None
        self._ends: Offsets | None = None
        self._at_barrier, self._durable = False, 0
        self._epoch_ended: float | None = None
        self._saving, self._copying = (0, 0.0)  # the shards handed over in this epoch, and the seconds that took

    @reported
    def resume(self, stored: Any) -> None:
        self._saves = Saves(self._settings.state.snapshot_interval, stored)
        self._script = self._run()

    @reported
    def next_batch(self) -> list[Parcel]:
        if self._epoch_ended is not None:
            self._on_durable(time.monotonic() - self._epoch_ended)
        parcels = next(self._script)
        self._at_barrier &= not parcels
        return [parcel._replace(loaded=self._saves.loaded[parcel.shard]) for parcel in parcels]

    def snapshot(self) -> Any:
        self._epoch_ended = time.monotonic()
        return self._saves.snapshot()

    def _on_durable(self, waited: float) -> None:
        self._at_barrier, self._epoch_ended = True, None
        self._durable = max(self._durable, self._saves.seen)
        if self._saving:
            self._saves.finished(self._saving, self._copying + waited)
            self._host.on_snapshot(self._copying + waited)
            self._saving = 0

    def _barrier(self) -> Script:
        while not self._at_barrier:
            yield []

    def _run(self) -> Script:
        state, decisive = self._settings.state, self._settings.decisive()
        entries = entries_to_follow(self._settings, self._saves.bookmark, self._journal, self._topics)
        if entries:
            yield from self._barrier()  # by which every shard is loaded
            yield from self._take_over(entries)
        else:
            self._entry = Entry(
                format=FORMAT,
                pipeline=uuid.uuid4().hex,
                offset=0,
                number=0,
                durable=0,
                positions={},
                topic_ids={},
                unreadable=0,
            )
            self._at_barrier = True
        setup = next((entry.setup for entry in reversed(entries) if entry.setup), None)
        if (setup and setup.settings != decisive) or (state.warm_start and not self._saves.bookmark):
            # Settings that do not fit must stop the run before the journal has committed to them.
            yield to_every_shard(self._entry, decisive)
            yield from self._barrier()
        self._start()
        if not self._saves.bookmark or state.recover:
            yield from self._barrier()
            yield from self._save(SHARDS)
            if entries or state.warm_start:
                yield from self._barrier()  # the journal alone could not rebuild this state
        yield from self._serve()
        yield from self._finish()

    def _take_over(self, entries: list[Entry]) -> Script:
        """Claim the journal, and repeat the batches since the oldest save."""
        self._entry, self._durable = entries[-1], max(self._durable, entries[-1].durable)
        if not self._entry.last:
            time.sleep(max(0, self._opened + _QUIET_SECONDS - time.monotonic()))
        self._journal.refuse_if_written_to()
        self._append(self._entry.positions)  # from here on, any other copy is fenced
        if (setup := entries[0].setup) is None:
            return
        marks = setup.marks
        for previous, entry in pairwise(entries):
            batch: tuple[Events, list[Any]] = Events.empty(), []
            if entry.setup:
                setup, marks = entry.setup, entry.setup.marks | marks
                self._close_inputs()
            elif has_rows(previous, entry):
                if self._inputs is None:
                    then = self._settings.as_decided(setup.settings)
                    self._inputs = Inputs(then, self._clients, self._retry, previous.positions, None)
                with contextlib.suppress(InputLost):
                    batch = self._inputs.repeat_batch(entry.positions)
                if (len(batch[0]), len(batch[1])) != (entry.rows, entry.unreadable - previous.unreadable):
                    problem = "the last run did not stop cleanly, and compaction or retention has since removed input"
                    unless_recovering(self._settings, problem, "restore those records")
                    return
            yield split(entry, setup.settings, *batch, marks)

    def _start(self) -> None:
        self._close_inputs()
        self._setup, positions = survey(self._settings, self._topics, self._entry)
        if self._until_caught_up:
            self._ends = self._ends or self._topics.ends(self._setup.inputs)
        self._append(positions, setup=self._setup)
        self._inputs = Inputs(self._settings, self._clients, self._retry, positions, self._ends)

    def _serve(self) -> Script:
        """Release batches until asked to stop."""
        next_tick, last_clock, last_rows = 0.0, -float("inf"), time.monotonic()
        log.info("running")
        while not self._retry.stop_requested:
            if self._at_barrier:
                yield from self._between_epochs()
                continue
            assert self._inputs
            try:
                events, rejects = self._inputs.next_batch()
            except InputLost:
                self._start()
                continue
            now, caught_up = time.monotonic(), self._inputs.caught_up
            resumed, finished = now - last_clock > _UNWATCHED_SECONDS, caught_up and self._until_caught_up
            if tick := now >= next_tick or finished:
                next_tick = now + _TICK_SECONDS
                self._host.on_input(self._inputs.lag, self._entry.unreadable + len(rejects))
            if not (tick or len(events) or rejects):
                if now - last_rows > 1:
                    time.sleep(0.008)  # Bytewax would poll every millisecond
                yield []
                continue
            clock = Clock(time.time_ns(), caught_up and not self._until_caught_up, resumed)
            self._append(self._inputs.positions, len(events), len(rejects), clock=clock, tick=tick)
            last_clock, last_rows = now, now if len(events) else last_rows
            yield split(self._entry, self._setup.settings, events, rejects)
            if finished:
                return

    def _between_epochs(self) -> Script:
        assert self._inputs
        self._at_barrier = False
        self._inputs.commit(self._entry.positions)
        if count := self._saves.due():
            yield from self._save(count)
        if self._topics.changed(self._setup.inputs):
            self._start()

    def _finish(self) -> Script:
        """When its input ends, Bytewax takes a snapshot of every shard by itself."""
        assert self._inputs
        yield from self._barrier()
        self._append(self._entry.positions, last=True)
        yield to_every_shard(self._entry, self._setup.settings)
        self._saves.choose(SHARDS, self._here())
        self._inputs.commit(self._entry.positions, wait=True)
        self._close_inputs()

    def _append(self, positions: Positions, rows: int = 0, rejects: int = 0, **fields: Any) -> None:
        setup = fields.get("setup")
        self._entry = Entry(
            format=FORMAT,
            pipeline=self._entry.pipeline,
            offset=0,
            number=self._entry.number + 1,
            durable=self._durable,
            positions=positions,
            topic_ids={topic: layout.id for topic, layout in setup.inputs.items()} if setup else self._entry.topic_ids,
            rows=rows,
            unreadable=self._entry.unreadable + rejects,
            **fields,
        )
        self._journal.append(self._entry)
        self._saves.note(self._entry, rows + rejects)

    def _here(self) -> Entry:
        return replace(self._entry, setup=replace(self._setup, marks=self._topics.ends(self._setup.outputs)))

    def _save(self, count: int) -> Script:
        shards = self._saves.choose(count, self._here())
        started, self._saving = time.monotonic(), len(shards)
        yield [Parcel(shard, self._entry.number, self._setup.settings, save=True) for shard in shards]
        self._copying = time.monotonic() - started

    def _close_inputs(self) -> None:
        if self._inputs:
            self._inputs.close()
        self._inputs = None

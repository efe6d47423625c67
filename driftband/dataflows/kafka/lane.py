"""The source: one lane that reads all input, merges it by event time, and journals each batch before releasing it.

It is written as a generator that yields each call's parcels. Bytewax calls it again after a snapshot only once
that epoch is durable on every worker, with all its output flushed; that moment is called a *barrier* here.
"""

import logging
import time
import uuid
from collections.abc import Iterator
from typing import Any, Protocol

import msgspec
from bytewax.inputs import StatefulSourcePartition
from confluent_kafka import KafkaException
from msgspec.structs import replace

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.inputs import InputLost, Inputs
from driftband.dataflows.kafka.journal import Entry, Journal, Positions, Setup
from driftband.dataflows.kafka.parcels import Parcel
from driftband.dataflows.kafka.patience import Patience
from driftband.dataflows.kafka.resume import Bookmark, entries_to_follow, has_rows, survey
from driftband.dataflows.kafka.schedule import SaveSchedule
from driftband.dataflows.kafka.topics import Offsets, Topics
from driftband.errors import DriftbandError
from driftband.operators.shard import SHARDS, route
from driftband.schemas.batches import Clock, Events
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings
from driftband.schemas.stored import FORMAT, seal, unseal

log = logging.getLogger(__name__)
Script = Iterator[list[Parcel]]

_TICK_SECONDS = 0.5
_QUIET_SECONDS = 4 * _TICK_SECONDS  # a running copy would have written to the journal by then
_UNWATCHED_SECONDS = 10
_STREAMS_SAVED_AT_ONCE = 60_000


class Host(Protocol):
    """The process in which the lane runs."""

    def on_input(self, lag: int, unreadable: int) -> None: ...
    def on_snapshot(self, seconds: float) -> None: ...
    def shard_size(self) -> int: ...


class Lane(StatefulSourcePartition[Parcel, Any]):
    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        topics: Topics,
        patience: Patience,
        host: Host,
        until_caught_up: bool,
    ) -> None:
        self._settings, self._clients, self._topics, self._patience = settings, clients, topics, patience
        self._host, self._until_caught_up = host, until_caught_up
        self._journal, self._opened = Journal(settings.name, clients, topics, patience), time.monotonic()
        self._schedule = SaveSchedule(settings.state.snapshot_interval)
        self._bookmark: Bookmark | None = None
        self._inputs: Inputs | None = None
        self._ends: Offsets | None = None
        self._barrier, self._durable, self._was_stored = False, 0, False
        self._epoch_ended: float | None = None
        self._saving: tuple[int, float] | None = None  # how many shards, and the seconds spent copying them
        self._entry: Entry  # the latest
        self._setup: Setup

    def resume(self, stored: Any) -> None:
        if stored is not None:
            self._bookmark = msgspec.json.decode(unseal(stored, "the source's position"), type=Bookmark)
            self._durable, self._was_stored = self._bookmark.seen, True
        self._script = self._run()

    def next_batch(self) -> list[Parcel]:
        if self._epoch_ended is not None:
            self._on_durable(time.monotonic() - self._epoch_ended)
        parcels = next(self._script)
        self._barrier &= not parcels
        return parcels

    def snapshot(self) -> Any:
        self._epoch_ended = time.monotonic()
        return self._bookmark and seal(msgspec.json.encode(self._bookmark))

    def close(self) -> None:
        if self._inputs:
            try:
                self._inputs.commit(self._entry.positions, wait=True)
            except KafkaException as error:
                log.warning(
                    "could not commit group offsets, which only lag tools need: %s", error.args[0].str()
                )
        self._close_inputs()

    def _on_durable(self, seconds: float) -> None:
        self._barrier, self._epoch_ended = True, None
        self._durable = max(self._durable, self._bookmark.seen if self._bookmark else 0)
        if self._saving:
            shards, copying = self._saving
            self._schedule.saved(shards, copying + seconds)
            self._host.on_snapshot(copying + seconds)
            self._saving = None

    def _run(self) -> Script:
        entries = entries_to_follow(self._settings, self._bookmark, self._journal, self._topics)
        if self._bookmark:
            yield from self._await_barrier()  # by which every shard is loaded
        if entries:
            self._entry, self._durable = entries[-1], max(self._durable, entries[-1].durable)
            if not self._entry.last:
                time.sleep(max(0, self._opened + _QUIET_SECONDS - time.monotonic()))
            self._journal.refuse_if_written_to()
            self._append(self._entry.positions)  # from here on, any other copy is fenced
            yield from self._follow(entries)
        setup = next((entry.setup for entry in reversed(entries) if entry.setup), None)
        if setup and setup.settings != self._settings.decisive():
            # Settings that do not fit must stop the run before the journal has committed to them.
            yield [self._parcel(shard, self._entry, self._settings.decisive()) for shard in range(SHARDS)]
            yield from self._await_barrier()
        self._start(setup, self._entry.positions if entries else {})
        if not self._bookmark or self._settings.state.recover:
            self._barrier |= not entries  # a new pipeline has no output to wait for
            yield from self._save_all()
            if entries or self._settings.state.warm_start:
                yield from self._await_barrier()  # the journal alone could not rebuild this state
        yield from self._serve()
        self._append(self._entry.positions, last=True)
        yield from self._save_all()

    def _await_barrier(self) -> Script:
        while not self._barrier:
            yield []

    def _append(self, positions: Positions, rejected: int = 0, **fields: Any) -> None:
        before = getattr(self, "_entry", None)
        self._entry = Entry(
            format=FORMAT,
            pipeline=before.pipeline if before else uuid.uuid4().hex,
            offset=0,
            number=before.number + 1 if before else 1,
            durable=self._durable,
            positions=positions,
            unreadable=rejected + (before.unreadable if before else 0),
            **fields,
        )
        self._journal.append(self._entry)
        if self._bookmark:
            self._bookmark.seen = self._entry.number

    def _parcel(self, shard: int, entry: Entry, settings: str, **contents: Any) -> Parcel:
        return Parcel(shard, entry.number, settings, self._was_stored, **contents)

    def _parcels(
        self, entry: Entry, setup: Setup, events: Events, rejects: list[Reject], marks: Offsets | None = None
    ) -> list[Parcel]:
        parts: dict[int, Events | None] = dict.fromkeys(range(SHARDS if entry.setup else bool(rejects)))
        parts |= dict.fromkeys(range(SHARDS if entry.tick else 0), Events.empty()) | dict(route(events))
        return [
            self._parcel(
                shard,
                entry,
                setup.settings,
                events=part,
                clock=entry.clock,
                marks=marks,
                rejects=[] if shard else rejects,
            )
            for shard, part in parts.items()
        ]

    def _save(self, count: int) -> Script:
        """Call at a barrier only. A saved shard then holds nothing unpublished, so it is safe even when Bytewax
        loads it from an epoch that never completed."""
        setup = replace(self._setup, marks=self._topics.ends(self._setup.outputs))
        here = replace(self._entry, setup=setup)
        self._bookmark = self._bookmark or Bookmark([here] * SHARDS, here.number)
        shards = sorted(range(SHARDS), key=lambda shard: self._bookmark.saves[shard].number)[:count]  # type: ignore[union-attr]
        for shard in shards:
            self._bookmark.saves[shard] = here
        started, self._saving = time.monotonic(), (len(shards), 0.0)
        yield [self._parcel(shard, here, setup.settings, save=True) for shard in shards]
        if self._saving:
            self._saving = len(shards), time.monotonic() - started

    def _save_all(self) -> Script:
        at_once = (
            SHARDS
            if not self._bookmark
            else min(max(_STREAMS_SAVED_AT_ONCE // self._host.shard_size(), 1), SHARDS)
        )
        for done in range(0, SHARDS, at_once):
            yield from self._await_barrier()
            yield from self._save(min(at_once, SHARDS - done))

    def _follow(self, entries: list[Entry]) -> Script:
        """Repeat the batches since the oldest save."""
        if (setup := entries[0].setup) is None:
            return
        marks = setup.marks
        for previous, entry in zip(entries, entries[1:], strict=False):
            events, rejects = Events.empty(), []
            if entry.setup:
                setup, marks = entry.setup, entry.setup.marks | marks
                self._close_inputs()
            elif has_rows(previous, entry):
                then = self._settings.as_decided(setup.settings)
                self._inputs = self._inputs or Inputs(
                    then, self._clients, self._patience, previous.positions, None
                )
                try:
                    events, rejects = self._inputs.repeat_batch(entry.positions)
                except InputLost:
                    raise DriftbandError(
                        "retention removed input while it was being read again; start again"
                    ) from None
            yield self._parcels(entry, setup, events, rejects, marks)

    def _start(self, previous: Setup | None, positions: Positions) -> None:
        self._close_inputs()
        self._setup, positions = survey(self._settings, self._topics, previous, positions)
        if self._until_caught_up:
            self._ends = self._ends or self._topics.ends(self._setup.inputs)
        self._append(positions, setup=self._setup)
        self._inputs = Inputs(self._settings, self._clients, self._patience, positions, self._ends)

    def _serve(self) -> Script:
        """Release batches until asked to stop."""
        next_tick, last_clock, last_rows = 0.0, -float("inf"), time.monotonic()
        log.info("running", extra={"pipeline": self._settings.name})
        while not self._patience.stop_requested:
            assert self._inputs
            if self._barrier:
                yield from self._after_barrier()
                continue
            try:
                events, rejects = self._inputs.next_batch()
            except InputLost:
                self._start(self._setup, self._entry.positions)
                continue
            now, caught_up, positions = time.monotonic(), self._inputs.caught_up, self._inputs.positions
            tick, finished = now >= next_tick, caught_up and self._until_caught_up
            if len(events) or rejects or tick or finished:
                live = caught_up and not self._until_caught_up
                clock = Clock(time.time_ns(), live, resumed=now - last_clock > _UNWATCHED_SECONDS)
                self._append(positions, len(rejects), clock=clock, tick=tick or clock.resumed)
                self._schedule.count(len(events) + len(rejects))
                last_clock, last_rows = now, now if len(events) else last_rows
                if tick:
                    next_tick = now + _TICK_SECONDS
                    self._host.on_input(self._inputs.lag, self._entry.unreadable)
                yield self._parcels(self._entry, self._setup, events, rejects)
                if finished:
                    return
            else:
                if now - last_rows > 1:
                    time.sleep(0.008)  # Bytewax would poll every millisecond
                yield []

    def _after_barrier(self) -> Script:
        assert self._inputs
        self._barrier = False
        self._inputs.commit(self._entry.positions)
        if count := self._schedule.due():
            yield from self._save(count)
        if self._topics.changed(self._setup.inputs):
            self._start(self._setup, self._entry.positions)

    def _close_inputs(self) -> None:
        if self._inputs:
            self._inputs.close()
        self._inputs = None

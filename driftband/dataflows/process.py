"""One process of `run`: its source and its worker, and what they say to those of the other processes.

Process 0 sends each worker its `Plan`. Then every source sends every worker chunks, at least twice a second, until it
sends `Stop`. A worker that hears `Stop` ends its own source, and stores its state once it has heard it from all.
"""

import logging
import time
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any

from driftband.dataflows.inbox import Inbox
from driftband.dataflows.kafka.commands import CommandReader
from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.publisher import Batch
from driftband.dataflows.kafka.reader import Chunk, InputLost
from driftband.dataflows.kafka.topics import Layout, offsets_of
from driftband.dataflows.kafka.writer import Writers
from driftband.dataflows.samples import Samples
from driftband.dataflows.source import Source
from driftband.dataflows.startup import Plan
from driftband.dataflows.worker import Worker
from driftband.errors import PeerLost, RegistryUnavailable
from driftband.observe.service import Service
from driftband.operators.merge import FOREVER
from driftband.schemas.batches import Clock, Results

log = logging.getLogger(__name__)

Item = tuple[str, tuple[int, Any]]  # the worker it is for, the process it is from, and what it says
_TICK_SECONDS = 0.5
_UNWATCHED_SECONDS = 10  # without a tick or a word from a peer, after which silence in the input means nothing
_BUSY_NAP, _IDLE_NAP, _IDLE_AFTER = 0.0005, 0.008, 1  # seconds
_UNJOURNALLED_BYTES = 2**19  # of chunks with nothing for this worker, before it says that it has them
_PROGRESS_SECONDS, _BACKLOG = 5, 50_000
_UNJOINED_BEFORE_WARNING = 10


class Stop(IntEnum):
    """Why. The greatest reason that any process gives decides what all of them do next."""

    TOPICS_CHANGED = 1  # they start again
    DONE = 2
    FAILED = 3


class Process:
    def __init__(
        self,
        kafka: Connection,
        number: int,
        count: int,
        service: Service,
        observers: Sequence[Callable[[Results], None]],
        start: tuple[list[Plan], Writers] | None,
    ) -> None:
        """Only process 0 has a `start`."""
        self._kafka, self._number, self._count, self._service = kafka, number, count, service
        self._observers = [service.observe, *observers]
        self._plans: list[Plan] = start[0] if start else []
        self.writers = start[1] if start else None
        self.worker: Worker | None = None
        self._source: Source | None = None
        self.failure: BaseException | None = None
        self.stops: dict[int, Stop] = {}  # by process
        self._stopping: Stop | None = None
        self.connected = self._said_stop = False
        self._heard: dict[int, float] = {}  # by process, once it reads
        self._early: list[Chunk] = []  # sent before this worker had its plan
        self._taken: list[Chunk] = []  # and not yet journalled
        self._next_word = self._next_tick = self._retry_at = 0.0
        self._last_rows = self._told = time.monotonic()
        self._clock: tuple[float, int] | None = None  # the last reading of the steady clock and of the wall's
        self._samples: Samples | None = Samples()

    def next_batch(self) -> list[Item]:
        """Called by Bytewax. No error may reach it, since it would turn that into a panic."""
        self.connected = True
        if self._said_stop:
            raise StopIteration
        if plans := self._plans:
            self._plans = []
            return [(str(worker), (self._number, plan)) for worker, plan in enumerate(plans)]
        try:
            if not self._stopping:
                return self._read()
        except InputLost:
            self._stopping = Stop.TOPICS_CHANGED
        except Exception as error:
            self._fail(error)
        self._said_stop = True
        return [(str(worker), (self._number, self._stopping)) for worker in range(self._count)]

    def write_batch(self, items: list[tuple[int, Any]]) -> None:
        """Called by Bytewax."""
        try:
            for sender, item in items:
                self._receive(sender, item)
            if self.worker and not self.failure:
                self._work(self.worker)
        except Exception as error:
            self._fail(error)

    def _fail(self, error: Exception) -> None:
        self.failure, self._stopping = self.failure or error, Stop.FAILED

    def _read(self) -> list[Item]:
        now, parts = time.monotonic(), list[Sequence[Chunk]]()
        if self._kafka.retry.stop_requested:
            self._stopping = Stop.DONE
        elif self._source and now >= self._retry_at:
            try:
                parts = self._source.read()
            except RegistryUnavailable as error:
                log.warning("waiting for the schema registry; nothing is lost meanwhile: %s", error)
                self._service.on_wait("the schema registry")
                self._retry_at = time.monotonic() + 1
        if self._source and now >= self._next_word:
            self._next_word, parts = now + _TICK_SECONDS, parts or [()] * self._count
            self._look_around(self._source, now)
        if not parts:
            if self.worker:
                self.worker.finish(len(self.worker.unfinished))
            # Bytewax's own pause goes by the wall clock, and would last as long as a step back in it.
            time.sleep(_IDLE_NAP if now - self._last_rows > _IDLE_AFTER else _BUSY_NAP)
        return [(str(worker), (self._number, chunks)) for worker, chunks in enumerate(parts)]

    def _look_around(self, source: Source, now: float) -> None:
        source.commit()
        if now > self._retry_at + _TICK_SECONDS:
            self._service.on_input(lag := source.lag)
            if lag > _BACKLOG and now > self._told + _PROGRESS_SECONDS:
                log.info("catching up: %s messages to go", f"{lag:,}", extra={"lag": lag})
                self._told = now
        if self._number == 0 and not self._bounded and self._kafka.topics.changed(self._layouts):
            self._stopping = Stop.TOPICS_CHANGED

    def _receive(self, sender: int, item: Any) -> None:
        if isinstance(item, Stop):
            self.stops[sender], self._stopping = item, self._stopping or Stop.TOPICS_CHANGED
        elif self.failure:
            return
        elif isinstance(item, Plan):
            self._begin(item)
        else:
            self._heard[sender] = time.monotonic()
            (self._inbox.add if self.worker else self._early.extend)(item)

    def _begin(self, plan: Plan) -> None:
        kafka, sides = self._kafka, self._kafka.settings.input_sides()
        self.writers = self.writers or Writers.open(kafka, plan.claim, self._number)
        worker = Worker(kafka, self.writers, self._number, self._count, self)
        worker.recover(plan.recovery, plan.positions, kafka.settings)
        self._service.adopt(worker.processor)
        self._commands = CommandReader(kafka.clients, kafka.commands, worker.processor.next_command)
        self._layouts = {t: Layout(plan.positions[t].id, len(plan.positions[t].offsets)) for t in sides}
        self._inbox, self._bounded = Inbox(sides, plan.positions, self._count), plan.ends is not None
        self._inbox.add(self._early)
        self._source, self.worker, self._early = Source(kafka, plan, self._number), worker, []
        if self._number == 0:
            log.info("running")

    def _work(self, worker: Worker) -> None:
        """Take batches for as long as any is due."""
        assert self._source
        ended = len(self.stops) == self._count
        while True:
            chunks = self._inbox.take(worker.merge.wants_predictions, everything=ended)
            self._taken += chunks
            now, watermark = time.monotonic(), self._inbox.watermark
            has_rows = any(len(chunk.events) or chunk.rejects for chunk in chunks) or worker.has_due(watermark)
            overdue = sum(chunk.size for chunk in self._taken) > _UNJOURNALLED_BYTES or (ended and self._taken)
            if has_rows or overdue or now >= self._next_tick:
                worker.commit(self._taken, watermark, self._read_clock(watermark == FOREVER), self._commands)
                self._taken, self._next_tick = [], now + _TICK_SECONDS * 0.8
                self._last_rows = now if has_rows else self._last_rows
            if not ended:
                worker.store_if_due()
            if not chunks:
                break
        if ended:
            worker.store(final=True)
            self._commands.close()
            self._source.close(offsets_of(worker.positions))
        elif self._bounded and watermark == FOREVER:
            self._stopping = self._stopping or Stop.DONE

    def _read_clock(self, at_end: bool) -> Clock:
        """Time that was not watched does not count: after a start, a wait, or a step of the wall clock."""
        before, self._clock = self._clock, (now := time.monotonic(), wall := time.time_ns())
        resumed = before is None or now - before[0] > _UNWATCHED_SECONDS
        if resumed:
            self._heard = dict.fromkeys(self._heard, now)
        elif before:
            resumed = abs((wall - before[1]) / 1e9 - (now - before[0])) > _TICK_SECONDS
        peer, heard = min(self._heard.items(), key=lambda item: item[1], default=(0, now))
        if now - heard > self._kafka.settings.http.stalled_after.total_seconds() and peer not in self.stops:
            raise PeerLost(f"process {peer} has been silent for {now - heard:.0f} s; start them all again")
        if silent := now - heard > _UNWATCHED_SECONDS:
            self._service.on_wait(f"process {peer}")
        return Clock(wall, at_end and not self._bounded and not silent, resumed)

    def on_snapshot(self, seconds: float, size: int) -> None:
        self._service.on_snapshot(seconds, size)

    def on_published(self, batch: Batch) -> None:
        if not self._source:  # it is still catching up with the other workers
            return
        self._source.advance(self._number, batch.entry.offsets)
        results = batch.results()
        for observe in self._observers:
            observe(results)
        if batch.entry.clock and batch.entry.clock.live:
            self._service.on_live()
        if samples := self._samples:
            for chunk in batch.chunks:
                samples.observe(chunk.events)
            totals = results.totals
            if totals.predictions_matched:
                self._samples = None
            elif min(totals.predictions, totals.labels) >= _UNJOINED_BEFORE_WARNING and samples.has_both:
                log.warning("so far %s", samples.nothing_joins())
                self._samples = None

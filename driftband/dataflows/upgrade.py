"""Takes in what version 0.1.0 left: eight shards in Bytewax's recovery store, and its last journal entry."""

import io
import json
import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.control import check_owner
from driftband.dataflows.kafka.ranges import Ranges
from driftband.dataflows.kafka.topics import Position, moved
from driftband.dataflows.worker import unless_recovering
from driftband.errors import UserError
from driftband.formats import stored_v2
from driftband.formats.stored import FORMAT, DamagedState
from driftband.operators.merge import Merge
from driftband.operators.processor import StreamProcessor
from driftband.operators.processor.migration import from_format_2
from driftband.schemas.batches import Events

log = logging.getLogger(__name__)

_PLACE_BITS = 16  # a row's place was its message's offset, then its index among that message's rows
_ENTRIES_SEARCHED = 1_000  # at the journal's end, where there are also requests to stop and void entries
_LATEST = (
    "SELECT ser_change, max(snap_epoch) FROM snaps WHERE step_id LIKE ? AND ser_change NOT NULL GROUP BY state_key"
)


def _stored(folder: Path, step: str) -> Iterator[Any]:
    what = f"the state folder {folder}"
    try:
        with closing(sqlite3.connect(folder / "snapshots/part-0.sqlite3")) as database:
            for value, _ in database.execute(_LATEST, [f"driftband.{step}%"]):
                if envelope := stored_v2.unpickle(io.BytesIO(value), what):
                    yield stored_v2.unseal(envelope, what)
    except sqlite3.Error as error:
        raise DamagedState(f"{what} is damaged: {error}") from None


class OldState:
    def __init__(self, kafka: Connection, entry: dict[str, Any], folder: Path | None) -> None:
        self._folder, self._unreadable, self._held = folder, entry["unreadable"], list[Events]()
        places = {(t, n): at for t, partitions in entry["positions"].items() for n, at in enumerate(partitions)}
        self.positions = {
            topic: Position(entry["topic_ids"][topic], [place >> _PLACE_BITS for place, _ in partitions])
            for topic, partitions in entry["positions"].items()
        }
        # It may have stopped within a message, and had reported the rejects of all that it had read. Those messages'
        # remaining rows go to the merge.
        step = [(*where, read) for where, (place, read) in places.items() if read > place >> _PLACE_BITS]
        with closing(Ranges(kafka, kafka.settings, self.positions, [step])) as ranges:
            for chunk in ranges.read(step):
                offsets = chunk.events.position
                own = (offsets << _PLACE_BITS) + np.arange(len(offsets)) - offsets.searchsorted(offsets)
                self._held.append(chunk.events.take(np.flatnonzero(own >= places[chunk.topic, chunk.partition][0])))
        self.positions = moved(self.positions, step)

    def fill(self, processor: StreamProcessor, merge: Merge, worker: int, workers: int) -> None:
        for index, _, _, shard in _stored(self._folder, "store") if self._folder else ():
            header, pieces = from_format_2(shard)
            if index % workers == worker:
                processor.add_totals(header | {"unreadable": 0 if index else self._unreadable})
            for piece in pieces:
                processor.restore(piece, header, worker, workers)
        for events in self._held:
            merge.add(processor.routing.route(events, workers)[worker])


def _last_entry(kafka: Connection) -> dict[str, Any] | None:
    end, last = kafka.end(kafka.journal), None
    start = max(kafka.topics.start(kafka.journal), end - _ENTRIES_SEARCHED)
    for message in kafka.scan(kafka.journal, start, end, committed=False):
        try:
            entry = json.loads(message.value() or b"")
            if entry != "stop" and (entry["format"] >= FORMAT or entry["offset"] == message.offset()):
                last = entry
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"the topic {kafka.journal} holds records that are not driftband's; set another `name`"
            ) from None
    return last


def find_old_state(kafka: Connection) -> OldState | None:
    """For a pipeline that has no state in Kafka. `None` if it is new."""
    settings, last = kafka.settings, _last_entry(kafka)
    folder = settings.state.dir
    if last and last["format"] >= FORMAT:
        problem = f"this pipeline has run before, but its state is gone from the topic {kafka.control}"
        unless_recovering(settings, f"{problem}, so it would publish everything again", "restore that topic")
        return None
    if last:
        check_owner(kafka, list(last["positions"]), None)
    try:
        bookmarks = list(_stored(folder, "read")) if (folder / "snapshots/part-0.sqlite3").exists() else []
        numbers = [number for _, number, _, _ in _stored(folder, "store")] if bookmarks else []
    except DamagedState as error:
        unless_recovering(settings, str(error), "point state.dir at a good copy")
        bookmarks = []
    if not bookmarks:
        if last:
            problem = f"this pipeline has run under version 0.1.0, but the state folder {folder} is missing or empty"
            unless_recovering(settings, problem, "point state.dir at its folder")
        return last and OldState(kafka, last, None)  # type: ignore[return-value]
    known = json.loads(bookmarks[0])["latest"]
    if not last or last["pipeline"] != known["pipeline"]:
        problem = f"the state folder {folder} does not belong to the topic {kafka.journal}"
        unless_recovering(settings, problem, "check `name`, kafka.brokers and state.dir")
    elif not last.get("last") or numbers != [last["number"]] * stored_v2.SHARDS:
        problem = f"version 0.1.0 is running, or did not stop cleanly into the state folder {folder}"
        unless_recovering(settings, problem, "run that version on its current folder and stop it with SIGTERM")
    log.info("taking the state folder %s into Kafka; afterwards it is not needed", folder)
    return OldState(kafka, last or known, folder)

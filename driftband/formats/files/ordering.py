"""Sorts a file's events by time, through a temporary file once they outgrow a little memory."""

import pickle
from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from driftband.schemas.batches import Events

PIECE_ROWS = 2_048  # about one piece of every block is in memory at once
CHUNK_ROWS = 200_000  # as many events as a block of a table in order gives
_BYTES_IN_MEMORY = 64 * 2**20


class Sorter:
    """Each batch is sorted and stored in small pieces. Taken by their first rows, the pieces are so nearly in
    order that only about one from each batch is ever held. Equal times keep the order of their lines."""

    def __init__(self) -> None:
        self._store = SpooledTemporaryFile(_BYTES_IN_MEMORY, prefix="driftband-")  # noqa: SIM115
        self._pieces: list[tuple[int, int, int]] = []  # the first row's time and line, and the place in the store

    def add(self, events: Events) -> None:
        events = _sorted(events)
        for start in range(0, len(events), PIECE_ROWS):
            self._pieces.append((int(events.ts[start]), int(events.position[start]), self._store.tell()))
            pickle.dump(events.take(slice(start, start + PIECE_ROWS)), self._store, pickle.HIGHEST_PROTOCOL)

    def __iter__(self) -> Iterator[tuple[Events, float]]:
        """Chunks in order, each with the share given so far. The events of one line stay together."""
        held, loaded = Events.empty(), list[Events]()
        with self._store:
            for done, (ts, line, place) in enumerate(sorted(self._pieces)):
                if len(loaded) * PIECE_ROWS >= max(CHUNK_ROWS, len(held)):
                    events = _sorted(Events.concat([held, *loaded]))
                    ready = np.count_nonzero((events.ts < ts) | ((events.ts == ts) & (events.position < line)))
                    held, loaded = events.take(slice(ready, None)), []
                    yield events.take(slice(ready)), done / len(self._pieces)
                self._store.seek(place)
                loaded.append(pickle.load(self._store))
        yield _sorted(Events.concat([held, *loaded])), 1.0


def _sorted(events: Events) -> Events:
    return events.take(np.lexsort((events.position, events.ts)))

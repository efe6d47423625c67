"""What an outcome repeats of its prediction, kept under the prediction's ticket while it waits."""

from typing import Any

import numpy as np

from driftband.operators.arrays import grown
from driftband.operators.join.joiner import Matches
from driftband.operators.processor.rejects import report_drops
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.notices import Reject
from driftband.schemas.texts import NO_TEXTS, Texts, TextTable
from driftband.schemas.times import numbered


class Waiting:
    def __init__(self) -> None:
        self.ids = TextTable(NO_TEXTS)
        self.series = np.empty(0, np.int32)
        self.carried: np.ndarray | None = None

    def keep(self, matches: Matches, events: Events, series: np.ndarray, size: int) -> None:
        rows, tickets = matches.rows, matches.tickets
        ids = events.id[rows]
        if matches.verdict.max() > 0:
            repeats = np.flatnonzero(matches.verdict > 0)
            ids = ids.replaced(repeats, numbered(ids[repeats], matches.verdict[repeats] + 1))
        self._put(tickets, ids, None if events.carried is None else events.carried[rows], size)
        self.series[tickets] = series[rows]

    def report(self, drops: np.ndarray, streams: np.ndarray) -> list[Reject]:
        return report_drops(drops, streams, self.ids[drops["ticket"]].tolist()) if len(drops) else []

    def snapshot(self, tickets: np.ndarray) -> dict[str, Any]:
        carried = None if self.carried is None else self.carried[tickets].tolist()
        return {"ids": self.ids[tickets].tolist(), "carried": carried}

    def restore(self, tickets: np.ndarray, stored: dict[str, Any], size: int) -> None:
        self._put(tickets, Texts.of(stored["ids"]), objects(stored["carried"]) if stored["carried"] else None, size)

    def _put(self, tickets: np.ndarray, ids: Texts, carried: np.ndarray | None, size: int) -> None:
        self.ids.put(tickets, ids, size)
        self.series = grown(self.series, size)
        if carried is not None or self.carried is not None:
            self.carried = grown(objects([]) if self.carried is None else self.carried, size, None)
            self.carried[tickets] = carried

"""What an outcome repeats of its prediction, kept under the prediction's ticket while it waits."""

from typing import Any

import numpy as np

from driftband.operators.arrays import grown
from driftband.operators.join.joiner import Matches
from driftband.operators.shard.rejects import report_drops
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.notices import Reject
from driftband.schemas.texts import Texts, TextTable
from driftband.schemas.times import numbered


class Waiting:
    def __init__(self, snapshot: dict[str, Any] | None = None) -> None:
        self.ids = TextTable(Texts.of(snapshot["ids"] if snapshot else []))
        self.series = snapshot["series"] if snapshot else np.empty(0, np.int32)
        self.carried = objects(snapshot["carried"]) if snapshot and snapshot["carried"] else None

    def keep(self, matches: Matches, events: Events, series: np.ndarray, size: int) -> None:
        rows, tickets = matches.rows, matches.tickets
        ids, self.series = events.id[rows], grown(self.series, size)
        if matches.verdict.max() > 0:
            repeats = np.flatnonzero(matches.verdict > 0)
            ids = ids.replaced(repeats, numbered(ids[repeats], matches.verdict[repeats] + 1))
        self.ids.put(tickets, ids, size)
        self.series[tickets] = series[rows]
        if events.carried is not None or self.carried is not None:
            self.carried = grown(objects([]) if self.carried is None else self.carried, size, None)
            self.carried[tickets] = None if events.carried is None else events.carried[rows]

    def report(self, drops: np.ndarray, streams: np.ndarray) -> list[Reject]:
        return report_drops(drops, streams, self.ids[drops["ticket"]].tolist()) if len(drops) else []

    def snapshot(self) -> dict[str, Any]:
        carried = None if self.carried is None else self.carried.tolist()
        return {"ids": self.ids[:].tolist(), "series": self.series.copy(), "carried": carried}

"""Loads or compiles the kernels before the first real record has to wait for them."""

import numpy as np

from driftband.operators.shard import Shard, route
from driftband.schemas.batches import Clock, Events
from driftband.schemas.settings import Settings
from driftband.schemas.texts import Texts


def rehearse(settings: Settings) -> None:
    rows = np.arange(4)
    names = Texts.of(["rehearsal"] * len(rows))
    events = Events(rows % 2 == 1, names, Texts.of_integers(rows // 2), rows >= 0, rows, rows * 1.0, rows)
    for index, part in route(events.take(events.is_label) if settings.forecast else events):
        shard = Shard(index, settings)
        shard.process(part)
        shard.process(Events.empty(), Clock(0, live=True))

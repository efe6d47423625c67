"""What the source sends to a shard."""

from collections.abc import Sequence
from typing import NamedTuple

from driftband.dataflows.kafka.journal import Entry
from driftband.dataflows.kafka.topics import Offsets
from driftband.formats.stored import SHARDS
from driftband.operators.merge import time_order
from driftband.operators.shard import route
from driftband.schemas.batches import Clock, Events
from driftband.schemas.notices import Reject


class Parcel(NamedTuple):
    shard: int
    number: int  # of the journal entry
    settings: str  # those in force for this entry
    events: Events | None = None
    clock: Clock | None = None
    rejects: Sequence[Reject] = ()
    marks: Offsets | None = None  # set when the entry is being repeated: its output may be there already
    save: bool = False
    loaded: int = 0  # the shard must have come from the state folder, with at least this entry applied


def to_every_shard(entry: Entry, settings: str) -> list[Parcel]:
    return [Parcel(shard, entry.number, settings) for shard in range(SHARDS)]


def split(
    entry: Entry, settings: str, events: Events, rejects: list[Reject], marks: Offsets | None = None
) -> list[Parcel]:
    """Every shard hears of a tick or a setup. The decoder's rejects travel with shard 0."""
    parts: dict[int, Events | None] = dict.fromkeys(range(SHARDS if entry.setup else bool(rejects)))
    parts |= dict.fromkeys(range(SHARDS if entry.tick else 0), Events.empty()) | dict(route(events, time_order(events)))
    return [
        Parcel(shard, entry.number, settings, part, entry.clock, () if shard else rejects, marks)
        for shard, part in parts.items()
    ]

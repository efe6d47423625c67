"""What the source sends to a shard."""

from collections.abc import Sequence
from typing import NamedTuple

from driftband.dataflows.kafka.topics import Offsets
from driftband.schemas.batches import Clock, Events
from driftband.schemas.notices import Reject


class Parcel(NamedTuple):
    shard: int
    number: int  # of the journal entry
    settings: str  # those in force for this entry
    stored: bool  # the shard must have been loaded from the state folder
    events: Events | None = None
    clock: Clock | None = None
    rejects: Sequence[Reject] = ()
    marks: Offsets | None = None  # set when the entry is being repeated: its output may be there already
    save: bool = False

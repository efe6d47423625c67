"""Turns the items of a user's dataflow into work for each group of streams."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from driftband.formats.decoding import Decoder
from driftband.operators.key_groups import GROUP_KEYS
from driftband.operators.processor import Routing
from driftband.schemas.batches import Clock, Events
from driftband.schemas.notices import Reject
from driftband.schemas.settings import Settings

Arrival = tuple[bool, list[Any]]  # whether they came as labels, and the items


class Work(NamedTuple):
    events: Events
    clock: Clock | None
    rejects: list[Reject]


class _Plain(NamedTuple):
    events: list[Any]
    keys: list[Any]
    rounds: list[int]


class Arrivals:
    def __init__(self, settings: Settings) -> None:
        self._decoders = Decoder(settings, ["predictions"]), Decoder(settings, ["labels"])
        self._routing = Routing.of(settings)

    def split(self, rounds: list[list[Arrival]]) -> Iterator[tuple[str, Work]]:
        """A round is what arrived together. Only within one is the order by time, so gathering changes nothing."""
        sides, clocks, rejects = (_Plain([], [], []), _Plain([], [], [])), [], []
        batches = [(Events.empty(), np.empty(0, int))]
        for number, arrivals in enumerate(rounds):
            for is_label, items in arrivals:
                plain = sides[is_label]
                if set(map(type, items)) == {dict}:
                    plain.events.extend(items)
                    plain.keys.extend([None] * len(items))
                else:
                    for item in items:
                        if isinstance(item, Events):
                            batches.append((item, np.full(len(item), number)))
                        elif isinstance(item, Clock):
                            clocks.append(item)
                        else:
                            key, event = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
                            plain.events.append(event)
                            plain.keys.append(key)
                plain.rounds.extend([number] * (len(plain.events) - len(plain.rounds)))
        for decoder, plain in zip(self._decoders, sides, strict=True):
            if plain.events:
                events, refused = decoder.from_objects(plain.events, plain.keys)
                batches.append((events, np.array(plain.rounds)[events.position]))
                rejects += [reject for _, reject in refused]

        events = Events.concat([events for events, _ in batches])
        order = np.lexsort((~events.is_label, events.ts, np.concatenate([numbers for _, numbers in batches])))
        clock = clocks[-1]._replace(resumed=any(clock.resumed for clock in clocks)) if clocks else None
        for key, part in zip(GROUP_KEYS, self._routing.route(events.take(order), len(GROUP_KEYS)), strict=True):
            if len(part) or clock or rejects:
                yield key, Work(part, clock, rejects)
                rejects = []

"""Small batches written by hand, and a pipeline with no engine."""

from collections import defaultdict

import numpy as np

from driftband.formats.encoding import plain_events
from driftband.formats.stored import SHARDS, seal, unseal
from driftband.operators.shard import Shard, route
from driftband.schemas.batches import Events, Totals
from driftband.schemas.columns import objects
from driftband.schemas.settings import parse_settings

START_MS = 1_700_000_000_000
DAY_MS = 86_400_000


def prediction(id, ms, value=0.0, stream="s", **optional):
    return {"is_label": False, "stream": stream, "id": id, "ms": ms, "value": value, **optional}


def label(id, ms, value=0.0, stream="s", **optional):
    return prediction(id, ms, value, stream, **optional) | {"is_label": True}


def batch(records):
    def column(name, kind=object):
        values = [record.get(name) for record in records]
        if kind is object:
            return objects(values) if any(value is not None for value in values) else None
        return np.array(values, kind)

    return Events(
        is_label=column("is_label", bool),
        stream=column("stream"),
        id=objects(str(START_MS + r["ms"] if r["id"] is None else r["id"]) for r in records),
        id_given=np.array([record["id"] is not None for record in records]),
        ts=(START_MS + column("ms", np.int64)) * 1_000_000,
        value=column("value", float),
        position=np.arange(len(records)),
        **{name: column(name) for name in ("model", "horizon", "classes", "probs", "carried")},
    )


class Plain:
    def __init__(self, **table):
        self.table = {"method": {"name": "aci", "step": 0.1, "warmup": 0}} | table
        self.shards = [Shard(index, parse_settings(self.table)) for index in range(SHARDS)]
        self.intervals, self.outcomes, self.alerts, self.rejects = [], [], [], []

    def feed(self, records, size=None, clock=None):
        size = size or len(records)
        for start in range(0, len(records), size):
            for index, part in route(batch(records[start : start + size])):
                results = self.shards[index].process(part, clock)
                self.intervals += [event for found in results.intervals for event in plain_events(found)]
                self.outcomes += [event for found in results.outcomes for event in plain_events(found)]
                self.alerts += results.alerts
                self.rejects += results.rejects
        return self

    def restart(self, **changes):
        settings = parse_settings(self.table | changes)
        self.shards = [Shard(s.index, settings, unseal(seal(s.snapshot()), "the test")) for s in self.shards]
        self.table |= changes
        return self

    @property
    def books(self):
        return sum((shard.books() for shard in self.shards), Totals())

    @property
    def streams(self):
        return {name for shard in self.shards for name in shard.stream_stats().stream}


def by_series(events):
    """Order holds within a series, not between them."""
    grouped = defaultdict(list)
    for event in events:
        grouped[event["stream"], event.get("model"), event.get("horizon")].append(event)
    return grouped

"""Small batches written by hand, and a pipeline with no engine."""

from collections import defaultdict

import numpy as np

from driftband.formats.encoding import plain_events
from driftband.formats.stored import decode, encode
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Events, Totals
from driftband.schemas.columns import NO_TIME, objects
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
        ts_from_kafka=column("ts_from_kafka", bool),
        target_ts=np.array([(START_MS + r["target"]) * 1_000_000 if "target" in r else NO_TIME for r in records]),
        **{name: column(name) for name in ("model", "horizon", "classes", "probs", "carried")},
    )


class Plain:
    def __init__(self, workers=1, **table):
        self.table = {"method": {"name": "aci", "step": 0.1, "warmup": 0}} | table
        self.processors = [StreamProcessor(parse_settings(self.table)) for _ in range(workers)]
        self.stored = [[] for _ in self.processors]
        self.intervals, self.outcomes, self.alerts, self.rejects = [], [], [], []

    def feed(self, records, size=None, clock=None):
        size = size or len(records)
        for start in range(0, len(records), size):
            parts = self.processors[0].routing.route(batch(records[start : start + size]), len(self.processors))
            for processor, part in zip(self.processors, parts, strict=True):
                results = processor.process(part, clock)
                self.intervals += [event for found in results.intervals for event in plain_events(found)]
                self.outcomes += [event for found in results.outcomes for event in plain_events(found)]
                self.alerts += results.alerts
                self.rejects += results.rejects
        return self

    def store(self):
        """Add what has changed to each processor's snapshots."""
        for processor, chain in zip(self.processors, self.stored, strict=True):
            slots, gone = processor.changed()
            chain.append(encode([gone, list(processor.snapshot(slots))]))
            processor.mark_stored()
        return self

    def restart(self, workers=None, **changes):
        count, headers = workers or len(self.processors), [encode(p.header()) for p in self.store().processors]
        processors = [StreamProcessor(parse_settings(self.table | changes)) for _ in range(count)]
        for number, processor in enumerate(processors):
            for old, header in enumerate(decode(header, "the test") for header in headers):
                if old % count == number:
                    (processor.add_totals if workers else processor.restore_header)(header)
                for gone, pieces in (decode(snapshot, "the test") for snapshot in self.stored[old]):
                    processor.remove(gone)
                    for piece in pieces:
                        processor.restore(piece, header, number, count)
        self.processors, self.stored, self.table = processors, [[] for _ in processors], self.table | changes
        return self

    @property
    def totals(self):
        return sum((processor.totals() for processor in self.processors), Totals())

    @property
    def streams(self):
        return {name for processor in self.processors for name in processor.stream_stats().stream}

    @property
    def size(self):
        return sum(len(encode(list(processor.snapshot(processor.slots())))) for processor in self.processors)


def by_series(events):
    """Order holds within a series, not between them."""
    grouped = defaultdict(list)
    for event in events:
        grouped[event["stream"], event.get("model"), event.get("horizon")].append(event)
    return grouped

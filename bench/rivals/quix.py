"""Quix Streams with its RocksDB state store and changelog, at least once. Arguments: BROKERS NAME PAIRS."""

import sys
import tempfile

from quixstreams import Application

from bench.rivals.job import handle, new_state

brokers, name, pairs = sys.argv[1:4]


def calibrate(item, store):
    state = store.get("state") or new_state()
    intervals = handle(state, *item)
    store.set("state", state)
    return intervals


with tempfile.TemporaryDirectory() as folder:
    app = Application(
        brokers,
        consumer_group=name,
        auto_offset_reset="earliest",
        state_dir=folder,
        loglevel="ERROR",
        consumer_extra_config={"fetch.queue.backoff.ms": 5},
        producer_extra_config={"compression.type": "lz4"},
    )
    predictions = app.dataframe(app.topic(f"{name}.predictions")).apply(lambda event: (False, event))
    labels = app.dataframe(app.topic(f"{name}.labels")).apply(lambda event: (True, event))
    predictions.concat(labels).apply(calibrate, stateful=True, expand=True).to_topic(app.topic(f"{name}.intervals"))
    app.run(count=int(pairs), collect=False)

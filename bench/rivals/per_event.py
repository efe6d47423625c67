"""Bytewax with its own connectors and `stateful_flat_map`; no recovery, no alerts. Arguments: BROKERS NAME."""

import sys

import bytewax.operators as op
import orjson
from bytewax.connectors.kafka import KafkaSink, KafkaSinkMessage, KafkaSource
from bytewax.dataflow import Dataflow
from bytewax.testing import run_main

from bench.rivals.job import stateful

brokers, name = sys.argv[1:3]


def keyed(message):
    event = orjson.loads(message.value)
    return event["stream"], (message.topic.endswith("labels"), event)


flow = Dataflow("per_event")
topics, tuning = [f"{name}.predictions", f"{name}.labels"], {"fetch.queue.backoff.ms": 5}
messages = op.input("in", flow, KafkaSource([brokers], topics, tail=False, batch_size=1_000, add_config=tuning))
intervals = op.stateful_flat_map("cop", op.map("key", messages, keyed), stateful)
encoded = op.map("json", intervals, lambda item: KafkaSinkMessage(item[0], orjson.dumps(item[1])))
op.output("out", encoded, KafkaSink([brokers], f"{name}.intervals", add_config={"compression.type": "lz4"}))
run_main(flow)

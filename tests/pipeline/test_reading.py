"""The source's view of partitions, where timing decides."""

import json
import time

import numpy as np
from confluent_kafka import Producer

from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.inputs import Inputs
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.sink import Published
from driftband.schemas.settings import load_settings
from tests.pipeline.rig import eventually, traffic


def open_inputs(rig, ends=None):
    settings = load_settings(rig.config)
    positions = {rig.topics[side]: [(0, 0)] * 4 for side in rig.sent}
    return Inputs(settings, Clients(settings), Retry(), positions, ends)


def drain(inputs, rows):
    times = []
    eventually(
        lambda: times.extend(sorted(inputs.next_batch()[0].ts.tolist())) or (len(times) >= rows and inputs.caught_up)
    )
    return times


def test_records_past_the_chosen_end_are_left_for_the_next_run(rig):
    rig.send({"predictions": traffic(0, 10)["predictions"]}, partition=0)
    rig.send({"predictions": traffic(10, 11)["predictions"]}, partition=1)
    inputs = open_inputs(rig, {rig.topics["predictions"]: [120, 0, 0, 0], rig.topics["labels"]: [0] * 4})
    drain(inputs, 120)
    for _ in range(20):
        time.sleep(0.05)
        assert not len(inputs.next_batch()[0])
    assert inputs.positions[rig.topics["predictions"]][1] == (0, 0)
    inputs.close()


def test_a_backlog_that_builds_up_while_running_is_merged_in_time_order(rig):
    inputs = open_inputs(rig)
    drain(inputs, 0)
    rig.send(traffic(0, 1_500))
    time.sleep(1)
    times = drain(inputs, 36_000)
    inputs.close()
    assert times == sorted(times)


def test_an_open_transaction_does_not_stall_other_partitions(rig):
    inputs = open_inputs(rig)
    drain(inputs, 0)
    producer = Producer({"bootstrap.servers": rig.brokers, "transactional.id": rig.name, "log_level": 0})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(rig.topics["labels"], json.dumps({"id": 0, "value": 1}), "s")
    producer.flush(30)
    time.sleep(0.5)
    rig.send({"predictions": traffic(0, 1)["predictions"]})
    assert len(drain(inputs, 12)) == 12
    producer.commit_transaction(30)
    assert len(drain(inputs, 1)) == 1
    inputs.close()


def test_identical_messages_are_counted():
    published = Published(np.array([hash(b"a"), hash(b"b"), hash(b"b")]))
    assert published.lacks([b"a", b"b", b"a", b"c"]) == [False, False, True, True]
    assert published.lacks([b"b", b"b"]) == [False, True]

"""The source's view of partitions, where timing decides."""

import json
import time
from types import SimpleNamespace

from confluent_kafka import Producer

from driftband.dataflows import source
from driftband.dataflows.inbox import Inbox
from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.topics import Position
from driftband.operators.merge import FOREVER, Merge
from driftband.schemas.settings import load_settings
from tests.pipeline.rig import eventually, traffic


class Reading:
    """A source and the merge of its one worker."""

    def __init__(self, rig, ends=None):
        kafka = Connection(load_settings(rig.config), Retry())
        positions = {rig.topics[side]: Position("", [0] * 4) for side in rig.sent}
        self.source = source.Source(kafka, SimpleNamespace(workers=1, positions=positions, ends=ends), 0)
        self.inbox, self.merge = Inbox(kafka.settings.input_sides(), positions, 1), Merge()
        self.ends = {}

    def times(self, acknowledge=True):
        for chunks in self.source.read():
            self.inbox.add(chunks)
        for chunk in self.inbox.take(False):
            self.merge.add(chunk.events)
            self.ends[chunk.topic, chunk.partition] = chunk.end
            if acknowledge:
                self.source.advance(0, [(chunk.topic, chunk.partition, chunk.end)])
        return self.merge.release(self.inbox.watermark)[0].ts.tolist()

    def drain(self, rows):
        times = []
        eventually(lambda: times.extend(self.times()) or (len(times) >= rows and self.inbox.watermark == FOREVER))
        return times


def test_records_past_the_chosen_end_are_left_for_the_next_run(rig):
    rig.send({"predictions": traffic(0, 11)["predictions"]}, partition=0)
    rig.send({"predictions": traffic(11, 12)["predictions"]}, partition=1)
    reading = Reading(rig, {rig.topics["predictions"]: [120, 0, 0, 0], rig.topics["labels"]: [0] * 4})
    assert len(reading.drain(120)) == 120
    for _ in range(20):
        time.sleep(0.05)
        assert not reading.times()
    assert [reading.ends[rig.topics["predictions"], number] for number in (0, 1)] == [120, 0]


def test_a_backlog_that_builds_up_while_running_is_merged_in_time_order(rig):
    (reading := Reading(rig)).drain(0)
    rig.send(traffic(0, 1_500))
    time.sleep(1)
    times = reading.drain(36_000)
    assert times == sorted(times)


def test_an_open_transaction_does_not_stall_other_partitions(rig):
    (reading := Reading(rig)).drain(0)
    producer = Producer({"bootstrap.servers": rig.brokers, "transactional.id": rig.name, "log_level": 0})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(rig.topics["labels"], json.dumps({"id": 0, "value": 1}), "s")
    producer.flush(30)
    time.sleep(0.5)
    rig.send({"predictions": traffic(0, 1)["predictions"]})
    assert len(reading.drain(12)) == 12
    producer.commit_transaction(30)
    assert len(reading.drain(1)) == 1


def test_rejects_that_no_worker_has_journalled_stop_the_reading(rig, monkeypatch):
    monkeypatch.setattr(source, "_BYTES_AHEAD", 0)
    rig.send({"predictions": [json.dumps([{"val": n} for n in range(1_000)]).encode()] * 200}, partition=0)
    reading, place = Reading(rig), (rig.topics["predictions"], 0)
    eventually(lambda: reading.times(acknowledge=False) or reading.ends.get(place))
    for _ in range(20):
        time.sleep(0.02)
        reading.times(acknowledge=False)
    assert reading.ends[place] < 100
    reading.source.advance(0, [(*place, reading.ends[place])])
    eventually(lambda: reading.times() or reading.ends[place] == 200)


def test_an_offset_that_is_unknown_is_asked_for_again(rig, monkeypatch):
    topics = Connection(load_settings(rig.config), Retry()).topics
    answers = iter([-1001, -1, 7])

    def list_offsets(wanted, **_):
        offset = next(answers)
        return {partition: SimpleNamespace(result=lambda: SimpleNamespace(offset=offset)) for partition in wanted}

    monkeypatch.setattr(topics._admin, "list_offsets", list_offsets)
    assert topics.start(rig.topics["labels"]) == 7

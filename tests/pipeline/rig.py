"""One pipeline with topics of its own, driven as a user would."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

import numpy as np
import orjson
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

SIDES = ("predictions", "labels")
ROLES = (*SIDES, "intervals", "outcomes", "alerts", "rejects")
START_MS = 1_700_000_000_000
DRIFTBAND = [sys.executable, "-m", "driftband"]
INSTRUMENTED = [sys.executable, str(Path(__file__).with_name("instrumented.py"))]


def traffic(first, last, streams=12, breaks_at=None):
    """Steps `first` to `last` of every stream, by side. The noise of `sensor-0` grows at `breaks_at`."""
    sides = {side: [] for side in SIDES}
    for step in range(first, last):
        noise = np.random.default_rng(step).normal(size=streams)
        if breaks_at is not None and step >= breaks_at:
            noise[0] *= 6
        for number in range(streams):
            event = {"stream": f"sensor-{number}", "id": step, "ts": START_MS + step * 1_000}
            sides["predictions"].append(event | {"value": 20.0})
            sides["labels"].append(event | {"ts": event["ts"] + 1_000, "value": 20 + round(float(noise[number]), 3)})
    return sides


def canonical(events):
    return sorted(json.dumps(event, sort_keys=True) for event in events)


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


class Rig:
    def __init__(self, brokers, folder, partitions=None, **settings):
        self.brokers, self.folder, self.name = brokers, folder, f"test-{uuid.uuid4().hex[:8]}"
        self.topics = {role: f"{self.name}.{role}" for role in ROLES}
        self.state, self.config = folder / "state", folder / "driftband.toml"
        self.sent = {side: [] for side in SIDES}
        self.admin = AdminClient({"bootstrap.servers": brokers, "log_level": 0})
        self._producers, self.settings = {}, {}
        self.configure(**({"outcomes": "all"} | settings))
        for side, count in zip(SIDES, partitions or (None, None), strict=True):
            self.create(side, count)

    def create(self, role, partitions=None, **config):
        topic = self.topics.get(role, f"{self.name}.{role}")
        if partitions:
            self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        eventually(lambda: self.producer().list_topics(topic, timeout=10).topics[topic].partitions)

    def configure(self, **settings):
        """Keys are dotted, with `__` for the dot."""
        self.settings |= {key.replace("__", "."): value for key, value in settings.items()}
        table = {"name": self.name, "kafka.brokers": self.brokers, "state.dir": str(self.state)}
        table |= {f"topics.{role}": topic for role, topic in self.topics.items()} | self.settings
        self.config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()))

    def producer(self, partitioner="murmur2_random"):
        if partitioner not in self._producers:
            config = {"bootstrap.servers": self.brokers, "enable.idempotence": True, "log_level": 0}
            self._producers[partitioner] = Producer(config | {"partitioner": partitioner})
        return self._producers[partitioner]

    def reconnect(self):
        self._producers.clear()

    def send(self, sides, partitioner="murmur2_random", **options):
        """An event is a dict, or the raw value of a message."""
        producer = self.producer(partitioner)
        for side, events in sides.items():
            for event in events:
                if isinstance(event, dict):
                    self.sent[side].append(event)
                    producer.produce(self.topics[side], orjson.dumps(event), event["stream"], **options)
                else:
                    producer.produce(self.topics[side], event, **options)
        assert producer.flush(60) == 0

    def command(self, *flags, instrumented=False):
        return [*(INSTRUMENTED if instrumented else DRIFTBAND), "run", "--config", str(self.config), *flags]

    def attempt(self, *flags, **environment):
        command = self.command("--until-caught-up", *flags, instrumented=bool(environment))
        return subprocess.run(command, capture_output=True, text=True, timeout=300, env=os.environ | environment)

    def catch_up(self, *flags, **environment):
        done = self.attempt(*flags, **environment)
        assert done.returncode == 0, done.stderr
        return done

    def refusal(self, *flags, status=2, **environment):
        """The one line with which it stops."""
        done = self.attempt(*flags, **environment)
        assert done.returncode == status, done.stderr
        (line,) = [line for line in done.stderr.splitlines() if not line.startswith("{")]
        return line

    @contextlib.contextmanager
    def running(self, *flags, prefix=(), **environment):
        """Killed on leaving, if it is still there. Its log is at `process.log`."""
        log = self.folder / f"{uuid.uuid4().hex}.log"
        with log.open("w") as output:
            command = [*prefix, *self.command(*flags, instrumented=bool(environment))]
            options = {"env": os.environ | environment, "start_new_session": True}
            process = subprocess.Popen(command, stdout=output, stderr=output, **options)
        process.log = log
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            print(log.read_text())

    def wait_for(self, role, count):
        eventually(lambda: len(self.read(role)) >= count)

    def empty(self, *roles):
        """As retention would."""
        for topic in (self.topics.get(role, f"{self.name}.{role}") for role in roles):
            numbers = self.admin.list_topics(topic, timeout=30).topics[topic].partitions
            for future in self.admin.delete_records([TopicPartition(topic, n, -1) for n in numbers]).values():
                future.result()

    def is_replicated(self):
        topics = self.admin.list_topics(timeout=60).topics.values()
        return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

    def messages(self, topic, committed=True):
        isolation = "read_committed" if committed else "read_uncommitted"
        consumer = Consumer(
            {"bootstrap.servers": self.brokers, "group.id": "reader", "enable.partition.eof": True, "log_level": 0}
            | {"enable.auto.commit": False, "isolation.level": isolation, "fetch.wait.max.ms": 10}
        )
        unread, found = set(consumer.list_topics(topic, timeout=30).topics[topic].partitions), []
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        while unread:
            for message in consumer.consume(10_000, 0.02):
                if message.error() is None:
                    found.append(message)
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
        consumer.close()
        return found

    def read(self, role, committed=True):
        return [orjson.loads(message.value()) for message in self.messages(self.topics[role], committed)]

    def replay(self, *flags):
        """What `replay` makes of all the events sent so far."""
        files = []
        for side, events in self.sent.items():
            (self.folder / f"{side}.jsonl").write_bytes(b"".join(orjson.dumps(event) + b"\n" for event in events))
            files += [f"--{side}", self.folder / f"{side}.jsonl"]
        out = self.folder / "replayed"
        subprocess.run([*DRIFTBAND, "replay", "--config", self.config, *files, "--out", out, *flags], check=True)
        return {role: list(map(json.loads, (out / f"{role}.jsonl").read_text().splitlines())) for role in ROLES[2:]}

    def assert_equals_replay(self, roles=("intervals", "outcomes", "alerts")):
        expected = self.replay()
        for role in roles:
            assert canonical(self.read(role)) == canonical(expected[role]), role

    def assert_each_once(self):
        """For live traffic, whose intervals depend on when the labels arrived."""
        intervals, outcomes = self.read("intervals"), self.read("outcomes")
        sent = sorted((event["stream"], str(event["id"])) for event in self.sent["predictions"])
        published = {(e["stream"], e["id"]): (e["lower"], e["upper"]) for e in intervals}
        assert sorted((e["stream"], e["id"]) for e in intervals) == sent
        assert {(e["stream"], e["id"]): (e["lower"], e["upper"]) for e in outcomes} == published
        assert len(outcomes) == len(sent)

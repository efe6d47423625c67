"""Fresh topics, a load, and a timed process."""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import lz4.frame
import numpy as np
import psutil
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from bench.traffic import Shape, pairs

DRIFTBAND = [sys.executable, "-m", "driftband"]
ROLES = ("predictions", "labels", "intervals", "outcomes", "alerts", "rejects")
ON_JVM = {"OnFlink": "Flink", "OnKafkaStreams": "Kafka Streams"}


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def memory_mb(pid, field="VmRSS"):
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def measure(command, memory=None):
    """Run to the end, adding samples of its resident memory to the list `memory`."""
    with tempfile.TemporaryFile() as log:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            # Not `ru_maxrss`, which starts from this process's own.
            peak = max(peak, memory_mb(process.pid, "VmHWM"))
            if memory is not None:
                memory.append(memory_mb(process.pid))
            time.sleep(0.01)
        seconds, (_, status, usage) = time.perf_counter() - started, ended
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed: {log.read()[-2000:].decode()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak)


def rival(name, pipeline, size, commit_ms=1_000):
    """The command of one in `bench/rivals`. Those on the JVM run until they are killed."""
    if name in ON_JVM:
        return _on_jvm(name, pipeline, commit_ms)
    python = [sys.executable]
    if name == "quix":  # it pins older libraries, so it gets an environment of its own
        python = ["uv", "run", "--quiet", "--isolated", "--no-project", "--with", "quixstreams", "python"]
    return [*python, "-m", f"bench.rivals.{name}", pipeline.brokers, pipeline.name, str(size)]


def _on_jvm(main, pipeline, commit_ms):
    sources, folder = Path(__file__).parent / "rivals/jvm", pipeline.folder
    fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}/jars"]
    subprocess.run(["mvn", "-B", "-q", "-f", sources / "pom.xml", "-P", main, *fetch], check=True, capture_output=True)
    classes = ["-cp", f"{folder}/jars/*:{folder}"]
    subprocess.run(
        ["javac", "-nowarn", *classes, "-d", folder, sources / "Job.java", sources / f"{main}.java"], check=True
    )
    java = ["java", "-Xms3g", "-Xmx3g", "-XX:+UseParallelGC", *classes]
    return [*java, main, pipeline.brokers, pipeline.name, str(folder), str(commit_ms)]


class Pipeline(contextlib.AbstractContextManager):
    def __init__(self, brokers, shape=Shape()):  # noqa: B008
        self.brokers, self.shape, self.name = brokers, shape, f"bench-{uuid.uuid4().hex[:8]}"
        self.topics = {role: f"{self.name}.{role}" for role in ROLES}
        self._folder, client = tempfile.TemporaryDirectory(), {"bootstrap.servers": brokers, "log_level": 0}
        self.folder, self.admin = Path(self._folder.name), AdminClient(client)
        counts = dict(zip(ROLES, shape.partitions, strict=False))
        for created in self.admin.create_topics(
            [NewTopic(t, counts.get(r, 4)) for r, t in self.topics.items()]
        ).values():
            created.result()
        tuning = {"compression.type": "lz4", "linger.ms": 20, "queue.buffering.max.messages": 0}
        self.producer = Producer(client | tuning | {"partitioner": "murmur2_random", "enable.idempotence": True})
        settings = {"name": self.name, "kafka.brokers": brokers}
        settings |= {f"topics.{role}": topic for role, topic in self.topics.items()} | shape.settings
        config = self.folder / "driftband.toml"
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        self._snapshots_read, self._snapshot_bytes = OFFSET_BEGINNING, np.zeros(2)
        self.run = [*DRIFTBAND, "run", "--config", str(config)]
        self.catch_up = [*self.run, "--until-caught-up"]

    def load(self, first, last, sides=ROLES[:2]):
        for start in range(first, last, 200_000):
            frames = pairs(start, min(start + 200_000, last), self.shape.streams, self.shape.skewed)
            for side in sides:
                keys, values = self.shape.encode(frames[side == "labels"], side == "labels")
                for key, value in zip(keys, values, strict=True):
                    self.producer.produce(self.topics[side], value, key)
            assert self.producer.flush(120) == 0

    def count(self, role):
        """The committed messages in a topic."""
        client = {"bootstrap.servers": self.brokers, "group.id": "bench", "enable.partition.eof": True}
        with contextlib.closing(
            Consumer(client | {"enable.auto.commit": False, "fetch.queue.backoff.ms": 2})
        ) as consumer:
            consumer.assign([TopicPartition(self.topics[role], n, OFFSET_BEGINNING) for n in range(4)])
            count, ended = 0, set()
            while len(ended) < 4:
                messages = consumer.consume(100_000, 0.05)
                ends = list(filter(Message.error, messages))
                count, ended = count + len(messages) - len(ends), ended | {end.partition() for end in ends}
        return count

    def written(self, role):
        """Quicker than `count`, but transaction markers count too."""
        ends = self.admin.list_offsets({TopicPartition(self.topics[role], n): OffsetSpec.latest() for n in range(4)})
        return sum(end.result().offset for end in ends.values())

    def snapshot_bytes(self):
        """Written so far: as encoded, and compressed as Kafka holds them."""
        client = {"bootstrap.servers": self.brokers, "group.id": "bench", "enable.partition.eof": True}
        with contextlib.closing(Consumer(client | {"enable.auto.commit": False})) as consumer:
            consumer.assign([TopicPartition(f"{self.name}.snapshots", 0, self._snapshots_read)])
            while not (message := consumer.poll(60)).error():
                self._snapshots_read, value = message.offset() + 1, message.value() or b""
                self._snapshot_bytes += (len(value), len(lz4.frame.compress(value)))
        return self._snapshot_bytes.tolist()

    def __exit__(self, *_):
        own = [topic for topic in self.admin.list_topics(timeout=30).topics if self.name in topic]
        for deleted in self.admin.delete_topics(own).values():
            deleted.result()
        self._folder.cleanup()


@contextlib.contextmanager
def running(command):
    """Yields the process, and a function that tells whether it is still there and fails if it has failed."""
    with tempfile.NamedTemporaryFile() as log:
        process = psutil.Popen(command, stdout=log, stderr=log, start_new_session=True)

        def alive():
            assert not process.poll(), Path(log.name).read_text()[-2_000:]
            return process.returncode is None

        try:
            yield process, alive
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def wait_for_intervals(pipeline, alive, count):
    while pipeline.written("intervals") < count:
        assert alive()
        time.sleep(0.05)

"""Kafka brokers for the tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

ROOT = Path(__file__).resolve().parent.parent


class Broker(NamedTuple):
    address: str
    real: bool


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def can_run_local_kafka():
    return bool(shutil.which("java") and shutil.which("mvn"))


class LocalKafka:
    """`deploy/local-kafka`, which a test may stop and start again."""

    def __init__(self, folder, *arguments, port=None, controller_port=None):
        self.folder, self.port = folder, port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.command = [ROOT / "deploy/local-kafka", "--port", str(self.port), "--dir", folder]
        self.command += ["--controller-port", str(controller_port or free_port()), *arguments]

    def launch(self):
        self.folder.mkdir(exist_ok=True)
        with (self.folder / "broker.log").open("a") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output)

    def start(self):
        self.launch()
        return self.wait()

    def wait(self):
        log = self.folder / "broker.log"
        deadline = time.monotonic() + 600
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.2)
        self.stop()
        raise RuntimeError(f"Kafka did not start: {log.read_text()[-2000:]}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


@contextlib.contextmanager
def three_brokers(folder):
    """A cluster that keeps every topic on all three, and quickly notices a dead one."""
    controllers = [free_port() for _ in range(3)]
    voters = ",".join(f"{node}@127.0.0.1:{port}" for node, port in enumerate(controllers))
    shared = [f"controller.quorum.voters={voters}", "min.insync.replicas=2", "transaction.state.log.min.isr=2"]
    shared += [f"{topics}.replication.factor=3" for topics in ("default", "offsets.topic", "transaction.state.log")]
    shared += ["broker.session.timeout.ms=5000", "broker.heartbeat.interval.ms=500"]
    with contextlib.ExitStack() as stack:
        brokers = []
        for node, port in enumerate(controllers):
            flags = [word for setting in (f"node.id={node}", *shared) for word in ("--set", setting)]
            brokers.append(LocalKafka(folder / f"broker-{node}", *flags, controller_port=port))
            brokers[-1].launch()
            stack.callback(brokers[-1].stop)
        admin = AdminClient(
            {"bootstrap.servers": ",".join(broker.wait().address for broker in brokers), "log_level": 0}
        )
        while len(admin.list_topics(timeout=120).brokers) < 3:
            time.sleep(0.2)
        yield brokers


def docker_answers():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextlib.contextmanager
def best_broker(folder):
    if address := os.environ.get("DRIFTBAND_TEST_BROKERS"):
        yield Broker(address, real=True)
    elif docker_answers():
        from testcontainers.kafka import KafkaContainer

        with KafkaContainer().with_kraft().with_env("KAFKA_NUM_PARTITIONS", "4") as container:
            yield Broker(container.get_bootstrap_server(), real=True)
    elif can_run_local_kafka():
        with LocalKafka(folder) as kafka:
            yield Broker(kafka.address, real=True)
    else:
        host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (mock,) = host.list_topics(timeout=10).brokers.values()
        yield Broker(f"{mock.host}:{mock.port}", real=False)

"""The service: one process of the Kafka dataflow."""

import atexit
import contextlib
import faulthandler
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition
from bytewax.outputs import FixedPartitionedSink, StatefulSinkPartition
from bytewax.run import cli_main

from driftband.dataflows.kafka import control
from driftband.dataflows.kafka.connection import Connection
from driftband.dataflows.kafka.history import HistoryTopic
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kernels import load_kernels
from driftband.dataflows.process import Item, Process, Stop
from driftband.dataflows.startup import plan_start
from driftband.errors import PeerLost
from driftband.observe.service import Service
from driftband.operators.processor import StreamProcessor
from driftband.schemas.batches import Results
from driftband.schemas.settings import Settings

# Bytewax stops all input at the end of an epoch, for a recovery store that is not used here.
_EPOCH = timedelta(days=36_500)
_SECONDS_TO_FAIL = 10  # for the other processes to hear of a failure; one that is frozen never does
_INCIDENTS = "incidents"


class Cluster(NamedTuple):
    """Every process reads, computes and writes. Process 0 also plans the start, and delivers pages."""

    process: int = 0
    addresses: Sequence[str] = ()

    @property
    def hosts(self) -> list[str]:
        return [address.rpartition(":")[0] for address in self.addresses] or ["127.0.0.1"]


class _Reading(DynamicSource[Item], StatelessSourcePartition[Item]):
    def __init__(self, process: Process) -> None:
        self._process = process

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Reading":
        return self

    def next_batch(self) -> list[Item]:
        return self._process.next_batch()

    def next_awake(self) -> datetime:
        return datetime.fromtimestamp(0, UTC)


class _Working(FixedPartitionedSink[Any, None], StatefulSinkPartition[Any, None]):
    """Each process offers one partition, so Bytewax sends it the items keyed by its number."""

    def __init__(self, process: Process, number: int) -> None:
        self._process, self._part = process, f"{number:06}"  # partitions are sorted as text

    def list_parts(self) -> list[str]:
        return [self._part]

    def part_fn(self, item_key: str) -> int:
        return int(item_key)

    def build_part(self, step_id: str, for_part: str, resume_state: None) -> "_Working":
        return self

    def write_batch(self, values: list[Any]) -> None:
        self._process.write_batch(values)

    def snapshot(self) -> None:
        return None


class _Incidents:
    """How alerts were grouped into pages, kept in the control topic."""

    def __init__(self, kafka: Connection) -> None:
        self._kafka = kafka

    def load(self) -> bytes | None:
        stored = dict(control.records(self._kafka, committed=False)).get(_INCIDENTS)
        old = self._kafka.settings.state.dir / "live/incidents.json"  # where 0.1.0 kept them
        return stored or (old.read_bytes() if old.exists() else None)

    def save(self, value: bytes) -> None:
        control.write(self._kafka, _INCIDENTS, value)


def _execute(process: Process, cluster: Cluster, retry: Retry) -> None:
    flow, panics = Dataflow("driftband"), list[BaseException]()
    op.output("work", op.input("read", flow, _Reading(process)), _Working(process, cluster.process))
    peers = {"process_id": cluster.process, "addresses": list(cluster.addresses)} if len(cluster.hosts) > 1 else {}

    def engine() -> None:
        try:
            cli_main(flow, epoch_interval=_EPOCH, **peers)
        except BaseException as panic:
            panics.append(panic)

    (thread := threading.Thread(target=engine, name="dataflow", daemon=True)).start()
    wall = time.time()
    while thread.is_alive() and not process.failure:
        thread.join(0.2)
        before, wall = wall, time.time()
        if wall < before:
            for writer in process.writers or ():
                writer.wake()
        if retry.stop_requested and not process.connected:
            thread.join(_SECONDS_TO_FAIL)
            if not process.connected:
                os._exit(0)  # Bytewax would wait for the other processes for ever
    thread.join(_SECONDS_TO_FAIL)
    if thread.is_alive() or (panics and peers):  # Python cannot shut down around Bytewax's threads
        atexit.register(os._exit, getattr(process.failure, "exit_status", 1))
    if process.failure or panics:
        retry.stop_requested = True  # or a snapshot that waits for Kafka would keep the process alive
    if process.failure:
        raise process.failure
    if panics and not peers:
        raise panics[0]
    if panics or Stop.FAILED in process.stops.values():
        raise PeerLost("another process of this pipeline has stopped; start them all again")


def _resolves(host: str) -> bool | None:
    with contextlib.suppress(OSError):
        return bool(socket.getaddrinfo(host.strip("[]"), None))
    time.sleep(1)
    return None


def run(
    settings: Settings,
    retry: Retry,
    cluster: Cluster = Cluster(),  # noqa: B008
    *,
    until_caught_up: bool = False,
    observers: Sequence[Callable[[Results], None]] = (),
) -> StreamProcessor | None:
    """Run until `retry.stop_requested` is set, and return this process's streams."""
    faulthandler.enable(file=2)
    kafka, count, own_host = Connection(settings, retry), len(cluster.hosts), cluster.hosts[cluster.process]
    with Service(settings, cluster.process, cluster.hosts, _Incidents(kafka), HistoryTopic(kafka)) as service:
        retry.on_wait = service.on_wait
        load_kernels(settings)
        # Bytewax binds its address once, and a new pod's name may take a while to appear.
        retry.until(lambda: _resolves(own_host), f"the name {own_host} to resolve")
        while True:
            start = plan_start(kafka, count, until_caught_up) if cluster.process == 0 else None
            process = Process(kafka, cluster.process, count, service, observers, start)
            _execute(process, cluster, retry)
            if max(process.stops.values()) != Stop.TOPICS_CHANGED:
                return process.worker.processor if process.worker else None
            service.adopt(None)
            del process

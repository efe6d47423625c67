"""The service: one process of the Kafka dataflow."""

import contextlib
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import bytewax.operators as op
from bytewax.dataflow import Dataflow
from bytewax.inputs import FixedPartitionedSource
from bytewax.recovery import RecoveryConfig

from driftband.dataflows.engine import execute
from driftband.dataflows.kafka.clients import Clients
from driftband.dataflows.kafka.journal import request_stop
from driftband.dataflows.kafka.lane import Lane
from driftband.dataflows.kafka.parcels import Parcel
from driftband.dataflows.kafka.retry import Retry
from driftband.dataflows.kafka.sink import KafkaSink, Writer
from driftband.dataflows.kafka.topics import Topics
from driftband.dataflows.rehearsal import rehearse
from driftband.dataflows.state_folder import open_state_folder
from driftband.dataflows.steps import Advance, Store
from driftband.dataflows.worker import Save, Worker
from driftband.observe.service import Service
from driftband.operators.shard import SHARD_KEYS
from driftband.operators.shard.view import ShardView
from driftband.schemas.batches import Results
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)
_EPOCH = timedelta(seconds=1)
_PROGRESS_SECONDS, _BACKLOG = 5, 50_000


class Cluster(NamedTuple):
    """Process 0 reads the input and keeps the state folder; all of them compute and write."""

    process: int = 0
    addresses: Sequence[str] = ()

    @property
    def hosts(self) -> list[str]:
        return [address.rpartition(":")[0] for address in self.addresses] or ["127.0.0.1"]


class _Source(FixedPartitionedSource[Parcel, Any]):
    def __init__(self, lane: Lane | None) -> None:
        self._lane = lane

    def list_parts(self) -> list[str]:
        return ["lane"] if self._lane else []

    def build_part(self, step_id: str, for_part: str, resume_state: Any) -> Lane:
        assert self._lane
        self._lane.resume(resume_state)
        return self._lane


class _Host:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._input, self._told = (0, 0), time.monotonic()

    def on_input(self, lag: int, unreadable: int) -> None:
        self._input = lag, unreadable
        self._service.on_input(lag, unreadable, None)
        if lag > _BACKLOG and time.monotonic() > self._told + _PROGRESS_SECONDS:
            log.info("catching up: %s messages to go", f"{lag:,}", extra={"lag": lag})
            self._told = time.monotonic()

    def on_wait(self, what: str) -> None:
        self._service.on_input(*self._input, what)

    def on_snapshot(self, seconds: float) -> None:
        self._service.on_snapshot(seconds)


def _dataflow(lane: Lane | None, worker: Worker, sink: KafkaSink, process: int) -> Dataflow:
    """The names of the flow and its stateful steps are part of the state format."""
    flow = Dataflow("driftband")
    parcels = op.key_on("route", op.input("read", flow, _Source(lane)), lambda parcel: SHARD_KEYS[parcel.shard])
    advanced = op.stateful_batch("advance", parcels, lambda _: Advance(worker))
    saves = op.branch("saves", advanced, lambda keyed: isinstance(keyed[1], Save))
    stored = op.stateful_batch("store", saves.trues, lambda envelope: Store(worker, envelope))
    # Bytewax waits only for steps that lead to an output, so `store` must lead there, though it emits nothing.
    deliveries = op.merge("deliveries", saves.falses, stored)
    op.output("write", op.map("stay_local", deliveries, lambda keyed: (str(process), keyed[1])), sink)
    return flow


def _relay_stop(retry: Retry, clients: Clients, name: str) -> None:
    """Only the source can stop the dataflow cleanly, and it is in process 0."""
    while not retry.stop_requested:
        time.sleep(0.2)
    request_stop(clients, name)


def run(
    settings: Settings,
    retry: Retry,
    cluster: Cluster = Cluster(),  # noqa: B008
    *,
    until_caught_up: bool = False,
    observers: Sequence[Callable[[Results], None]] = (),
) -> dict[int, ShardView]:
    """Run until `retry.stop_requested` is set, and return this process's shards."""
    clients, worker, leads = Clients(settings), Worker(settings), cluster.process == 0
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(open_state_folder(settings.state.dir) if leads else tempfile.TemporaryDirectory())
        topics = Topics(clients, retry)
        topics.require(settings.input_sides())
        topics.create(settings.topics.outputs.values())
        service = stack.enter_context(Service(settings, cluster.process, cluster.hosts, worker.views))
        host, lane = _Host(service), None
        worker.observers, retry.on_wait = [service.observe, *observers], host.on_wait
        if leads:
            lane = Lane(settings, clients, topics, retry, host, until_caught_up)
        else:
            threading.Thread(target=_relay_stop, args=(retry, clients, settings.name), daemon=True).start()
        rehearse(settings)
        sink = KafkaSink(Writer(settings, clients, topics, retry), cluster.process, len(cluster.hosts))
        peers = {"process_id": cluster.process, "addresses": list(cluster.addresses)} if len(cluster.hosts) > 1 else {}
        flow = _dataflow(lane, worker, sink, cluster.process)
        execute(flow, epoch_interval=_EPOCH, recovery_config=RecoveryConfig(Path(str(folder))), **peers)
    return worker.views

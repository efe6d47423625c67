"""Everything that watches one process of `run`, on threads beside the dataflow."""

import contextlib
import logging
import threading
from collections.abc import Callable
from typing import Self

from driftband.errors import UserError
from driftband.observe.live.archive import HistoryStore
from driftband.observe.live.peers import Peers, is_loopback
from driftband.observe.live.pipeline import Pipeline
from driftband.observe.live.process import Process, Streams
from driftband.observe.live.server import listen
from driftband.observe.notify import IncidentStore, Notifier
from driftband.schemas.batches import Results
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_LAST_ROUND_SECONDS = 5


def _keep_running(
    stack: contextlib.ExitStack,
    name: str,
    run: Callable[[threading.Event], None],
    wake: Callable[[], None] | None = None,
) -> None:
    """On a thread of its own, until `stack` closes."""
    stop = threading.Event()
    thread = threading.Thread(target=run, args=(stop,), name=name, daemon=True)
    thread.start()
    stack.callback(thread.join, _LAST_ROUND_SECONDS)
    if wake:
        stack.callback(wake)
    stack.callback(stop.set)


class Service:
    def __init__(
        self, settings: Settings, process: int, hosts: list[str], incidents: IncidentStore, history: HistoryStore
    ) -> None:
        """`hosts` has each process's host."""
        self._settings, self._peers = settings, Peers(settings, hosts, process)
        self._own = Process(settings, process, len(hosts), history)
        self._incidents = incidents
        self._notifies = settings.notify.has_receiver
        if self._notifies and len(set(self._peers.hosts)) > 1 and is_loopback(settings.http.host):
            raise UserError(
                "process 0 delivers the alerts of all machines, so it must reach them: "
                "set http.host to an address on the cluster's private network"
            )

    def __enter__(self) -> Self:
        pipeline = Pipeline(self._settings, self._own, self._peers)
        with contextlib.ExitStack() as stack:
            server = stack.enter_context(listen(self._settings.http, pipeline))
            threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
            stack.callback(server.shutdown)
            self.address = self._peers.announce(server.server_address[1])
            stack.callback(self._peers.withdraw, self.address)
            if self._peers.process == 0:
                view_url = (self._settings.http.public_url or self.address.url).rstrip("/")
                log.info("the live view is at %s", view_url)
                if self._notifies:
                    _keep_running(stack, "notify", Notifier(self._settings, pipeline, view_url, self._incidents).run)
            _keep_running(stack, "archive", self._own.archive.run, self._own.archive.wake)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def adopt(self, streams: Streams | None) -> None:
        self._own.adopt(streams)

    def observe(self, results: Results) -> None:
        """Takes every batch, once it is published. The empty ones of an idle pipeline show that it lives."""
        self._own.observe(results)

    def on_input(self, lag: int) -> None:
        self._own.counters.on_input(lag)

    def on_live(self) -> None:
        """The batch last observed reached the end of the input."""
        self._own.counters.on_live()

    def on_wait(self, what: str) -> None:
        self._own.counters.on_wait(what)

    def on_snapshot(self, seconds: float, size: int) -> None:
        counters = self._own.counters
        counters.snapshots += 1
        counters.snapshot_seconds += seconds
        counters.snapshot_bytes += size

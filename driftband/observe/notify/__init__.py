"""Delivery of alerts to people. Process 0 follows every process's alerts, on a thread of its own."""

import logging
import threading
import time
from typing import Any, Protocol

import orjson

from driftband.observe.live.peers import Unreachable
from driftband.observe.live.pipeline import Pipeline
from driftband.observe.notify.incidents import Incidents
from driftband.observe.notify.targets import targets
from driftband.observe.notify.triage import Triage
from driftband.schemas.settings import Settings

log = logging.getLogger(__name__)

_UNDELIVERED_KEPT = 100


class IncidentStore(Protocol):
    def load(self) -> bytes | None: ...
    def save(self, value: bytes) -> None: ...


class Notifier:
    def __init__(self, settings: Settings, pipeline: Pipeline, view_url: str, store: IncidentStore) -> None:
        self._settings, self._pipeline = settings, pipeline
        self._targets = targets(settings, view_url)
        self._incident_store = store
        self._stored: Any = None
        try:
            self._incidents = Incidents(settings.notify, orjson.loads(store.load() or b"[]"), time.time())
        except (OSError, ValueError, TypeError, KeyError):
            # The workers hold the open alerts, so all that is lost is how they were grouped.
            self._incidents = Incidents(settings.notify, [], time.time())
        self._triage = Triage(settings.notify, self._incidents)
        self._behind: set[int] = set()
        self._changes = dict.fromkeys(pipeline.peers.everyone, 0)
        self._heard = dict.fromkeys(pipeline.peers.everyone, time.time())
        self._lost: set[int] = set()

    def run(self, stop: threading.Event) -> None:
        while not stop.wait(1):
            self._poll()
        self._poll(last=True)

    def _poll(self, last: bool = False) -> None:
        try:
            self._triage.set_silences(list(self._pipeline.own.silences()), time.time())
            complete = all([self._follow(process) for process in self._pipeline.peers.everyone])
            if complete and not self._behind:
                self._triage.on_caught_up(time.time(), self._latest_times)
            self._incidents.advance(time.time(), complete)
            for incident in self._incidents.all if last else []:
                incident.announce()
            self._deliver()
            self._store()
        except Exception:
            log.exception("alert delivery failed; will retry")

    def _follow(self, process: int) -> bool:
        now = time.time()
        try:
            news = self._pipeline.ask(process, "news", after=self._changes[process])
        except Unreachable as error:
            if now - self._heard[process] > self._settings.http.stalled_after.total_seconds():
                self._lost.add(process)
                self._incidents.add(_lost_process(process, "firing", error), now)
            return False
        if process in self._lost:
            self._lost.remove(process)
            self._incidents.add(_lost_process(process, "resolved"), now)
        for alert in news["alerts"]:
            self._triage.add(alert, now)
        (self._behind.discard if news["caught_up"] else self._behind.add)(process)
        self._changes[process], self._heard[process] = news["change"], now
        return bool(news["complete"])

    def _latest_times(self) -> dict[str, int]:
        answers, _ = self._pipeline.gather(self._pipeline.peers.everyone, "latest")
        return {stream: ts for answer in answers for stream, ts in answer.items()}

    def _deliver(self) -> None:
        settle = self._settings.notify.settle.total_seconds()
        for target in self._targets:
            for incident in self._incidents.all:
                if result := target.tell(incident, time.time(), settle):
                    self._pipeline.own.counters.deliveries[result] += 1
        resolved = [incident for incident in self._incidents.all if incident.resolved]
        for age, incident in enumerate(reversed(resolved)):
            if age >= _UNDELIVERED_KEPT or all(target.is_done_with(incident) for target in self._targets):
                self._incidents.all.remove(incident)
                for target in self._targets:
                    target.forget(incident)

    def _store(self) -> None:
        """So that a restart neither pages for an incident twice nor leaves it open for ever."""
        outline = [(i.id, i.count, len(i.members), i.announced, i.resolved) for i in self._incidents.all]
        if outline != self._stored:
            self._incident_store.save(orjson.dumps(self._incidents.all))
            self._stored = outline


def _lost_process(process: int, state: str, error: Exception | None = None) -> dict[str, Any]:
    """Silence from a process must not pass for health."""
    return {
        "alert_id": f"process-{process}",
        "stream": f"process {process}",
        "severity": "page",
        "state": state,
        "message": f"The alerts of process {process} cannot be delivered: {error}.",
    }

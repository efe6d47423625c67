"""Keeps recent alerts and the outcomes around them outside the process, one record a stream, for after a restart."""

import logging
import threading
import time
from typing import Any, Protocol

import numpy as np

from driftband.errors import DriftbandError
from driftband.formats.stored import pack, unpack
from driftband.observe.alert_log import AlertLog, Entry
from driftband.observe.history import History, Series
from driftband.observe.history.excerpts import excerpt
from driftband.observe.history.thinning import AROUND_ALERT, ROW
from driftband.observe.ranking import by_stream
from driftband.observe.variants import Variant
from driftband.operators.arrays import with_fields
from driftband.operators.processor.routing import Routing, owners
from driftband.schemas.notices import Alert
from driftband.schemas.texts import Texts

log = logging.getLogger(__name__)

_MOST_STREAMS = 2_000  # of all processes
_ALERTS_A_STREAM, _MOST_RECORD_BYTES = 10, 64_000
_FILL_SECONDS = 10  # between looks for the outcomes that follow an alert
_LEAST_PAUSE_SECONDS, _PAUSE_TO_WORK = 0.5, 30


class HistoryStore(Protocol):
    room: int  # bytes of one record; known after `load`

    def load(self) -> dict[str, bytes]: ...
    def save(self, records: dict[str, bytes | None]) -> None: ...


class Archive:
    """It has its own thread, which takes at most a thirtieth of a core."""

    def __init__(
        self, store: HistoryStore, alerts: AlertLog, history: History, process: int, processes: int, routing: Routing
    ) -> None:
        self._store, self._alerts, self._history = store, alerts, history
        self._process, self._processes, self._routing = process, processes, routing
        self._loaded = False
        self._change = -1  # the last of the alert log's that was dealt with
        self._saved: dict[str, tuple] = {}  # an outline of each stream's record
        self._filling: set[str] = set()
        self._due = threading.Event()

    def wake(self) -> None:
        """The streams were loaded, or an alert changed, or it is time to stop."""
        self._due.set()

    def run(self, stop: threading.Event) -> None:
        self._due.wait()
        told = ""
        while self._loaded or not stop.is_set():
            last, began = stop.is_set(), time.thread_time()
            self._due.clear()
            try:
                if not self._loaded:
                    self._load()
                    began = time.thread_time()
                self._save()
            except DriftbandError as error:
                if str(error) != told:
                    log.warning("the charts of alerts will not outlive a restart: %s", told := str(error))
            except Exception:
                log.exception("the charts of alerts could not be stored; will retry")
            if last:
                return
            if not stop.wait(max(_LEAST_PAUSE_SECONDS, _PAUSE_TO_WORK * (time.thread_time() - began))):
                self._due.wait(_FILL_SECONDS)

    def _load(self) -> None:
        records, entries, streams = self._store.load(), [], []
        own = owners(self._routing.hashes(Texts.of(list(records))), self._processes) == self._process
        for name in np.array(list(records), object)[own].tolist():
            try:
                alerts, series = _opened(records[name], name)
            except (DriftbandError, ValueError, KeyError, TypeError, AttributeError) as error:
                log.warning("ignored the stored charts of a stream: %.200s", error, extra={"stream": name})
                alerts, series = [], {}
            self._saved[name] = _outline(alerts, series)
            entries += alerts
            streams.append(series)
        self._history.restore(streams)
        self._alerts.restore(entries)
        self._loaded = True

    def _save(self) -> None:
        change = self._alerts.changes
        if change == self._change and not self._filling:
            return
        ranked = sorted(by_stream(self._alerts.entries()).items(), key=lambda item: _worth(item[1]), reverse=True)
        kept = dict(ranked[: _MOST_STREAMS // self._processes])
        names = [
            name
            for name, alerts in kept.items()
            if name in self._filling or name not in self._saved or alerts[-1].change > self._change
        ]
        records: dict[str, bytes | None] = dict.fromkeys(self._saved.keys() - kept.keys())
        outlines, filling = {}, set()
        for name, series in zip(names, self._history.select(names).by_stream(names), strict=True):
            alerts = sorted(kept[name], key=lambda entry: entry.resolved_ts is None)[-_ALERTS_A_STREAM:]
            around, complete = excerpt(series, alerts, AROUND_ALERT)
            outlines[name] = _outline(alerts, around)
            if outlines[name] != self._saved.get(name):
                records[name] = self._record(alerts, around)
            if not complete:
                filling.add(name)
        if records:
            self._store.save(records)
        self._saved = {name: outline for name, outline in self._saved.items() if name in kept} | outlines
        self._change, self._filling = change, filling

    def _record(self, alerts: list[Entry], series: Series) -> bytes | None:
        """To fit, it gives up first the far outcomes, and then the old alerts."""
        reach = AROUND_ALERT
        while alerts:
            stored = {
                "alerts": [[e.alert.model_dump(exclude_none=True), e.resolved_ts, e.resolution] for e in alerts],
                "series": list(series.items()),
            }
            if len(record := pack(stored)) <= min(self._store.room, _MOST_RECORD_BYTES):
                return record
            alerts, reach = (alerts if reach else alerts[1:]), reach * 2 // 3
            series, _ = excerpt(series, alerts, reach)
        return None


def _worth(alerts: list[Entry]) -> tuple[bool, bool, int, int]:
    severities = {entry.alert.severity for entry in alerts if entry.resolved_ts is None}
    return "page" in severities, bool(severities), alerts[-1].change, alerts[-1].alert.ts


def _outline(alerts: list[Entry], series: Series) -> tuple[Any, ...]:
    ends = {variant: int(rows["ts"][-1]) for variant, rows in series.items()}
    return {(entry.alert.alert_id, entry.resolved_ts) for entry in alerts}, ends


def _opened(record: bytes, name: str) -> tuple[list[Entry], Series]:
    stored = unpack(record, f"the record of {name!r}")
    alerts = [Entry(0, Alert(**fields), *ending) for fields, *ending in stored["alerts"]]
    return alerts, {Variant(*variant): with_fields(rows, ROW) for variant, rows in stored["series"] if len(rows)}

"""Keeps what the live view would lose in a restart.

A record holds one stream's recent alerts and the outcomes around them, or one process's causes of rejects.
"""

import logging
import re
import threading
import time
from typing import Any, Protocol

import numpy as np

from driftband.errors import DriftbandError
from driftband.formats.stored import pack, unpack
from driftband.observe.alert_log import AlertLog, Entry
from driftband.observe.causes import Causes, merged
from driftband.observe.history import History, Series
from driftband.observe.history.thinning import AROUND_ALERT, ROW
from driftband.observe.ranking import by_stream
from driftband.observe.variants import Variant
from driftband.operators.arrays import with_fields
from driftband.operators.processor.routing import Routing, owners
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings
from driftband.schemas.texts import Texts

log = logging.getLogger(__name__)

_MOST_STREAMS = 2_000  # of all processes
_ALERTS_A_STREAM, _MOST_RECORD_BYTES = 10, 64_000
_CAUSES_KEY = "\0rejects "  # and then the number of the process
_DAMAGE = DriftbandError, ValueError, KeyError, TypeError, AttributeError
_FILL_SECONDS = 10  # between looks for new rejects, and for the outcomes that follow an alert
_LEAST_PAUSE_SECONDS, _PAUSE_TO_WORK = 0.5, 30


class HistoryStore(Protocol):
    room: int  # bytes of one record; known after `load`

    def load(self) -> dict[str, bytes]: ...
    def save(self, records: dict[str, bytes | None]) -> None: ...


class Archive:
    """A process's alerts, outcomes and causes. It stores them on a thread that takes at most a thirtieth of a core."""

    def __init__(self, store: HistoryStore, process: int, processes: int, settings: Settings) -> None:
        self.alerts, self.causes = AlertLog(), Causes()
        self.history = History(settings.http.history // processes, recent_share=0.5)
        self._store, self._process, self._processes, self._routing = store, process, processes, Routing.of(settings)
        self._loaded = False
        self._change = -1  # the last of the alert log's that was dealt with
        self._saved: dict[str, tuple] = {}  # an outline of each stream's record
        self._filling: set[str] = set()
        self._saved_causes: list[dict[str, Any]] = []
        self._cause_keys: list[str] = []  # of the records that this process took over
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
                self._save_streams()
                self._save_causes()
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
        self._load_causes({key: records.pop(key) for key in list(records) if re.fullmatch(rf"{_CAUSES_KEY}\d+", key)})
        own = owners(self._routing.hashes(Texts.of(list(records))), self._processes) == self._process
        for name in np.array(list(records), object)[own].tolist():
            try:
                alerts, series = _opened(records[name], name)
            except _DAMAGE as error:
                log.warning("ignored the stored charts of a stream: %.200s", error, extra={"stream": name})
                alerts, series = [], {}
            self._saved[name] = _outline(alerts, series)
            entries += alerts
            streams.append(series)
        self.history.restore(streams)
        self.alerts.restore(entries)
        self._loaded = True

    def _load_causes(self, records: dict[str, bytes]) -> None:
        self._cause_keys = [k for k in records if int(k.removeprefix(_CAUSES_KEY)) % self._processes == self._process]
        try:
            self._saved_causes = merged(cause for k in self._cause_keys for cause in unpack(records[k], "a record"))
        except _DAMAGE as error:
            log.warning("ignored the stored causes of rejects: %.200s", error)
        self.causes.restore(self._saved_causes)

    def _save_causes(self) -> None:
        """To fit, it gives up the rarest."""
        if (causes := self.causes.plain()) == self._saved_causes:
            return
        records = (pack(causes[:count]) for count in range(len(causes), 0, -1))
        record = next(filter(self._fits, records), None)
        self._store.save(dict.fromkeys(self._cause_keys) | {f"{_CAUSES_KEY}{self._process}": record})
        self._saved_causes, self._cause_keys = causes, []

    def _fits(self, record: bytes) -> bool:
        return len(record) <= min(self._store.room, _MOST_RECORD_BYTES)

    def _save_streams(self) -> None:
        change = self.alerts.changes
        if change == self._change and not self._filling:
            return
        ranked = sorted(by_stream(self.alerts.entries()).items(), key=lambda item: _worth(item[1]), reverse=True)
        kept = dict(ranked[: _MOST_STREAMS // self._processes])
        names = [
            name
            for name, alerts in kept.items()
            if name in self._filling or name not in self._saved or alerts[-1].change > self._change
        ]
        records: dict[str, bytes | None] = dict.fromkeys(self._saved.keys() - kept.keys())
        outlines, filling = {}, set()
        for name, series in zip(names, self.history.select(names).by_stream(names), strict=True):
            alerts = sorted(kept[name], key=lambda entry: entry.resolved_ts is None)[-_ALERTS_A_STREAM:]
            around, complete = _excerpt(series, alerts, AROUND_ALERT)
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
            if self._fits(record := pack(stored)):
                return record
            alerts, reach = (alerts if reach else alerts[1:]), reach * 2 // 3
            series, _ = _excerpt(series, alerts, reach)
        return None


def _excerpt(series: Series, alerts: list[Entry], reach: int) -> tuple[Series, bool]:
    """`reach` rows on each side of where each alert began, fired and ended; and whether all of those have come."""
    found, complete = {}, bool(series)
    for variant, rows in series.items():
        own = [entry for entry in alerts if entry.concerns(variant)]
        moments = [ts for e in own for ts in (e.alert.since, e.alert.ts, e.resolved_ts) if ts is not None]
        rows, wanted = rows[np.argsort(rows["ts"], kind="stable")], np.zeros(len(rows), bool)
        for place in np.searchsorted(rows["ts"] // NS_PER_MS, moments, "right").tolist():
            wanted[max(place - reach, 0) : place + reach] = True
            complete &= place + reach <= len(rows)
        if wanted.any():
            rows["before_gap"] |= ~np.append(wanted[1:], False)
            found[variant] = rows[wanted]
    return found, complete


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

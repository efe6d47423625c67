"""The way of a batch through one shard: forecast, join, calibrate, monitor, and now and then evict."""

from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.formats.stored import SHARDS
from driftband.operators.calibration.scores import shape_problem
from driftband.operators.forecast import Forecaster
from driftband.operators.join.joiner import Join, Matches
from driftband.operators.join.matching import REJECTED
from driftband.operators.join.state import PREDICTIONS
from driftband.operators.monitors import LabelMonitor
from driftband.operators.shard.dispatch import Dispatcher
from driftband.operators.shard.rejects import LABEL_IS_NO_NUMBER, reject_row
from driftband.operators.shard.roster import Roster
from driftband.operators.shard.series import SeriesTable
from driftband.operators.shard.sweeper import Sweeper
from driftband.operators.shard.tally import Tally
from driftband.operators.shard.waiting import Waiting
from driftband.schemas.batches import Clock, Events, Results, StreamStats, Totals
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings

_NEVER = 2**62


class Shard:
    """Deterministic: the same events and clocks give the same results and the same state."""

    def __init__(self, index: int, settings: Settings, snapshot: dict[str, Any] | None = None) -> None:
        stored, alerts = snapshot or {}, settings.alerts
        if stored.get("join_by", settings.join.by) != settings.join.by:
            raise UserError(
                f'the stored state was joined with join.by = "{stored["join_by"]}"; '
                "set it back, or start a new pipeline with another `name` and state.dir"
            )
        self.index, self._settings, self._forecaster = index, settings, None
        if settings.forecast:
            self._forecaster = Forecaster(settings.forecast, stored.get("forecaster"), ahead=settings.join.ahead)
            # Our own predictions cannot have the wrong ids, however long their horizon keeps labels unmatched.
            alerts = alerts.model_copy(update={"unmatched_labels": _NEVER})
        self._streams = Roster(stored.get("streams"))
        self._series = SeriesTable(settings, stored.get("series"))
        self._join = Join(settings.join, SHARDS, stored.get("join"))
        self._waiting = Waiting(stored.get("waiting"))
        self._labels = LabelMonitor(alerts, stored.get("labels"))
        self._tally = Tally(stored.get("tally"))
        self._dispatcher = Dispatcher(self._series, self._waiting, self._tally)
        parts = self._streams, self._series, self._join, self._waiting, self._labels
        self._sweeper = Sweeper(settings.state, *parts, stored.get("sweeper", {}))
        if len(self._streams):
            self._open(self._streams.held(), known=stored)

    def process(self, events: Events, clock: Clock | None = None) -> Results:
        results, start, size = Results(self.index, Totals()), 0, len(events)
        while start < size:
            count = min(size - start, self._sweeper.rows_to_go)
            self._advance(events if count == size else events.take(slice(start, start + count)), clock, results)
            self._sweeper.count(count, clock, results)
            start += count
        if not size:
            none = events.is_label
            results.alerts += self._labels.observe(none.astype(np.int32), events.ts, none, none, clock, self._name)
            self._sweeper.count(0, clock, results)
        results.books = self.books()
        return results

    def books(self) -> Totals:
        books = self._join.books()
        books.streams, books.streams_evicted = len(self._streams), self._sweeper.progress.evicted
        return books

    def stream_stats(self) -> StreamStats:
        store, tally = self._join.state, self._tally.rows
        slots = self._streams.held()
        slots = slots[slots < min(len(store.streams), len(tally))]  # another thread may be opening more
        streams, tally = store.streams[slots], tally[slots]
        return StreamStats(
            stream=self._streams.names[slots],
            predictions=streams["predictions"],
            labels=streams["labels"],
            matched=tally["matched"],
            waiting=store.queues["length"][slots, PREDICTIONS],
            judged=tally["judged"],
            covered=tally["covered"],
            level=np.where(tally["matched"] > 0, tally["level"], self._settings.levels[0]),
            mean_width=np.where(tally["finite"] > 0, tally["mean_width"], np.nan),
            last_ts=streams["ts"],
        )

    def open_alerts(self) -> list[Alert]:
        of_series = [alert for track in self._series.tracks for alert in track.monitors.open_alerts()]
        return self._labels.open_alerts() + of_series

    def calibration(self) -> dict[str, Any]:
        """The part of a snapshot that another pipeline can begin from. That one never fired our open alerts."""
        learnt = self._learnt()
        for track in learnt["series"]["tracks"]:
            track["monitors"]["incidents"] = []
        return learnt

    def snapshot(self) -> dict[str, Any]:
        return self._learnt() | {
            "forecaster": self._forecaster and self._forecaster.snapshot(),
            "join": self._join.snapshot(),
            "join_by": self._settings.join.by,
            "waiting": self._waiting.snapshot(),
            "labels": self._labels.snapshot(),
            "tally": self._tally.rows.copy(),
        }

    def _learnt(self) -> dict[str, Any]:
        return {
            "streams": self._streams.snapshot(),
            "series": self._series.snapshot(),
            "sweeper": self._sweeper.snapshot(),
        }

    def _name(self, stream: int) -> str:
        return self._streams.names[stream]

    def _open(self, streams: np.ndarray, known: dict[str, Any]) -> None:
        """Start streams afresh in every part that does not have them `known`."""
        if not known.get("series"):
            self._series.open_streams(streams)
        if self._forecaster and not known.get("forecaster"):
            self._forecaster.open(streams)
        if not known.get("join"):
            for part in (self._join, self._labels, self._tally):
                part.open(streams)

    def _advance(self, events: Events, clock: Clock | None, results: Results) -> None:
        shape = self._series.shapes(events)
        if shape.min() < 0:
            unfit = np.flatnonzero(shape < 0).tolist()
            results.rejects += [reject_row(events, row, shape_problem(shape[row])) for row in unfit]
            self._join.count_rejected_predictions(len(unfit))
            events, shape = events.take(shape >= 0), shape[shape >= 0]
        names, numbers = events.stream.distinct()
        slots, new = self._streams.find(names.tolist())
        if len(new):
            self._open(new, known={})
        self._streams.touch(slots)
        streams = slots[numbers]
        if self._forecaster:
            events, streams = self._forecaster.expand(events, streams)
            shape = np.zeros(len(events), np.int8)
        series = self._series.find(events, streams, shape)
        for matches in self._join.match(events, streams, *self._series.traits(series)):
            self._waiting.keep(matches, events, series, self._join.tickets.size)
            self._dispatcher.calibrate(matches, events, results)
            self._watch_labels(matches, events, streams, clock, results)
            results.rejects += self._waiting.report(matches.drops, self._streams.names)

    def _watch_labels(
        self, matches: Matches, events: Events, streams: np.ndarray, clock: Clock | None, results: Results
    ) -> None:
        matched = np.zeros(len(matches.verdict), bool)
        matched[matches.step_row[matches.learn]] = True
        columns = [streams[matches.rows], events.ts[matches.rows], events.is_label[matches.rows], matched]
        if matches.verdict.min() < 0:
            rejected = np.flatnonzero(matches.verdict == REJECTED) + matches.rows.start
            results.rejects += [reject_row(events, row, LABEL_IS_NO_NUMBER) for row in rejected.tolist()]
            columns = [column[matches.verdict >= 0] for column in columns]
        slots, ts, is_label, matched = columns
        results.alerts += self._labels.observe(slots, ts, is_label, matched, clock, self._name)

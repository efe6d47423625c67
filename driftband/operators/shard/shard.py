"""The way of a batch through one shard: forecast, join, calibrate, monitor, and now and then evict."""

from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown
from driftband.operators.calibration.bank import shape_problem
from driftband.operators.forecast import Forecaster
from driftband.operators.join.joiner import Join, Matches
from driftband.operators.join.matching import REJECTED
from driftband.operators.join.store import LABELS, PREDICTIONS
from driftband.operators.monitors import LabelMonitor
from driftband.operators.shard.rejects import LABEL_IS_NO_NUMBER, reject_row, report_drops
from driftband.operators.shard.roster import Roster
from driftband.operators.shard.routing import SHARDS
from driftband.operators.shard.series import SeriesTable
from driftband.operators.shard.sweeping import Sweeps
from driftband.operators.shard.tally import TALLY, add_to_tally
from driftband.operators.shard.track import Echo, Track
from driftband.operators.shard.waiting import Waiting
from driftband.operators.steps import Steps
from driftband.schemas.batches import Books, Clock, Events, Results, Standings
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings

_ROWS_BETWEEN_SWEEPS = 16_384


class Shard:
    """Deterministic: the same events and clocks give the same results and the same state."""

    def __init__(self, index: int, settings: Settings, snapshot: dict[str, Any] | None = None) -> None:
        stored = snapshot or {}
        if stored.get("join_by", settings.join.by) != settings.join.by:
            raise UserError(
                f'the stored state was joined with join.by = "{stored["join_by"]}"; '
                "set it back, or start a new pipeline with another `name` and state.dir"
            )
        self.index, self._settings = index, settings
        self._max_streams = settings.state.max_streams // SHARDS
        self._sweep_rows = min(_ROWS_BETWEEN_SWEEPS, max(self._max_streams // 2, 16))
        self._streams = Roster(stored.get("streams"))
        self._series = SeriesTable(settings, stored.get("series"))
        self._forecaster = settings.forecast and Forecaster(
            settings.forecast, stored.get("forecaster"), ahead=settings.join.ahead
        )
        self._join = Join(settings.join, SHARDS, stored.get("join"))
        self._waiting = Waiting(stored.get("waiting"))
        self._labels = LabelMonitor(settings.alerts, stored.get("labels"))
        self._tally = stored.get("tally", np.empty(0, TALLY))
        self._sweeps = Sweeps(**stored.get("sweeps", {}))
        self._evicted = stored.get("evicted", 0)
        if len(self._streams):
            self._open(self._streams.held(), known=stored)

    def process(self, events: Events, clock: Clock | None = None) -> Results:
        results, start = Results(self.index, Books()), 0
        while start < len(events):
            count = min(len(events) - start, max(1, self._sweep_rows - self._sweeps.rows_since))
            self._advance(
                events if count == len(events) else events.take(slice(start, start + count)), clock, results
            )
            start += count
            self._sweeps.rows_since += count
            if self._sweeps.rows_since >= self._sweep_rows:
                self._sweep(clock, results)
        if not len(events):
            none = events.is_label
            results.alerts += self._labels.observe(
                none.astype(np.int32), events.ts, none, none, clock, self._name
            )
        if self._sweeps.due(clock):
            self._sweep(clock, results)
        results.books = self.books()
        return results

    def books(self) -> Books:
        read, matched, duplicate, expired, rejected, _, _ = self._join.store.totals[0].item()
        sides = zip(*(c.tolist() for c in (read, matched, duplicate, expired, rejected)), strict=True)
        counts = [count for r, m, d, e, x in sides for count in (r, m, r - m - d - e - x, d, e, x)]
        return Books(*counts, 0, len(self._streams), self._evicted)  # type: ignore[call-arg]

    def standings(self) -> Standings:
        store, tally = self._join.store, self._tally
        slots = self._streams.held()
        slots = slots[slots < min(len(store.streams), len(tally))]  # another thread may be opening more
        streams, tally = store.streams[slots], tally[slots]
        return Standings(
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
        monitors = [self._labels, *(track.monitors for track in self._series.tracks)]
        return [alert for monitor in monitors for alert in monitor.open_alerts()]  # type: ignore[attr-defined]

    def calibration(self) -> dict[str, Any]:
        """The part of a snapshot that another pipeline can begin from."""
        return {
            "streams": self._streams.snapshot(),
            "series": self._series.snapshot(),
            "sweeps": asdict(self._sweeps),
        }

    def snapshot(self) -> dict[str, Any]:
        return self.calibration() | {
            "forecaster": self._forecaster and self._forecaster.snapshot(),
            "join": self._join.snapshot(),
            "join_by": self._settings.join.by,
            "waiting": self._waiting.snapshot(),
            "labels": self._labels.snapshot(),
            "tally": self._tally.copy(),
            "evicted": self._evicted,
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
            self._join.open(streams)
            self._labels.open(streams)
            self._tally = grown(self._tally, int(streams.max()) + 1)
            self._tally[streams] = np.zeros(1, TALLY)

    def _advance(self, events: Events, clock: Clock | None, results: Results) -> None:
        shape = self._series.shapes(events)
        if shape.min() < 0:
            unfit = np.flatnonzero(shape < 0).tolist()
            results.rejects += [reject_row(events, row, shape_problem(shape[row])) for row in unfit]
            for column in ("read", "rejected"):
                self._join.store.totals[column][0, 0] += len(unfit)
            events, shape = events.take(shape >= 0), shape[shape >= 0]
        streams, new = self._streams.find(events.stream.tolist())
        if len(new):
            self._open(new, known={})
        self._streams.touch(streams)
        if self._forecaster:
            events, streams = self._forecaster.expand(events, streams)
            shape = np.zeros(len(events), np.int8)
        series = self._series.find(events, streams, shape)
        table = self._series.table if len(self._series.table) else np.zeros(1, self._series.table.dtype)
        for matches in self._join.match(
            events, streams, table["variant"][series], table["wants_number"][series]
        ):
            self._waiting.keep(matches, events, series, self._join.tickets.size)
            self._calibrate(matches, events, results)
            self._watch_labels(matches, events, streams, clock, results)
            self._report(matches.drops, results)

    def _calibrate(self, matches: Matches, events: Events, results: Results) -> None:
        if not len(matches.learn):
            return
        series, table = self._waiting.series[matches.step_ticket], self._series.table
        rows = matches.step_row + np.int32(matches.rows.start)
        steps = Steps(
            matches.learn,
            table["slot"][series],
            matches.step_ticket,
            rows,
            matches.label,
            matches.label_classes,
        )
        if len(self._series.tracks) == 1:
            self._run_track(self._series.tracks[0], steps, matches.label_ts, events, results)
            return
        tracks = table["track"][series]
        for index in np.unique(tracks).tolist():
            own = tracks == index
            self._run_track(
                self._series.tracks[index], steps.take(own), matches.label_ts[own], events, results
            )

    def _run_track(
        self, track: Track, steps: Steps, label_ts: np.ndarray, events: Events, results: Results
    ) -> None:
        issued, judged = track.bank.advance(steps, events)
        if len(issued):
            issuing = np.flatnonzero(~steps.learn)
            rows = steps.row[issuing]
            echo = self._echo(steps.ticket[issuing], events.stream[rows])
            results.intervals.append(
                track.intervals(issued, echo | {"ts": events.ts[rows], "value": events.value[rows]})
            )
        if len(judged):
            learning = np.flatnonzero(steps.learn)
            rows, slots = steps.row[learning], steps.slot[learning]
            echo = self._echo(steps.ticket[learning], events.stream[rows])
            echo |= {"ts": label_ts[learning], "label": steps.label[learning]}
            if steps.label_classes is not None and not track.bank.wants_number:
                echo["label_classes"] = steps.label_classes[learning]
            results.outcomes.append(track.outcomes(judged, echo))
            add_to_tally(
                self._tally, self._series.table["stream"][track.series[slots]], track.levels[0], judged
            )
            results.alerts += track.monitors.observe(
                slots, events.ts[rows], judged, lambda slot: self._series.name_of(track, slot)
            )

    def _echo(self, tickets: np.ndarray, streams: np.ndarray) -> Echo:
        echo = {"stream": streams, "id": self._waiting.ids[tickets]}
        if self._waiting.carried is not None:
            echo["carried"] = self._waiting.carried[tickets]
        return echo | self._series.variants(self._waiting.series[tickets])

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

    def _report(self, drops: np.ndarray, results: Results) -> None:
        if len(drops):
            results.rejects += report_drops(drops, self._streams.names, self._waiting.ids)

    def _sweep(self, clock: Clock | None, results: Results) -> None:
        sweeps, streams, series = self._sweeps, self._streams, self._series
        idle_seconds = self._settings.state.idle.total_seconds()
        sweeps.advance(self._join.store.streams["clock"][streams.active()], clock, idle_seconds)
        quiet = streams.sweep(sweeps.count, sweeps.seconds)
        self._report(self._join.expire(quiet, sweeps.now), results)

        idle = streams.idle(quiet, sweeps.seconds, idle_seconds)
        idle = idle[~self._join.store.queues["length"][idle, : LABELS + 1].any(axis=1)]
        evicted = np.union1d(idle, streams.excess(quiet, sweeps.count, self._max_streams))
        quiet_series = series.roster.sweep(sweeps.count, sweeps.seconds)
        if len(evicted):
            self._report(self._join.close(evicted), results)
            results.alerts += self._labels.close(evicted, sweeps.now, self._name)
            streams.remove(evicted)
            self._evicted += len(evicted)
            orphans = series.roster.held()
            orphans = orphans[np.isin(series.table["stream"][orphans], evicted)]
            results.alerts += series.close(orphans, sweeps.now)
            quiet_series = np.setdiff1d(quiet_series, orphans)

        # A stream may live on while its old models and horizons fall silent.
        stale = np.union1d(
            series.roster.idle(quiet_series, sweeps.seconds, idle_seconds),
            series.roster.excess(quiet_series, sweeps.count, self._max_streams),
        )
        if len(stale):
            awaited = self._waiting.series[self._join.waiting_tickets()]
            results.alerts += series.close(np.setdiff1d(stale, awaited), sweeps.now)

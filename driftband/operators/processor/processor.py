"""The way of a batch: forecast, join, calibrate, monitor, and now and then evict."""

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown
from driftband.operators.calibration.scores import shape_problem
from driftband.operators.join.joiner import Join, Matches
from driftband.operators.join.matching import REJECTED
from driftband.operators.join.state import PREDICTIONS
from driftband.operators.monitors import LabelMonitor, ReadingMonitor
from driftband.operators.monitors.incidents import EVICTED, RESET
from driftband.operators.processor.coverage import Coverage
from driftband.operators.processor.dispatch import Dispatcher
from driftband.operators.processor.eviction import Sweeps
from driftband.operators.processor.forecasts import Forecasts
from driftband.operators.processor.inspector import Inspector
from driftband.operators.processor.names import NameIndex
from driftband.operators.processor.rejects import LABEL_IS_NO_NUMBER, reject_row
from driftband.operators.processor.routing import Routing, owners
from driftband.operators.processor.series import SeriesTable
from driftband.operators.processor.waiting import Waiting
from driftband.schemas.batches import NS_PER_MS, Clock, Events, Results, StreamStats, Totals
from driftband.schemas.commands import Command
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings
from driftband.schemas.texts import Texts

Stored = dict[str, Any]  # plain data and numpy arrays
_STREAMS_A_PIECE = 4_096  # about 30 MB


class StreamProcessor:
    """One set of arrays for any number of streams, each of which can be taken out and put in.

    The same events and clocks give the same results and the same state, whichever slots the streams are in. All of
    the state is the `header` and a `snapshot` of the streams.
    """

    def __init__(self, settings: Settings, workers: int = 1, replaying: bool = False) -> None:
        """It is one of `workers`, which share the budget of pages. In a replay, streams go by each other's time."""
        watches = settings.watches(workers)
        alerts = {pattern: watch.alerts for pattern, watch in watches.items()}
        forecasts = [watch.forecast for watch in watches.values()]
        self._settings, self._tags = settings, [watch.tags for watch in watches.values()]
        self._forecasts = Forecasts(forecasts, settings.join.ahead)
        self._streams = NameIndex()
        self._series = SeriesTable(settings, alerts, self._mark_changed)
        self.routing, self._routes = Routing.of(settings), np.empty(0, np.uint64)  # by slot
        self._join, self._waiting, self._coverage = Join(settings.join), Waiting(), Coverage()
        self._labels = LabelMonitor(list(alerts.values()), list(map(bool, forecasts)), replaying)
        self._readings = ReadingMonitor(list(alerts.values()), list(map(bool, forecasts)))
        self.silences: dict[str, int] = {}  # by pattern, the end in epoch milliseconds; replaced, as threads read it
        self.next_command = 0  # its offset, which whoever reads them keeps here
        self._dispatcher = Dispatcher(self._series, self._waiting, self._coverage)
        self.inspector = Inspector(self._streams, self._series, self._join, self._waiting)
        self._sweeps = Sweeps()
        self._sweeps.plan(0, settings.state.max_streams)
        self.unreadable = 0  # records that the decoder rejected, which whoever decodes counts here
        # For snapshots of only what changed. By slot, and then the names of stored streams since evicted.
        self._changed, self._stored = np.empty(0, bool), np.empty(0, bool)
        self._gone: list[str] = []

    def process(self, events: Events, clock: Clock | None = None, in_order: bool = True) -> Results:
        """Without `in_order`, one side may be far ahead of the other, so an unmatched record shows no silence."""
        results, start, size, sweeps = Results(Totals()), 0, len(events), self._sweeps
        if clock:
            sweeps.watch(clock)
        while start < size:
            count = min(size - start, sweeps.rows_to_go)
            self._advance(
                events if count == size else events.take(slice(start, start + count)), clock, in_order, results
            )
            start, sweeps.rows_to_go = start + count, sweeps.rows_to_go - count
            if sweeps.due:
                self._sweep(clock.wall if clock else int(events.ts[start - 1]), results)
        if not size:
            none = events.is_label
            self._watch_labels([none.astype(np.int32), events.ts, none, none], clock, results)
            if clock and sweeps.due:
                self._sweep(clock.wall, results)
        if results.alerts:
            results.alerts = self._tagged(results.alerts)
            slots = self._streams.look_up([alert.stream for alert in results.alerts])
            self._changed[slots[slots >= 0]] = True
        results.totals = self.totals()
        return results

    def obey(self, command: Command, ts: int) -> Results:
        results, names = Results(Totals()), self._streams.names
        if command.action == "silence":
            silences = self.silences | {command.pattern: command.until}
            self.silences = {pattern: until for pattern, until in silences.items() if until * NS_PER_MS > ts}
        else:
            matches, held = re.compile(fnmatch.translate(command.pattern)).match, self._streams.held()
            # In order of name, so that the output does not depend on slots.
            chosen = sorted((slot for slot in held.tolist() if matches(names[slot])), key=names.__getitem__)
            streams = np.array(chosen, held.dtype)
            self._changed[streams] = True
            if chosen and command.action == "ack":
                for monitor in (self._readings, self._labels, self._series):
                    results.alerts += monitor.acknowledge(streams, ts)
            elif chosen:
                results.rejects += self._waiting.report(self._join.close(streams), names)
                results.alerts += self._close(streams, ts, RESET)
        results.alerts = sorted(
            self._tagged(results.alerts), key=lambda alert: (alert.stream, alert.ts, alert.alert_id)
        )
        results.totals = self.totals()
        return results

    def finish(self, ts: int) -> Results:
        """At the end of files, whose last time is `ts`, apply the timeout to the streams that ended earlier."""
        streams = self._streams.held()
        drops = self._join.expire(streams, np.full(len(streams), ts))
        return Results(self.totals(), rejects=self._waiting.report(drops, self._streams.names))

    def await_first_prediction(self, names: list[str]) -> np.ndarray:
        """Which of these streams have had none, and get none from a built-in forecaster."""
        slots = self._streams.look_up(names)
        waiting = slots < 0
        waiting[~waiting] = self._join.state.streams["predictions"][slots[~waiting]] == 0
        if self._forecasts and waiting.any():
            waiting &= ~self._forecasts.serves(self._series.rule_numbers(names))
        return waiting

    def totals(self) -> Totals:
        totals = self._join.totals()
        totals.streams, totals.streams_evicted = len(self._streams), self._sweeps.evicted
        totals.unreadable = self.unreadable
        return totals

    def stream_stats(self) -> StreamStats:
        state, coverage = self._join.state, self._coverage.rows
        slots = self._streams.held()
        slots = slots[slots < min(len(state.streams), len(coverage))]  # another thread may be opening more
        streams, coverage = state.streams[slots], coverage[slots]
        return StreamStats(
            stream=self._streams.names[slots],
            predictions=streams["predictions"],
            labels=streams["labels"],
            matched=coverage["matched"],
            waiting=state.queues["length"][slots, PREDICTIONS],
            judged=coverage["judged"],
            covered=coverage["covered"],
            level=np.where(coverage["matched"] > 0, coverage["level"], self._settings.levels[0]),
            mean_width=np.where(coverage["finite"] > 0, coverage["mean_width"], np.nan),
            last_ts=streams["ts"],
        )

    def open_alerts(self) -> list[Alert]:
        of_series = [alert for cohort in self._series.cohorts for alert in cohort.monitors.open_alerts()]
        return self._tagged(self._readings.open_alerts() + self._labels.open_alerts() + of_series)

    def slots(self, owner: int = 0, count: int = 1) -> np.ndarray:
        """Those of the streams that belong to one owner among `count`."""
        held = self._streams.held()
        return held[owners(self._routes[held], count) == owner]

    def changed(self) -> tuple[np.ndarray, list[str]]:
        """Since `mark_stored`: the slots of the streams that changed, and the names of those that went."""
        held = self._streams.held()
        return held[self._changed[held] | self._join.state.streams["changed"][held]], self._gone

    def mark_stored(self) -> None:
        self._changed[:] = self._join.state.streams["changed"] = False
        self._stored[:], self._gone = True, []

    def header(self) -> Stored:
        """What belongs to no stream: the clocks and the totals."""
        totals = {"ended": self._join.ended(), "unreadable": self.unreadable}
        commands = {"silences": self.silences, "next": self.next_command}
        return {"sweeps": asdict(self._sweeps), "labels": self._labels.clock(), "commands": commands, **totals}

    def restore_header(self, header: Stored) -> None:
        self._sweeps = Sweeps(**header["sweeps"])
        self._labels.set_clock(header["labels"])
        self._join.add_ended(header["ended"])
        self.unreadable = header["unreadable"]
        self.restore_commands([header])

    def restore_commands(self, headers: Sequence[Stored]) -> None:
        """Go on from the processor that had got least far, so that no stream misses a command."""
        if stored := [header["commands"] for header in headers if "commands" in header]:
            least = min(stored, key=lambda commands: commands["next"])
            self.silences, self.next_command = least["silences"], least["next"]

    def add_totals(self, header: Stored) -> None:
        """Take over those of a processor that is no more."""
        self._join.add_ended(header["ended"])
        self._sweeps.evicted += header["sweeps"]["evicted"]
        self.unreadable += header["unreadable"]

    def snapshot(self, slots: np.ndarray, only_learnt: bool = False) -> Iterator[Stored]:
        """A copy of these streams, in pieces. What is `only_learnt` suits another pipeline: nothing waits or fires."""
        for start in range(0, len(slots), _STREAMS_A_PIECE):
            streams = slots[start : start + _STREAMS_A_PIECE]
            stored: Stored = {
                "names": self._streams.names[streams].tolist(),
                "activity": self._streams.activity[streams],
            }
            tickets = waiting = np.empty(0, np.int32)
            if not only_learnt:
                stored["join"], tickets, predictions = self._join.snapshot(streams)
                stored["waiting"], waiting = self._waiting.snapshot(tickets), tickets[predictions]
                stored["labels"], stored["coverage"] = self._labels.snapshot(streams), self._coverage.rows[streams]
                stored["forecaster"] = self._forecasts.snapshot(streams)
                stored["readings"] = self._readings.snapshot(streams)
            stored["series"] = self._series.snapshot(streams, waiting, self._waiting.series[waiting])
            for cohort in stored["series"]["cohorts"] if only_learnt else ():
                cohort["monitors"]["incidents"], cohort["scorecards"] = [], None
            yield stored

    def restore(self, stored: Stored, header: Stored, owner: int = 0, count: int = 1) -> None:
        """Put in a piece of a snapshot, in place of any streams of the same names.

        `header` is that of the processor it came from, whose clocks its times go by. Only the streams of one
        `owner` among `count` stay.
        """
        if "join" in stored and stored["join"]["by"] != self._settings.join.by:
            raise UserError(
                f'the stored state was joined with join.by = "{stored["join"]["by"]}"; '
                "set it back, or start a new pipeline with another `name`"
            )
        foreign = self.foreign(stored, owner, count)
        if foreign.all():
            return
        self.remove(stored["names"])
        streams, _ = self._streams.find(stored["names"])
        self._open(streams)
        ahead = self._sweeps.count - header["sweeps"]["count"], self._sweeps.seconds - header["sweeps"]["seconds"]
        self._streams.restore(streams, stored["activity"], *ahead)
        waiting = np.empty(0, np.int32)
        if "join" in stored:
            tickets, predictions = self._join.restore(streams, stored["join"])
            self._waiting.restore(tickets, stored["waiting"], self._join.tickets.size)
            self._labels.restore(streams, stored["labels"], header["labels"])
            self._coverage.rows[streams], waiting = stored["coverage"], tickets[predictions]
            self._forecasts.restore(streams, stored["forecaster"])
        if "readings" in stored:
            self._readings.restore(streams, stored["readings"])
        self._waiting.series[waiting] = self._series.restore(streams, stored["names"], waiting, stored["series"], ahead)
        self.remove(self._streams.names[streams[foreign]].tolist())

    def foreign(self, stored: Stored, owner: int, count: int) -> np.ndarray:
        """Which streams of a piece of a snapshot belong to another owner."""
        hashes = self.routing.hashes(Texts.of(stored["names"])) if self.routing.shares else stored["activity"]["hash"]
        return owners(hashes, count) != owner

    def remove(self, names: Sequence[str]) -> None:
        """Take streams out, with no reject or alert and no trace in the totals."""
        slots = self._streams.look_up(names)
        if len(slots := slots[slots >= 0]):
            self._join.remove(slots)
            self._close(slots, 0)

    def _open(self, streams: np.ndarray) -> None:
        names = Texts.of(self._streams.names[streams])
        hashes = self._streams.activity["hash"][streams] = names.hashes()
        self._join.open(streams, hashes)
        self._series.open_streams(streams)
        self._coverage.open(streams)
        patterns = self._series.rule_numbers(self._streams.names[streams].tolist())
        for part in (self._forecasts, self._labels, self._readings):
            part.open(streams, patterns)
        size = len(self._streams.names)
        self._changed, self._stored = grown(self._changed, size), grown(self._stored, size)
        self._changed[streams], self._stored[streams] = True, False
        self._routes = grown(self._routes, size)
        self._routes[streams] = self.routing.hashes(names) if self.routing.shares else hashes

    def _mark_changed(self, streams: np.ndarray) -> None:
        self._changed[streams] = True

    def _close(self, streams: np.ndarray, ts: int, why: str = EVICTED) -> list[Alert]:
        self._gone += self._streams.names[streams[self._stored[streams]]].tolist()
        self._streams.remove(streams)
        alerts = self._readings.close(streams, ts, why) + self._labels.close(streams, ts, why)
        return alerts + self._series.close(self._series.of_streams(streams), ts, why)

    def _tagged(self, alerts: list[Alert]) -> list[Alert]:
        if not any(self._tags):
            return alerts
        patterns = self._series.rule_numbers([alert.stream for alert in alerts]).tolist()
        return [a.model_copy(update={"tags": self._tags[n] or None}) for a, n in zip(alerts, patterns, strict=True)]

    def _advance(self, events: Events, clock: Clock | None, in_order: bool, results: Results) -> None:
        shape = self._series.shapes(events)
        if shape.min() < 0:
            unfit = np.flatnonzero(shape < 0).tolist()
            results.rejects += [reject_row(events, row, shape_problem(shape[row])) for row in unfit]
            self._join.count_rejected_predictions(len(unfit))
            events, shape = events.take(shape >= 0), shape[shape >= 0]
        names, numbers = events.stream.distinct()
        slots, new = self._streams.find(names.tolist())
        if len(new):
            self._open(new)
        self._streams.touch(slots)
        self._changed[slots] = True
        streams = slots[numbers]
        if self._forecasts:
            events, streams = self._forecasts.expand(events, streams)
            shape = np.zeros(len(events), np.int8) if self._forecasts.for_all else self._series.shapes(events).clip(0)
        series, flags = self._series.find(events, streams, shape), np.zeros(len(events), np.int8)
        for matches in self._join.match(events, streams, *self._series.traits(series)):
            self._waiting.keep(matches, events, series, self._join.tickets.size)
            rows = matches.rows
            # A label sent twice is one reading.
            is_reading = events.is_label[rows] & (matches.verdict >= 0)
            columns = streams[rows], events.ts[rows], events.value[rows], is_reading
            alerts, flags[rows] = self._readings.observe(*columns, self._streams.names.__getitem__)
            results.alerts += alerts
            self._dispatcher.calibrate(matches, events, flags, results)
            self._watch_labels(self._arrivals(matches, events, streams, in_order, results), clock, results)
            results.rejects += self._waiting.report(matches.drops, self._streams.names)

    def _arrivals(
        self, matches: Matches, events: Events, streams: np.ndarray, in_order: bool, results: Results
    ) -> list[np.ndarray]:
        """What the `labels` alert hears of a run of rows."""
        matched = np.zeros(len(matches.verdict), bool)
        matched[matches.step_row[matches.learn]] = True
        columns = [streams[matches.rows], events.ts[matches.rows], events.is_label[matches.rows], matched]
        if in_order and matches.verdict.min() >= 0:
            return columns
        rejected = np.flatnonzero(matches.verdict == REJECTED) + matches.rows.start
        results.rejects += [reject_row(events, row, LABEL_IS_NO_NUMBER) for row in rejected.tolist()]
        return [column[matches.verdict >= 0 if in_order else matched] for column in columns]

    def _watch_labels(self, arrivals: list[np.ndarray], clock: Clock | None, results: Results) -> None:
        slots, ts, is_label, matched = arrivals
        results.alerts += self._labels.observe(slots, ts, is_label, matched, clock, self._streams.names.__getitem__)
        self._changed[self._labels.swept_slots] = True

    def _sweep(self, ts: int, results: Results) -> None:
        """Expire the waiting records of quiet streams, and evict streams and series that are idle or too many."""
        streams, sweeps, join, active = self._streams, self._sweeps, self._join, self._streams.active()
        idle_seconds, limit = self._settings.state.idle.total_seconds(), self._settings.state.max_streams
        sweeps.begin(len(active) > 0, idle_seconds)
        self._changed[active] = True
        quiet = streams.sweep(sweeps.count, sweeps.seconds)
        if self._settings.join.timeout is not None:
            # A quiet stream's clock is taken to have run on as the wall's did.
            silences = (1e9 * (sweeps.seconds - streams.activity["second"][quiet])).astype(np.int64)
            drops = join.expire(quiet, join.state.streams["clock"][quiet] + silences)
            results.rejects += self._waiting.report(drops, streams.names)
        pairs, idle = join.state.streams["pairs"], streams.idle(quiet, sweeps.seconds, idle_seconds)
        evicted = np.union1d(idle[~join.has_waiting(idle)], streams.excess(quiet, sweeps.count, limit, pairs[quiet]))
        if len(evicted):
            results.rejects += self._waiting.report(join.close(evicted), streams.names)
            results.alerts += self._close(evicted, ts)
            sweeps.evicted += len(evicted)
        # A stream may live on while its old models and horizons fall silent.
        index, stream_of = self._series.index, self._series.table["stream"]
        quiet = index.sweep(sweeps.count, sweeps.seconds)
        excess = index.excess(quiet, sweeps.count, limit, pairs[stream_of[quiet]])
        if len(stale := np.union1d(index.idle(quiet, sweeps.seconds, idle_seconds), excess)):
            stale = np.setdiff1d(stale, self._waiting.series[join.waiting_tickets()])
            self._changed[stream_of[stale]] = True
            results.alerts += self._series.close(stale, ts, EVICTED)
        sweeps.plan(len(streams), limit)

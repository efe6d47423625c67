"""Evicts idle streams and series, and expires the waiting records of streams that have gone quiet."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from driftband.formats.stored import SHARDS
from driftband.operators.join.joiner import Join
from driftband.operators.monitors import LabelMonitor
from driftband.operators.shard.roster import Roster
from driftband.operators.shard.series import SeriesTable
from driftband.operators.shard.waiting import Waiting
from driftband.schemas.batches import Clock, Results
from driftband.schemas.columns import NO_TIME
from driftband.schemas.settings.pipeline import StateSettings

_ROWS_BETWEEN_SWEEPS = 16_384
_NS_PER_SECOND = 10**9
_WALL_BETWEEN_SWEEPS = 60 * _NS_PER_SECOND


@dataclass
class _Progress:
    sweeps: int = 0
    rows: int = 0  # since the last sweep
    wall: int | None = None  # at the last sweep
    now: int = NO_TIME  # event time
    seconds: float = 0.0  # event time that has passed
    evicted: int = 0


@dataclass
class Sweeper:
    """Sweeps fall at fixed counts of rows, so batch sizes change nothing, and each minute while live."""

    settings: StateSettings
    streams: Roster
    series: SeriesTable
    join: Join
    waiting: Waiting
    labels: LabelMonitor
    stored: dict[str, Any]

    def __post_init__(self) -> None:
        self.progress = _Progress(**self.stored)
        self._limit, self._idle = self.settings.max_streams // SHARDS, self.settings.idle.total_seconds()
        self._period = min(_ROWS_BETWEEN_SWEEPS, max(self._limit // 2, 16))

    @property
    def rows_to_go(self) -> int:
        return max(1, self._period - self.progress.rows)

    def count(self, rows: int, clock: Clock | None, results: Results) -> None:
        progress = self.progress
        progress.rows += rows
        if clock and progress.wall is None:
            progress.wall = clock.wall
        overdue = clock and clock.live and clock.wall - (progress.wall or 0) >= _WALL_BETWEEN_SWEEPS
        if progress.rows >= self._period or overdue:
            self._keep_time(clock)
            self._sweep_streams(results)
            self._sweep_series(results)

    def snapshot(self) -> dict[str, Any]:
        return asdict(self.progress)

    def _keep_time(self, clock: Clock | None) -> None:
        """Take the time from the median active stream, which one wrong clock does not move.

        A jump counts for only part of the idle time: after a pause in all input, every stream gets its turn.
        """
        progress, times = self.progress, self.join.state.streams["clock"][self.streams.active()]
        progress.sweeps, progress.rows, progress.wall = progress.sweeps + 1, 0, clock and clock.wall
        if len(times):
            now = int(np.sort(times)[(len(times) - 1) // 2])
            now = min(now, clock.wall) if clock else now
            if progress.now != NO_TIME:
                progress.seconds += max(0, min((now - progress.now) / _NS_PER_SECOND, self._idle / 4))
            progress.now = now

    def _sweep_streams(self, results: Results) -> None:
        streams, progress = self.streams, self.progress
        quiet = streams.sweep(progress.sweeps, progress.seconds)
        results.rejects += self.waiting.report(self.join.expire(quiet, progress.now), streams.names)
        idle = streams.idle(quiet, progress.seconds, self._idle)
        evicted = np.union1d(idle[~self.join.has_waiting(idle)], streams.excess(quiet, progress.sweeps, self._limit))
        if len(evicted):
            results.rejects += self.waiting.report(self.join.close(evicted), streams.names)
            results.alerts += self.labels.close(evicted, progress.now)
            streams.remove(evicted)
            progress.evicted += len(evicted)
            held = self.series.roster.held()
            results.alerts += self.series.close(held[np.isin(self.series.table["stream"][held], evicted)], progress.now)

    def _sweep_series(self, results: Results) -> None:
        """A stream may live on while its old models and horizons fall silent."""
        roster, progress = self.series.roster, self.progress
        quiet = roster.sweep(progress.sweeps, progress.seconds)
        stale = np.union1d(
            roster.idle(quiet, progress.seconds, self._idle), roster.excess(quiet, progress.sweeps, self._limit)
        )
        if len(stale):
            awaited = self.waiting.series[self.join.waiting_tickets()]
            results.alerts += self.series.close(np.setdiff1d(stale, awaited), progress.now)

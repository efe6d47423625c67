"""Puts a prediction after each reading."""

from datetime import timedelta
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown
from driftband.operators.forecast.kernel import STREAM, Model, advance
from driftband.schemas.batches import NO_TIME, NS_PER_MS, Events, objects
from driftband.schemas.settings.base import nanoseconds
from driftband.schemas.settings.forecast import ForecastSettings


class Forecaster:
    """One online model for each stream of a shard. `ahead` is `join.ahead`, the default horizon.

    With a horizon in readings, reading n is paired with the prediction made h readings before it. With a
    horizon in time, predictions get a `target_ts` and are left to the join by time.
    """

    def __init__(
        self,
        settings: ForecastSettings,
        snapshot: dict[str, Any] | None = None,
        ahead: timedelta = timedelta(0),
    ) -> None:
        horizons = settings.horizons(ahead)
        self._model = Model.of(settings)
        self._in_time = isinstance(horizons[0], timedelta)
        self._horizons = np.array([nanoseconds(h) if isinstance(h, timedelta) else h for h in horizons])
        self._names = objects(map(_name, horizons))
        self._fixed = {"model": settings.model, "season": settings.season or 0, "horizon": list(self._names)}
        if settings.model == "ar":
            self._fixed["order"] = settings.order
        self._streams = np.zeros(0, STREAM)
        self._fits = np.zeros((0, self._model.size))
        self._used = 0
        if snapshot is not None:
            self._restore(snapshot)

    def open(self, slots: np.ndarray) -> None:
        """These slots start afresh."""
        self._used = max(self._used, int(np.max(slots, initial=-1)) + 1)
        self._streams, self._fits = grown(self._streams, self._used), grown(self._fits, self._used)
        self._streams[slots], self._fits[slots] = 0, 0

    def expand(self, events: Events, slots: np.ndarray) -> tuple[Events, np.ndarray]:
        """Each reading followed by the predictions made from it, and each output row's slot.

        Other rows, such as another model's predictions, pass through.
        """
        is_reading = events.is_label & ~np.isnan(events.value)
        readings = np.flatnonzero(is_reading)
        count = len(self._horizons)
        numbers, forecasts = np.empty(len(readings), np.uint64), np.empty((len(readings), count))
        advance(
            self._model,
            self._streams,
            self._fits,
            slots[readings].astype(np.int64),
            events.ts[readings],
            events.value[readings],
            self._horizons,
            self._in_time,
            numbers,
            forecasts,
        )
        copies = 1 + count * is_reading
        origins = np.repeat(np.arange(len(events)), copies)
        expanded = events.take(origins)
        kept = (np.cumsum(copies) - copies)[readings]
        made = kept[:, None] + np.arange(1, count + 1)
        expanded.is_label[made], expanded.value[made] = False, forecasts
        if self._in_time:
            expanded.target_ts = _filled(expanded.target_ts, len(origins), NO_TIME, np.int64)
            expanded.target_ts[made] = events.ts[readings, None] + self._horizons
        else:
            expanded.pair = _filled(expanded.pair, len(origins), 0, np.uint64)
            expanded.pair[kept] = numbers
            expanded.pair[made] = numbers[:, None] + self._horizons.astype(np.uint64)
        if count > 1:
            expanded.horizon = _filled(expanded.horizon, len(origins), None, object)
            expanded.horizon[made] = self._names
        return expanded, slots[origins]

    def snapshot(self) -> dict[str, Any]:
        streams = {name: self._streams[name][: self._used].copy() for name in STREAM.names or ()}
        return {"settings": dict(self._fixed), "streams": streams, "fits": self._fits[: self._used].copy()}

    def _restore(self, snapshot: dict[str, Any]) -> None:
        for key, value in self._fixed.items():
            if (stored := snapshot["settings"].get(key)) != value:
                raise UserError(
                    f"forecast.{key} is {value} but the stored state was made with {stored}; "
                    "change it back, or start with a new state.dir"
                )
        self.open(np.arange(len(snapshot["fits"])))
        self._fits[: self._used] = snapshot["fits"]
        for name, column in snapshot["streams"].items():
            self._streams[name][: self._used] = column


def _name(horizon: int | timedelta) -> int | str:
    if isinstance(horizon, int):
        return horizon
    span = nanoseconds(horizon) / NS_PER_MS
    units = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1_000}
    unit = next((unit for unit, size in units.items() if span % size == 0), "ms")
    return f"{span / units.get(unit, 1):.15g}{unit}"


def _filled(column: np.ndarray | None, rows: int, blank: object, kind: type) -> np.ndarray:
    return np.full(rows, blank, kind) if column is None else column

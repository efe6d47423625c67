"""Puts a prediction after each reading."""

from datetime import timedelta
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown, with_fields
from driftband.operators.forecast.kernel import REMEMBERED, STREAM, Model, advance, find_repeats
from driftband.operators.join.joiner import versions
from driftband.schemas.batches import Events
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.settings.base import nanoseconds
from driftband.schemas.settings.forecast import ForecastSettings
from driftband.schemas.times import LAST_TIME, horizons_ahead, numbered, time_ids


class Forecaster:
    """One online model for each stream. `ahead` is `join.ahead`, the default horizon.

    With a horizon in readings, reading n is paired with the prediction made h readings before it. With a
    horizon in time, predictions get a `target_ts` and are left to the join by time.
    """

    def __init__(self, settings: ForecastSettings, ahead: timedelta = timedelta(0)) -> None:
        horizons = settings.horizons(ahead)
        self._model = Model.of(settings)
        self._in_time = isinstance(horizons[0], timedelta)
        self._horizons = np.array([nanoseconds(h) if isinstance(h, timedelta) else h for h in horizons])
        self._names = objects(horizons)
        if self._in_time:
            self._names = horizons_ahead(np.zeros_like(self._horizons), self._horizons)
        self._fixed = {"model": settings.model, "season": settings.season or 0, "horizon": list(self._names)}
        if settings.model == "ar":
            self._fixed["order"] = settings.order
        self._streams = np.zeros(0, STREAM)
        self._fits = np.zeros((0, self._model.size))
        self._recent = np.zeros((0, 1 + REMEMBERED), np.int64)  # grows only once readings have ids
        self._used = 0

    def open(self, slots: np.ndarray) -> None:
        """These slots start afresh."""
        self._used = max(self._used, int(np.max(slots, initial=-1)) + 1)
        self._streams, self._fits = grown(self._streams, self._used), grown(self._fits, self._used)
        self._streams[slots], self._fits[slots] = 0, 0
        self._recent[slots[slots < len(self._recent)]] = 0

    def expand(self, events: Events, slots: np.ndarray, own: np.ndarray | bool = True) -> tuple[Events, np.ndarray]:
        """Each reading followed by the predictions made from it, and each output row's slot.

        Other rows, such as another model's predictions and those that are not its `own`, pass through.
        """
        is_reading = events.is_label & ~np.isnan(events.value) & own
        repeated = self._repeats(events, slots, is_reading)
        if repeated is not None:
            is_reading &= repeated == 0
        readings = np.flatnonzero(is_reading)
        count = len(self._horizons)
        numbers, forecasts = np.empty(len(readings), np.uint64), np.empty((len(readings), count))
        ties = np.empty(len(readings), np.int64)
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
            ties,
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
            targets = np.minimum(events.ts[readings, None], LAST_TIME - self._horizons) + self._horizons
            expanded.target_ts[made], expanded.id_given[made] = targets, False
            expanded.id = expanded.id.replaced(made.ravel(), time_ids(targets.ravel()))
        else:
            expanded.pair = _filled(expanded.pair, len(origins), 0, np.uint64)
            if repeated is not None:
                expanded.pair |= repeated[origins]
            expanded.pair[kept] = numbers
            if len(tied := np.flatnonzero((ties > 1) & ~events.id_given[readings])):
                ids = numbered(events.id[readings[tied]], ties[tied])
                expanded.id = expanded.id.replaced(made[tied].ravel(), ids.repeat(count))
            expanded.pair[made] = numbers[:, None] + self._horizons.astype(np.uint64)
        if count > 1:
            expanded.horizon = _filled(expanded.horizon, len(origins), None, object)
            expanded.horizon[made] = self._names
        return expanded, slots[origins]

    def _repeats(self, events: Events, slots: np.ndarray, is_reading: np.ndarray) -> np.ndarray | None:
        """For each row, the number of the reading that it repeats, or 0."""
        if not (events.id_given & is_reading).any():
            return None
        self._recent = grown(self._recent, self._used)
        slots = slots[is_reading].astype(np.int64)
        ids, version = events.id.hashes().view(np.int64), versions(events)
        # An id that comes again with a new time is a new reading. Format 2 stored ids alone, hence the odd mask.
        keys = np.stack([ids ^ (2 * np.where(version, version, events.ts) + 1), ids], 1) * events.id_given[:, None]
        found, repeated = np.zeros(len(slots), np.uint64), np.zeros(len(events), np.uint64)
        find_repeats(self._recent, self._streams["readings"][slots].astype(np.int64), slots, keys[is_reading], found)
        repeated[is_reading] = found
        return repeated

    def snapshot(self, slots: np.ndarray) -> dict[str, Any]:
        recent = grown(self._recent, self._used)[slots] if len(self._recent) else None
        return {
            "settings": dict(self._fixed),
            "streams": self._streams[slots],
            "fits": self._fits[slots],
            "recent": recent,
        }

    def restore(self, slots: np.ndarray, snapshot: dict[str, Any]) -> None:
        """Fill these open slots with a snapshot's rows."""
        for key, value in self._fixed.items():
            if (stored := snapshot["settings"].get(key)) != value:
                raise UserError(
                    f"forecast.{key} is {value} but the stored state was made with {stored}; "
                    "change it back, or start a new pipeline with another `name`"
                )
        self._streams[slots], self._fits[slots] = with_fields(snapshot["streams"], STREAM), snapshot["fits"]
        if snapshot["recent"] is not None:
            self._recent = grown(self._recent, self._used)
            self._recent[slots] = snapshot["recent"]


def _filled(column: np.ndarray | None, rows: int, blank: object, kind: type) -> np.ndarray:
    return np.full(rows, blank, kind) if column is None else column

"""A shard's series: one for each stream, model, horizon and score, each placed in a track."""

import copy
import fnmatch
import re
import zlib
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown
from driftband.operators.calibration.scores import shapes
from driftband.operators.shard.roster import Roster
from driftband.operators.shard.track import Track
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings
from driftband.schemas.settings.calibration import Rule

SERIES = np.dtype(
    [("stream", "i4"), ("track", "i4"), ("slot", "i4"), ("variant", "i4"), ("wants_number", "?")], align=True
)


class SeriesTable:
    """A series is named (stream, model, horizon, shape). A retired one has its number for a shape, so none finds it."""

    def __init__(self, settings: Settings, snapshot: dict[str, Any] | None = None) -> None:
        self._settings, self._rules = settings, settings.rules()
        self._patterns = list(self._rules)
        self._matcher = re.compile("|".join(f"({fnmatch.translate(p)})" for p in self._patterns))
        self.roster = Roster(snapshot and snapshot["roster"])
        self.table = snapshot["table"] if snapshot else np.empty(0, SERIES)
        # By stream, its series with no model, horizon or special score: the usual case needs no look-up by name.
        self._plain = snapshot["plain"] if snapshot else np.empty(0, np.int32)
        self._has_variants = bool(self.table["variant"].any())
        self.tracks: list[Track] = []
        if snapshot:
            held = self.roster.held()
            members = [held[self.table["track"][held] == index] for index in range(len(snapshot["tracks"]))]
            for stored, series in zip(snapshot["tracks"], members, strict=True):
                self._restore(stored, series)

    def shapes(self, events: Events) -> np.ndarray:
        """Each row's score under its stream's rule; negative for a prediction that lacks what the rule needs."""
        by_rule = [shapes(events, rule) for rule in self._rules.values()]
        chosen = by_rule[0]
        if any((other != chosen).any() for other in by_rule[1:]):
            names, numbers = events.stream.distinct()
            chosen = np.array(by_rule)[self._rule_numbers(names.tolist())[numbers], np.arange(len(events))]
        return np.where(events.is_label, 0, chosen)

    def open_streams(self, streams: np.ndarray) -> None:
        self._plain = grown(self._plain, int(streams.max()) + 1)
        self._plain[streams] = -1

    def find(self, events: Events, streams: np.ndarray, shape: np.ndarray) -> np.ndarray:
        """Each prediction's series. A label's entry means nothing."""
        series, predictions = self._plain[streams], ~events.is_label
        plain = events.model is None and events.horizon is None and not shape.any()
        rows = np.flatnonzero(predictions & (series < 0) if plain else predictions)
        if len(rows):
            columns = events.stream, events.model, events.horizon, shape
            names = zip(*(repeat(None) if c is None else c[rows].tolist() for c in columns), strict=False)
            series[rows], new = self.roster.find(list(names))
            if len(new):
                self.table = grown(self.table, int(new.max()) + 1)
                self.table["stream"][series[rows]] = streams[rows]
                self._open(new)
            if plain:
                self._plain[streams[rows]] = series[rows]
        self.roster.touch(series[predictions])
        return series

    def variants(self, series: np.ndarray) -> dict[str, np.ndarray]:
        """The `model` and `horizon` columns, if any series has them."""
        if not self._has_variants:
            return {}
        _, models, horizons, _ = zip(*self.roster.names[series].tolist(), strict=True)
        return {"model": objects(models), "horizon": objects(horizons)}

    def traits(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the join needs of each prediction: its variant, and whether its label must be a number."""
        table = self.table if len(self.table) else np.zeros(1, SERIES)
        return table["variant"][series], table["wants_number"][series]

    def namer(self, track: Track) -> Callable[[int], Any]:
        """From a slot of the track to its stream, model and horizon."""
        return lambda slot: self.roster.names[track.series[slot]][:3]

    def close(self, series: np.ndarray, ts: int) -> list[Alert]:
        alerts, rows = [], self.table[series]
        for index in np.unique(rows["track"]).tolist():
            track, slots = self.tracks[index], rows["slot"][rows["track"] == index]
            alerts += track.monitors.close(slots, ts)
            track.slots.release(slots)
        self._plain[rows["stream"]] = -1
        self.roster.remove(series)
        return alerts

    def snapshot(self) -> dict[str, Any]:
        return {
            "roster": self.roster.snapshot(),
            "table": self.table.copy(),
            "plain": self._plain.copy(),
            "tracks": [track.snapshot() for track in self.tracks],
        }

    def _rule_numbers(self, streams: list[str]) -> np.ndarray:
        if len(self._patterns) == 1:
            return np.zeros(len(streams), int)
        number = {s: self._matcher.match(s).lastindex - 1 for s in set(streams)}  # type: ignore[union-attr,operator]
        return np.array([number[stream] for stream in streams], int)

    def _open(self, series: np.ndarray) -> None:
        streams, models, horizons, shape = zip(*self.roster.names[series].tolist(), strict=True)
        variants = list(zip(models, horizons, strict=True))
        hashes = {variant: zlib.crc32(repr(variant).encode()) >> 1 for variant in set(variants)}
        hashes[None, None] = 0
        self._has_variants |= len(hashes) > 1
        self.table["variant"][series] = [hashes[variant] for variant in variants]
        kinds = self._rule_numbers(list(streams)) * 256 + shape
        for kind in np.unique(kinds).tolist():
            pattern, members = self._patterns[kind // 256], series[kinds == kind]
            fitting = [(track.pattern, track.shape) == (pattern, kind % 256) for track in self.tracks]
            if not any(fitting):
                self.tracks.append(Track(pattern, self._rules[pattern], kind % 256, self._settings.alerts))
            index = [*fitting, True].index(True)
            self.table["track"][members] = index
            self.table["slot"][members] = self.tracks[index].open(members)
            self.table["wants_number"][members] = self.tracks[index].bank.wants_number

    def _restore(self, stored: dict[str, Any], series: np.ndarray) -> None:
        """A stored track splits if its streams now match different patterns."""
        numbers = self._rule_numbers([name[0] for name in self.roster.names[series].tolist()])
        distinct = np.unique(numbers).tolist()
        for number in distinct:
            members, others = series[numbers == number], series[numbers != number]
            own = stored if number == distinct[-1] else copy.deepcopy(stored)
            track = self._refit(own, self._patterns[number], members)
            moved = self.table["slot"][others]
            if len(moved):
                track.monitors.open(moved)
            track.slots.release(moved)
            self.table["track"][members] = len(self.tracks)
            self.tracks.append(track)

    def _refit(self, stored: dict[str, Any], pattern: str, series: np.ndarray) -> Track:
        shape, alerts = stored["shape"], self._settings.alerts
        if stored["pattern"] is not None:
            try:
                return Track(pattern, self._rules[pattern], shape, alerts, stored)
            except UserError as misfit:
                if self._settings.state.on_changed_method == "stop":
                    raise UserError(
                        f"{str(misfit).rstrip('.')}; to calibrate those streams afresh, "
                        'set state.on_changed_method = "relearn"'
                    ) from None
            for number in series.tolist():
                self.roster.rename(number, (*self.roster.names[number][:3], -1 - number))
            self._plain[self.table["stream"][series]] = -1
        return Track(None, Rule.model_validate_json(stored["rule"]), shape, alerts, stored)

"""The series: one for each stream, model, horizon and score, each placed in a cohort."""

import zlib
from collections.abc import Callable, Iterator
from itertools import count, repeat
from typing import Any

import numpy as np

from driftband.errors import UserError
from driftband.operators.arrays import grown, places
from driftband.operators.calibration.scores import Shape, shapes
from driftband.operators.processor.cohort import Cohort
from driftband.operators.processor.names import NameIndex
from driftband.operators.processor.routing import Patterns
from driftband.schemas.batches import Events
from driftband.schemas.columns import objects
from driftband.schemas.notices import Alert
from driftband.schemas.settings import Settings
from driftband.schemas.settings.alerts import AlertSettings
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.texts import Texts

SERIES = np.dtype(
    [("stream", "i4"), ("cohort", "i4"), ("slot", "i4"), ("variant", "i4"), ("wants_number", "?")], align=True
)
_SHAPES = len(Shape)


class SeriesTable:
    """A series is named (stream, model, horizon, shape). A retired one has a negative shape, so that none finds it."""

    def __init__(
        self, settings: Settings, alerts: dict[str, AlertSettings], on_change: Callable[[np.ndarray], None]
    ) -> None:
        """`on_change` hears of streams whose stored state is outdated by what happens to other streams."""
        self._settings, self._rules, self._alerts = settings, settings.rules(), alerts
        self._patterns, self._on_change = Patterns(self._rules), on_change
        self.index = NameIndex()
        self.table = np.empty(0, SERIES)
        # By stream, its series with no model, horizon or special score: the usual case needs no look-up by name.
        self._plain = np.empty(0, np.int32)
        self._variants = np.empty((0, 2), object)  # by series, its model and horizon
        self._has_variants = False
        self._retired_shapes = count(-1, -1)
        self.cohorts: list[Cohort] = []

    def shapes(self, events: Events) -> np.ndarray:
        """Each row's score under its stream's rule; negative for a prediction that lacks what the rule needs."""
        by_rule = [shapes(events, rule) for rule in self._rules.values()]
        chosen = by_rule[0]
        if any((other != chosen).any() for other in by_rule[1:]):
            names, numbers = events.stream.distinct()
            chosen = np.array(by_rule)[self.rule_numbers(names.tolist())[numbers], np.arange(len(events))]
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
            series[rows], new = self.index.find(list(names))
            if len(new):
                self._open(new, streams[rows][places(series[rows], len(self.index.names))[new]])
            if plain:
                self._plain[streams[rows]] = series[rows]
        self.index.touch(series[predictions])
        return series

    def variants(self, series: np.ndarray) -> dict[str, np.ndarray]:
        """The `model` and `horizon` columns, if any series has them."""
        if not self._has_variants:
            return {}
        return {"model": self._variants[series, 0], "horizon": self._variants[series, 1]}

    def traits(self, series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the join needs of each prediction: its variant, and whether its label must be a number."""
        table = self.table if len(self.table) else np.zeros(1, SERIES)
        return table["variant"][series], table["wants_number"][series]

    def namer(self, cohort: Cohort) -> Callable[[int], Any]:
        """From a slot of the cohort to its stream, model and horizon."""
        return lambda slot: self.index.names[cohort.series[slot]][:3]

    def of_streams(self, streams: np.ndarray) -> np.ndarray:
        held = self.index.held()
        return held[places(streams, len(self._plain))[self.table["stream"][held]] >= 0]

    def acknowledge(self, streams: np.ndarray, ts: int) -> list[Alert]:
        rows = self.table[self.of_streams(streams)]
        return [
            alert
            for number, cohort in enumerate(self.cohorts)
            for alert in cohort.monitors.acknowledge(rows["slot"][rows["cohort"] == number], ts)
        ]

    def close(self, series: np.ndarray, ts: int, why: str) -> list[Alert]:
        alerts, rows = [], self.table[series]
        for index in np.unique(rows["cohort"]).tolist():
            cohort, slots = self.cohorts[index], rows["slot"][rows["cohort"] == index]
            alerts += cohort.monitors.close(slots, ts, why)
            self._on_change(self.table["stream"][cohort.series[cohort.bank.close(slots)]])
            cohort.slots.release(slots)
        self._plain[rows["stream"]] = -1
        self.index.remove(series)
        return alerts

    def snapshot(self, streams: np.ndarray, tickets: np.ndarray, awaited: np.ndarray) -> dict[str, Any]:
        """The series of these streams. `tickets` are their waiting predictions, and `awaited` the series of each.

        A stored cohort has the places of its `series` among all the series, and of its `tickets` among all those.
        """
        series = self.of_streams(streams)
        rows, cohorts = self.table[series], []
        for number in np.unique(rows["cohort"]).tolist():
            members = np.flatnonzero(rows["cohort"] == number)
            waiting = np.flatnonzero(self.table["cohort"][awaited] == number)
            stored = self.cohorts[number].snapshot(rows["slot"][members], tickets[waiting])
            cohorts.append(stored | {"series": members, "tickets": waiting})
        return {
            "stream": places(streams, len(self._plain))[rows["stream"]],
            "variants": [name[1:3] for name in self.index.names[series].tolist()],
            "activity": self.index.activity[series],
            "awaited": places(series, len(self.table))[awaited],
            "cohorts": cohorts,
        }

    def restore(
        self,
        streams: np.ndarray,
        names: list[str],
        tickets: np.ndarray,
        stored: dict[str, Any],
        ahead: tuple[int, float],
    ) -> np.ndarray:
        """Returns the series of each ticket. `ahead` is as `NameIndex.restore` takes it."""
        owner, series = stored["stream"], np.empty(len(stored["stream"]), np.int32)
        rule_numbers = self.rule_numbers(names)[owner]

        def name_of(member: int) -> tuple[Any, ...]:
            return names[owner[member]], *stored["variants"][member]

        for whole in stored["cohorts"]:
            for rule_number, part in self._by_rule(whole, rule_numbers, stored["awaited"], name_of):
                members, number = part["series"], self._cohort_for(part, self._patterns.texts[rule_number])
                shapes = self._retired_shapes if self.cohorts[number].pattern is None else repeat(part["shape"])
                named = zip(map(name_of, members.tolist()), shapes, strict=False)
                series[members], _ = self.index.find([(*name, shape) for name, shape in named])
                self._describe(series[members], streams[owner[members]])
                self.cohorts[number].restore(self._place(series[members], number), tickets[part["tickets"]], part)
        self.index.restore(series, stored["activity"], *ahead)
        return series[stored["awaited"]]

    def rule_numbers(self, streams: list[str]) -> np.ndarray:
        return self._patterns.numbers(streams)

    def _describe(self, series: np.ndarray, streams: np.ndarray) -> None:
        variants = [name[1:3] for name in self.index.names[series].tolist()]
        # Less its lowest bit, a CRC fits the signed field.
        hashes = {variant: zlib.crc32(repr(variant).encode()) >> 1 for variant in set(variants)}
        hashes[None, None] = 0
        self._has_variants |= len(hashes) > 1
        self.table = grown(self.table, int(series.max()) + 1)
        self._variants = grown(self._variants, len(self.table), None)
        self._variants[series] = variants
        self.table["stream"][series], self.table["variant"][series] = streams, [hashes[v] for v in variants]

    def _open(self, series: np.ndarray, streams: np.ndarray) -> None:
        self._describe(series, streams)
        names, _, _, shape = zip(*self.index.names[series].tolist(), strict=True)
        hashes = Texts.of(list(names)).hashes() + self.table["variant"][series].astype(np.uint64)
        self.index.activity["hash"][series] = hashes
        kinds = self.rule_numbers(list(names)) * _SHAPES + shape
        for kind in np.unique(kinds).tolist():
            pattern = self._patterns.texts[kind // _SHAPES]
            self._place(series[kinds == kind], self._cohort(pattern, self._rules[pattern], kind % _SHAPES))

    def _cohort(self, pattern: str | None, rule: Rule, shape: int) -> int:
        for number, cohort in enumerate(self.cohorts):
            if (cohort.pattern, cohort.shape) == (pattern, shape) and cohort.rule == rule:
                return number
        self.cohorts.append(Cohort(pattern, rule, shape, self._alerts[pattern or "*"]))
        return len(self.cohorts) - 1

    def _place(self, series: np.ndarray, number: int) -> np.ndarray:
        cohort = self.cohorts[number]
        slots = self.table["slot"][series] = cohort.open(series, self.index.names[series])
        self.table["cohort"][series], self.table["wants_number"][series] = number, cohort.bank.wants_number
        return slots

    def _by_rule(
        self, stored: dict[str, Any], rule_numbers: np.ndarray, awaited: np.ndarray, name_of: Callable[[int], Any]
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """A stored cohort splits if its streams now match different patterns."""
        series, tickets = stored["series"], stored["tickets"]
        if len(distinct := np.unique(rule_numbers[series]).tolist()) == 1:
            yield distinct[0], stored
            return
        whole = Cohort(None, Rule.model_validate_json(stored["rule"]), stored["shape"], self._settings.alerts)
        slots = whole.open(series, objects(map(name_of, series.tolist())))
        whole.restore(slots, np.arange(len(tickets)), stored)
        for number in distinct:
            own, waiting = rule_numbers[series] == number, np.flatnonzero(rule_numbers[awaited[tickets]] == number)
            chosen = {"retired": stored["retired"], "series": series[own], "tickets": tickets[waiting]}
            yield number, whole.snapshot(slots[own], waiting) | chosen

    def _cohort_for(self, stored: dict[str, Any], pattern: str) -> int:
        """The pattern's own cohort if what was stored fits its rule, and otherwise a retired one."""
        if not stored["retired"]:
            number = self._cohort(pattern, self._rules[pattern], stored["shape"])
            if (misfit := self.cohorts[number].bank.misfit(stored["bank"])) is None:
                return number
            if self._settings.state.on_changed_method == "stop":
                raise UserError(f'{misfit}; to calibrate those streams afresh, set state.on_changed_method = "relearn"')
        return self._cohort(None, Rule.model_validate_json(stored["rule"]), stored["shape"])

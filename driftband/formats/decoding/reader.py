"""One side's records to `Events`, with the defaults filled in and a reason for each record refused."""

from typing import Any, NamedTuple

import numpy as np

from driftband.formats.decoding import conversion
from driftband.formats.decoding.carry import UNFIT_TO_CARRY, carried
from driftband.formats.decoding.conversion import Typed
from driftband.formats.decoding.keys import UNREADABLE_KEY
from driftband.formats.decoding.mapping import Mapping, Selection
from driftband.formats.decoding.tables import Column, Envelopes, Refusal, Table
from driftband.schemas.batches import Events
from driftband.schemas.columns import NO_TIME, given, objects
from driftband.schemas.events import Label, Prediction
from driftband.schemas.limits import MAX_NAME
from driftband.schemas.settings.formats import AHEAD, KEY, SEPARATOR, TIMESTAMP
from driftband.schemas.times import TimeRule, horizons_ahead, time_ids

_ALWAYS = ("stream", "id", "ts", "value")
_FALLBACKS = {"stream": (KEY, "key"), "ts": (TIMESTAMP, "timestamp")}


class _BadValue(NamedTuple):
    field: str
    source: str | None
    column: Column


class SideReader:
    def __init__(self, mapping: Mapping) -> None:
        self.mapping, self.is_label = mapping, mapping.side == "labels"
        self.times = TimeRule(mapping.settings)
        self._optional = {field: mapping.first_names(field) for field in mapping.sources if field not in _ALWAYS}

    def optional_fields(self, table: Table) -> list[str]:
        """Those that the table may have. Most have none, and looking for each would be a fifth of a small batch."""
        names = table.first_names()
        return [field for field, first in self._optional.items() if first is None or not first.isdisjoint(names)]

    def read(self, table: Table, envelopes: Envelopes) -> tuple[Events, np.ndarray | None, list[Refusal]]:
        """The events, each one's place in its message's array, and the refusals."""
        selection = self.mapping.select(table, envelopes)
        if not len(selection.table):
            return Events.empty(), None, list(selection.refusals)
        events, elements, refusals = _BatchReader(self, selection, envelopes).finish()
        return events, elements, [*refusals, *selection.refusals]

    def explain(self, bad_value: _BadValue, row: int, series: list[str] | None) -> str:
        field, source, column = bad_value
        if series and field == "value":
            source = series[row][:MAX_NAME].encode(errors="backslashreplace").decode()
        if source == KEY and isinstance(column.values[row], bytes):
            return f"{self.mapping.named(field, source)}: {UNREADABLE_KEY}"
        problem = conversion.problem(Label if self.is_label else Prediction, field, column.values[row], self.times)
        return f"{self.mapping.named(field, source)}: {problem}"


class _BatchReader:
    """One batch on its way through a `SideReader`."""

    def __init__(self, reader: SideReader, selection: Selection, envelopes: Envelopes) -> None:
        self.reader, self.mapping, self.settings = reader, reader.mapping, reader.mapping.settings
        self.table, self.value, self.series, self.matched, _ = selection
        self.envelopes, self.size = envelopes, len(self.table)
        self.problems: list[tuple[np.ndarray, str | _BadValue]] = []  # a row's first problem is its reason
        self.from_kafka: dict[str, np.ndarray] = {}  # by field, the rows that took it from their message

    def finish(self) -> tuple[Events, np.ndarray | None, list[Refusal]]:
        optional = {field: self._field(field) for field in self.reader.optional_fields(self.table)}
        found = {field: typed.values for field, typed in optional.items() if typed}
        value = self._labels(found) if self.reader.is_label else self._forecasts(found)
        stream, ts = self._required("stream"), self._required("ts")
        if self.series is not None:
            stream = self._name_series(stream, found)
        if self.settings.horizon == AHEAD and "target_ts" in found and not self.reader.is_label:
            found["horizon"] = horizons_ahead(ts, found["target_ts"], self.settings.horizon_unit)
        if self.settings.carry:
            found["carried"], unfit = carried(self.settings.carry, self._column, self.size)
            self._refuse(unfit, UNFIT_TO_CARRY)
        ids, id_given = self._ids(ts, found.get("target_ts"))
        mapped_to_kafka = np.ones(self.size, bool) if self.settings.ts == _FALLBACKS["ts"][0] else None
        found["ts_from_kafka"] = self.from_kafka.get("ts", mapped_to_kafka)
        is_label = np.full(self.size, self.reader.is_label)
        events = Events(is_label, stream, ids, id_given, ts, value, self.table.message, **found)
        if not self.problems:
            return events, self.table.element, []
        bad = np.logical_or.reduce([rows for rows, _ in self.problems])
        element = None if self.table.element is None else self.table.element[~bad]
        return events.take(~bad), element, self._refusals(stream)

    def _refuse(self, rows: np.ndarray | None, reason: "str | _BadValue") -> None:
        if rows is not None and np.count_nonzero(rows):
            self.problems.append((rows, reason))

    def _column(self, source: str) -> Column | None:
        return self.mapping.column(self.table, source, self.envelopes, self.matched)

    def _typed(self, field: str, source: str | None, column: Column | None) -> Typed | None:
        if column is None:
            return None
        typed = conversion.convert(column, field, self.reader.times)
        # Unless it was mapped, a `group` that is no name is some other field that happens to be called that.
        if typed.invalid is not None and (field != "group" or self.settings.group):
            self._refuse(typed.invalid, _BadValue(field, source, column))
        return typed

    def _field(self, field: str) -> Typed | None:
        """A field made of several is absent where any of them is."""
        sources = self.mapping.sources[field]
        if field == "features" and len(sources) > 1:
            columns = [c.as_list() if (c := self._column(s)) else [None] * self.size for s in sources]
            return self._typed(field, field, Column.scan(list(map(list, zip(*columns, strict=True)))))
        parts = [self._typed(field, s, self._column(s)) for s in sources]
        if len(parts) == 1:
            return parts[0]
        return self._joined(field, [part for part in parts if part]) if parts and all(parts) else None

    def _joined(self, field: str, parts: list[Typed]) -> Typed | None:
        texts = [part.values.tolist() for part in parts]
        rows = zip(*texts, strict=True)
        if all(map(all, texts)):
            return self._typed(field, field, Column(list(map(SEPARATOR.join, rows)), {str}))
        return self._typed(field, field, Column.scan([SEPARATOR.join(r) if all(r) else None for r in rows]))

    def _required(self, field: str) -> Any:
        """Only a field that is not mapped falls back on Kafka's: a mapped one that is absent is a mistake."""
        typed = self._field(field)
        if typed and typed.absent is None:
            return typed.values
        values = typed.values if typed else np.full(self.size, NO_TIME if field == "ts" else None)
        absent = typed.absent if typed and typed.absent is not None else np.ones(self.size, bool)
        reason = f"{self.mapping.named(field)}: Field required"
        if getattr(self.settings, field) is None:
            source, word = _FALLBACKS[field]
            reason += f", as the message has no {word}"
            column = self._column(source)
            if column and typed and field == "stream":  # a key that is not needed may be anything
                column = Column.scan(np.where(absent, objects(column.values, self.size), np.array(None)).tolist())
            if spare := self._typed(field, source, column):
                self.from_kafka[field] = absent
                values = np.where(absent, spare.values, values) if typed else spare.values
                absent = absent & (False if spare.absent is None else spare.absent)
        self._refuse(absent, reason)
        return values

    def _labels(self, found: dict[str, Any]) -> np.ndarray:
        if self.value is None:
            self._refuse(np.ones(self.size, bool), self.mapping.no_value)
            return np.full(self.size, np.nan)
        typed, classes = conversion.truths(self.value)
        if typed.invalid is not None:
            self._refuse(typed.invalid, _BadValue("value", None, self.value))
        self._refuse(typed.absent, self.mapping.no_value)
        if classes is not None:
            found["classes"] = classes
        return typed.values

    def _forecasts(self, found: dict[str, Any]) -> np.ndarray:
        column, lacks_probs = self.value, np.ones(self.size, bool)
        if "probs" in found:
            lacks_probs = ~given(found["probs"])
            pairs = zip(column.as_list(), lacks_probs.tolist(), strict=True) if column else ()
            column = Column.scan([value if lacks or type(value) is not str else None for value, lacks in pairs])
        typed = self._typed("value", None, column)
        if typed is None or typed.absent is not None:
            absent = np.True_ if typed is None or typed.absent is None else typed.absent
            self._refuse(absent & lacks_probs, self.mapping.no_value)
        if "lower" in found and "upper" in found and (crossed := found["lower"] > found["upper"]).any():
            band = found["lower"], found["upper"]
            found["lower"], found["upper"] = np.where(crossed, band[::-1], band)  # quantile models do cross
        return typed.values if typed else np.full(self.size, np.nan)

    def _name_series(self, stream: np.ndarray, found: dict[str, Any]) -> np.ndarray:
        field = self.settings.series
        series = self._typed(field, field, Column.scan(self.series or []))
        if series and field == "model":
            found["model"] = series.values
            return stream
        named = series and self._joined("stream", [Typed(stream), series])
        return named.values if named else np.full(self.size, None)

    def _ids(self, ts: np.ndarray, target_ts: np.ndarray | None) -> tuple[Any, np.ndarray]:
        typed = self._field("id")
        if typed and typed.absent is None:
            return typed.values, np.ones(self.size, bool)
        absent = typed.absent if typed and typed.absent is not None else np.ones(self.size, bool)
        if self.settings.id is not None:
            self._refuse(absent, f"{self.mapping.named('id')}: Field required")
        aimed = np.zeros(self.size, bool) if target_ts is None else target_ts != NO_TIME
        if self.settings.target_ts is not None:
            self._refuse(absent & ~aimed, f"{self.mapping.named('target_ts')}: Field required")
        ids = time_ids(ts if target_ts is None else np.where(aimed, target_ts, ts))
        return np.where(absent, ids, typed.values) if typed else ids, aimed | ~absent

    def _refusals(self, streams: np.ndarray) -> list[Refusal]:
        reasons: dict[int, str] = {}
        for rows, problem in self.problems:
            for row in np.flatnonzero(rows).tolist():
                if row not in reasons:
                    reasons[row] = (
                        problem if isinstance(problem, str) else self.reader.explain(problem, row, self.series)
                    )
        bad = np.array(sorted(reasons))
        return self.table.take(bad).refuse([reasons[row] for row in bad.tolist()], streams[bad].tolist())

"""One side's mapping: which records are its own, and where their fields are."""

import base64
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from driftband.schemas.batches import NS_PER_MS, objects
from driftband.schemas.decoding.tables import Checked, Column, Envelopes, Path, Table
from driftband.schemas.limits import MAX_NAME
from driftband.schemas.settings.formats import (
    AHEAD,
    CONSTANT,
    KEY,
    PREDICTION_ONLY,
    TIMESTAMP,
    InputSettings,
    Side,
    split_path,
)

_LAST_TIMESTAMP = 9 * 10**12


class Selection(NamedTuple):
    """A row for each event to be: a record with several series is repeated."""

    table: Table
    value: Column | None
    series: np.ndarray | None = None  # the name of each value's field


class Mapping:
    def __init__(self, settings: InputSettings, side: Side) -> None:
        self.settings, self.side = settings, side
        fields = ["stream", "id", "ts", "value"]
        if side == "predictions" or settings.target_ts:
            fields.append("target_ts")
        if side == "predictions":
            fields += PREDICTION_ONLY
        self.sources = {field: settings.paths(field) for field in fields}
        named = [*(s for sources in self.sources.values() for s in sources), *settings.carry, *settings.when]
        self.paths: dict[str, Path] = {
            source: split_path(source)
            for source in named
            if source not in (KEY, TIMESTAMP, AHEAD) and not source.startswith(CONSTANT)
        }
        self.has_series = isinstance(settings.value, list) or self.sources["value"][0].endswith("*")
        self.no_value = f"{self.named('value')}: Field required"
        if any("after" in split_path(source)[:-1] for source in self.sources["value"]):
            self.no_value += " (a Debezium delete has none)"

    def named(self, field: str, source: str | None = None) -> str:
        """A field as a reason names it."""
        source = source or ", ".join(self.sources[field])[:MAX_NAME]
        return field if source == field else f"{field} ({source})"

    def column(self, table: Table, source: str, envelopes: Envelopes) -> Column | None:
        if (path := self.paths.get(source)) is not None:
            column = table.column(path)
            if column and source in self.settings.decimals:
                scale = self.settings.decimals[source]
                return Column.scan([_connect_decimal(value, scale) for value in column.as_list()])
            return column
        if source == KEY and envelopes.keys is not None:
            return _key_column(
                envelopes.read_keys(list(map(envelopes.keys.__getitem__, table.message.tolist())))
            )
        if source == TIMESTAMP and envelopes.timestamps is not None:
            millis = np.asarray(envelopes.timestamps(), np.int64)[table.message]
            known = (millis >= 0) & (millis < _LAST_TIMESTAMP)
            stamps = np.where(known, millis * NS_PER_MS, np.iinfo(np.int64).min)
            return Column(stamps.view("datetime64[ns]"), {np.datetime64})
        return Column([source[1:]] * len(table), {str}) if source.startswith(CONSTANT) else None

    def wanted(self, table: Table, envelopes: Envelopes) -> np.ndarray:
        """The records that `when` lets through. Values compare as text, as those from the environment are."""
        wanted = np.ones(len(table), bool)
        for source, allowed in self.settings.when.items():
            column = self.column(table, source, envelopes)
            texts = set(map(_text, allowed if isinstance(allowed, list) else [allowed]))
            if column is None:
                return np.zeros(len(table), bool)
            values = column.values if column.kinds <= {str, Checked} else map(_text, column.as_list())
            wanted &= np.fromiter(map(texts.__contains__, values), bool, len(table))
        return wanted

    def filled(self, table: Table, envelopes: Envelopes) -> np.ndarray:
        """The records that have a value for this side."""
        filled = np.zeros(len(table), bool)
        if self.has_series:
            filled[self._series(table, envelopes)[0]] = True
            return filled
        for source in (*self.sources["value"], *self.sources.get("probs", ())):
            if column := self.column(table, source, envelopes):
                filled |= _present(column)
        return filled

    def select(self, table: Table, envelopes: Envelopes) -> Selection:
        if not self.has_series:
            return Selection(table, self.column(table, self.sources["value"][0], envelopes))
        rows, values, series = self._series(table, envelopes)
        return Selection(table.take(rows), Column.scan(values), objects(series, len(series)))

    def _series(self, table: Table, envelopes: Envelopes) -> tuple[np.ndarray, list[Any], list[str]]:
        rows: list[int] = []
        values: list[Any] = []
        series: list[str] = []
        for source in self.sources["value"]:
            path = self.paths.get(source) or (source,)
            if path[-1] == "*":
                parents = table.column(path[:-1])
                for row, parent in enumerate(parents.as_list() if parents else ()):
                    for name, value in parent.items() if isinstance(parent, dict) else ():
                        if type(value) in (int, float, Decimal):
                            rows.append(row)
                            values.append(value)
                            series.append(name)
            elif column := self.column(table, source, envelopes):
                found = np.flatnonzero(_present(column))
                rows += found.tolist()
                values += objects(column.as_list(), len(table))[found].tolist()
                series += [path[-1]] * len(found)
        return np.array(rows, np.int64), values, series


def _present(column: Column) -> np.ndarray:
    if type(None) not in column.kinds:
        return np.ones(len(column.values), bool)
    return np.array([value is not None for value in column.values], bool)


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, str | int) else None


def _key_column(keys: list[Any]) -> Column | None:
    try:
        return Column(list(map(bytes.decode, keys)), {str})
    except (TypeError, UnicodeDecodeError):
        # The escapes are lone surrogates, which the rule for names then refuses.
        return Column.scan([k.decode(errors="surrogateescape") if type(k) is bytes else k for k in keys])


def _connect_decimal(value: Any, scale: int) -> Any:
    """Kafka Connect writes the unscaled integer's bytes; Debezium may add the scale. Others stay."""
    try:
        digits, scale = (value["value"], value["scale"]) if isinstance(value, dict) else (value, scale)
        raw = base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
        if isinstance(raw, bytes) and 0 < len(raw) <= 64:
            return float(f"{int.from_bytes(raw, signed=True)}e{-scale}")
    except (KeyError, TypeError, ValueError):
        pass
    return value

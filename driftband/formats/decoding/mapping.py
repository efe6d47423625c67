"""One side's mapping: which records are its own, and where their fields are."""

import base64
from collections.abc import Sequence
from decimal import Decimal
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from driftband.formats.decoding.tables import Checked, Column, Envelopes, Path, Refusal, Table
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.columns import NO_TIME
from driftband.schemas.limits import MAX_NAME, MAX_SERIES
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
from driftband.schemas.times import LAST_TIME

_NUMBERS = (float, int, Decimal)


class Selection(NamedTuple):
    """A row for each event to be: a record with several series is repeated."""

    table: Table
    value: Column | None
    series: list[str] | None = None  # the name of each value's field
    refusals: Sequence[Refusal] = ()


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
            source: split_path(source)[: -1 if _is_wildcard(source) else None]
            for source in named
            if source not in (KEY, TIMESTAMP, AHEAD) and not source.startswith(CONSTANT)
        }
        self.has_series = isinstance(settings.value, list) or _is_wildcard(self.sources["value"][0])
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
            if column and _is_wildcard(source):
                taken = {other[-1] for other in self.paths.values() if other and other[:-1] == path}
                return Column([_numbers_in(parent, taken) for parent in column.as_list()], {dict})
            if column and source in self.settings.decimals:
                scale = self.settings.decimals[source]
                return Column.scan([_connect_decimal(value, scale) for value in column.as_list()])
            return column
        if source == KEY and envelopes.keys is not None:
            return _key_column(envelopes.read_keys(list(map(envelopes.keys().__getitem__, table.message.tolist()))))
        if source == TIMESTAMP and envelopes.timestamps is not None:
            millis = np.asarray(envelopes.timestamps(), np.int64)[table.message]
            known = (millis >= 0) & (millis < LAST_TIME // NS_PER_MS)
            stamps = np.where(known, millis * NS_PER_MS, NO_TIME)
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
        for source in self.sources["value"] + ([] if self.has_series else self.sources.get("probs", [])):
            if column := self.column(table, source, envelopes):
                filled |= list(map(bool, column.values)) if _is_wildcard(source) else column.present()
        return filled

    def select(self, table: Table, envelopes: Envelopes) -> Selection:
        if not self.has_series:
            return Selection(table, self.column(table, self.sources["value"][0], envelopes))
        rows, values, series = [np.arange(0)], list[Any](), list[str]()
        for source in self.sources["value"]:
            if (column := self.column(table, source, envelopes)) is None:
                continue
            if _is_wildcard(source):
                rows.append(np.repeat(np.arange(len(table)), list(map(len, column.values))))
                values += chain.from_iterable(map(dict.values, column.values))
                series += chain.from_iterable(column.values)
            else:
                rows.append(np.flatnonzero(present := column.present()))
                values += compress(column.as_list(), present.tobytes())
                series += [(self.paths.get(source) or (source,))[-1]] * len(rows[-1])
        owners = np.concatenate(rows)
        refusals = []
        if (crowded := np.bincount(owners) > MAX_SERIES).any():
            reason = f"{self.named('value')}: Input should have at most {MAX_SERIES} series"
            refusals = table.take(np.flatnonzero(crowded)).refuse([reason] * np.count_nonzero(crowded))
            kept = ~crowded[owners]
            owners, values, series = owners[kept], list(compress(values, kept)), list(compress(series, kept))
        return Selection(table.take(owners), Column.scan(values), series, refusals)


def _is_wildcard(source: str) -> bool:
    return source == "*" or source.endswith(".*")


def _numbers_in(parent: Any, taken: set[str]) -> dict[str, Any]:
    """What a wildcard matches: the numbers that are not mapped to another field."""
    items = parent.items() if isinstance(parent, dict) else ()
    return {name: value for name, value in items if type(value) in _NUMBERS and name not in taken}


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(value) if isinstance(value, str) or (isinstance(value, int) and abs(value) < 2**64) else None


def _key_column(keys: list[Any]) -> Column | None:
    try:
        return Column(list(map(bytes.decode, keys)), {str})
    except (TypeError, UnicodeDecodeError):
        # The escapes are lone surrogates, which the rule for names then refuses.
        return Column.scan([k.decode(errors="surrogateescape") if type(k) is bytes else k for k in keys])


def scaled(unscaled: bytes, scale: int) -> int | float | bytes:
    """A decimal from its digits as a big-endian integer. One too long to be a number stays bytes."""
    if not 0 < len(unscaled) <= 64:
        return unscaled
    digits = int.from_bytes(unscaled, signed=True)
    return digits if scale == 0 else float(f"{digits}e{-scale}")


def _connect_decimal(value: Any, scale: int) -> Any:
    """Kafka Connect's JSON has the digits in base64; Debezium may add the scale. Other values stay."""
    try:
        digits, scale = (value["value"], value["scale"]) if isinstance(value, dict) else (value, scale)
        raw = base64.b64decode(digits, validate=True) if isinstance(digits, str) else digits
        return scaled(raw, scale) if isinstance(raw, bytes) else value
    except (KeyError, TypeError, ValueError):
        return value

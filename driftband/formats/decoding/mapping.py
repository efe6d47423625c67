"""One side's mapping: which records are its own, and where their fields are."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import chain, compress, repeat, takewhile
from typing import Any, NamedTuple

import numpy as np

from driftband.errors import UserError
from driftband.formats.decoding import wildcards
from driftband.formats.decoding.conversion import connect_decimal
from driftband.formats.decoding.keys import key_column
from driftband.formats.decoding.tables import Checked, Column, Envelopes, Path, Refusal, RowsOf, Table
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.columns import NO_TIME
from driftband.schemas.events import as_text
from driftband.schemas.limits import MAX_NAME, MAX_SERIES
from driftband.schemas.settings.formats import (
    ABSENT,
    AHEAD,
    ANY,
    CONSTANT,
    KEY,
    PREDICTION_ONLY,
    SEPARATOR,
    TIMESTAMP,
    InputSettings,
    Side,
    alternatives,
    split_path,
)
from driftband.schemas.times import LAST_TIME, Nanoseconds


class Selection(NamedTuple):
    """A row for each event to be: a record with several series is repeated."""

    table: Table
    value: Column | None
    series: list[str] | None = None  # the name of each value's field
    matched: Sequence[Path] = ()  # the names for which each value's wildcards stand
    refusals: Sequence[Refusal] = ()


class Mapping:
    def __init__(self, settings: InputSettings, side: Side) -> None:
        self.settings, self.side = settings, side
        fields = ["stream", "id", "ts", "value"]
        if side == "predictions" or settings.target_ts:
            fields.append("target_ts")
        if side == "predictions":
            fields += PREDICTION_ONLY
        self.sources = {field: settings.paths(field) if self._is_read(field) else [] for field in fields}
        values = self.sources["value"] = list(dict.fromkeys(self.sources["value"]))
        named = [*chain(*self.sources.values()), *settings.carry, *settings.when]
        self._places = {source: alternatives(source) for source in named}
        self._whole_paths = {
            place: split_path(place)
            for place in chain(*self._places.values())
            if place not in (KEY, TIMESTAMP, AHEAD) and not place.startswith(CONSTANT)
        }
        # What a parser must provide: each path, as far as its first wildcard.
        self.paths = {place: tuple(takewhile(ANY.__ne__, path)) for place, path in self._whole_paths.items()}
        self._wild = {
            source
            for source, places in self._places.items()
            if any(ANY in self._whole_paths.get(place, ()) for place in places)
        }
        if self._wild and self._wild.isdisjoint(values):
            raise UserError(f"{min(self._wild)} has a `*`, which stands for a name that one in {side}.value matched")
        self.has_series = isinstance(settings.value, list) or bool(self._wild)
        self._by_path = self._named_by_path(values)
        self._taken = set(self._whole_paths.values())
        self._is_series = lru_cache(4 * MAX_SERIES)(self._is_free)
        self.no_value = f"{self.named('value')}: Field required"
        if any("after" in split_path(source)[:-1] for source in values):
            self.no_value += " (a Debezium delete has none)"

    def _is_read(self, field: str) -> bool:
        """An `id` that names the stream would make all its records repeats of the first."""
        names_the_stream = field == "id" and field in chain(*map(alternatives, self.settings.paths("stream")))
        return (
            field == "value"
            or bool(getattr(self.settings, field))
            or (not names_the_stream and self.settings.reads_by_default(field))
        )

    def _named_by_path(self, values: list[str]) -> set[str]:
        """The values that go by their whole paths, because their last names could be another's."""
        paths = {source: self._first_path(source) for source in values}
        if not self._wild:
            counts = Counter(path[-1] for path in paths.values())
            return {source for source, path in paths.items() if counts[path[-1]] > 1}
        return (
            set(values)
            if len({path[:-1] for path in paths.values()}) > 1 or len(self._wild & set(values)) > 1
            else set()
        )

    def _first_path(self, source: str) -> Path:
        return self._whole_paths.get(self._places[source][:2][-1]) or (source,)

    def _is_free(self, path: Path, names: Path) -> bool:
        """Whether a wildcard may take this field: it is neither mapped nor left out."""
        found = wildcards.filled(path, names)
        return found not in self._taken and not self.settings.ignores(".".join(found), *names)

    def paths_of(self, field: str) -> list[Path]:
        places = (place for source in self.sources.get(field, ()) for place in self._places[source])
        return [self._whole_paths[place] for place in places if place in self._whole_paths]

    def first_names(self, field: str) -> set[str] | None:
        """The names with which the field's paths begin; `None` if it may be found under no name."""
        paths = [self.paths.get(place) for source in self.sources[field] for place in self._places[source]]
        named = [path[0] for path in paths if path and not path[0].isdecimal()]
        return set(named) if len(named) == len(paths) and len(self.sources[field]) < 2 else None

    def named(self, field: str, source: str | None = None) -> str:
        """A field as a reason names it."""
        source = source or ", ".join(self.sources[field])[:MAX_NAME] or field
        return field if source == field else f"{field} ({source})"

    def column(self, table: Table, source: str, envelopes: Envelopes, matched: Sequence[Path] = ()) -> Column | None:
        places = self._places.get(source, [source])
        columns = [column for place in places if (column := self._at(table, place, envelopes, matched))]
        if len(columns) < 2:
            return columns[0] if columns else None
        return Column.scan(reduce(_first_present, map(Column.as_list, columns)))

    def _at(self, table: Table, place: str, envelopes: Envelopes, matched: Sequence[Path]) -> Column | None:
        if (path := self.paths.get(place)) is not None:
            column = table.column(path)
            if column and (rest := self._whole_paths[place][len(path) :]):
                column = Column.scan(list(map(wildcards.follow, column.as_list(), repeat(rest), matched)))
            if column and place in self.settings.decimals:
                scale = self.settings.decimals[place]
                return Column.scan([connect_decimal(value, scale) for value in column.as_list()])
            return column
        if place == KEY and envelopes.keys is not None:
            return key_column(envelopes.read_keys(list(map(envelopes.keys().__getitem__, table.message.tolist()))))
        if place == TIMESTAMP and envelopes.timestamps is not None:
            millis = np.asarray(envelopes.timestamps(), np.int64)[table.message]
            known = (millis >= 0) & (millis < LAST_TIME // NS_PER_MS)
            stamps = np.where(known, millis * NS_PER_MS, NO_TIME)
            return Column(stamps.view("datetime64[ns]"), {np.datetime64})
        return Column([place[1:]] * len(table), {str}) if place.startswith(CONSTANT) else None

    def wanted(self, table: Table, envelopes: Envelopes, matched: Sequence[Path] = ()) -> np.ndarray:
        """The records that `when` lets through; or with `matched`, the series that its wildcards do.

        Values compare as text, as those from the environment are.
        """
        wanted = np.ones(len(table), bool)
        for source, condition in self.settings.when.items():
            if (source in self._wild) != bool(matched):
                continue
            listed = condition["not"] if isinstance(condition, dict) else condition
            texts = set(map(_text, listed if isinstance(listed, list) else [listed]))
            if (column := self.column(table, source, envelopes, matched)) is None:
                is_listed: Any = ABSENT in texts
            else:
                values = column.values if column.kinds <= {str, Checked} else map(_text, column.as_list())
                is_listed = np.fromiter(map(texts.__contains__, values), bool, len(table))
            wanted &= is_listed != isinstance(condition, dict)
        return wanted

    def filled(self, table: Table, envelopes: Envelopes) -> np.ndarray:
        """The records that have a value for this side."""
        filled = np.zeros(len(table), bool)
        for source in self.sources["value"] + ([] if self.has_series else self.sources.get("probs", [])):
            if source in self._wild:
                filled |= [next(found, None) is not None for found in self._matches(table, source)]
            elif column := self.column(table, source, envelopes):
                filled |= column.present()
        return filled

    def _matches(self, table: Table, source: str) -> Iterator[Iterator[tuple[Path, Any]]]:
        """For each record, the numbers that a wildcard reaches, with the names for which it stands."""
        places = [
            (self._whole_paths[place], len(self.paths[place]), column.as_list())
            for place in self._places[source]
            if place in self.paths and (column := table.column(self.paths[place]))
        ]

        def in_row(row: int) -> Iterator[tuple[Path, Any]]:
            seen = set()
            for path, known, parents in places:
                for names, value in wildcards.numbers(parents[row], path[known:]):
                    if names not in seen and (not names or self._is_series(path, names)):
                        seen.add(names)
                        yield names, value

        return map(in_row, range(len(table)))

    def _series_name(self, source: str, names: Path) -> str:
        path = self._first_path(source)
        if source in self._by_path:
            return ".".join(wildcards.filled(path, names))
        return SEPARATOR.join(names) if names else path[-1]

    def select(self, table: Table, envelopes: Envelopes) -> Selection:
        if not self.has_series:
            return Selection(table, self.column(table, self.sources["value"][0], envelopes))
        rows, values, series, matched = [np.arange(0)], list[Any](), list[str](), list[Path]()
        for source in self.sources["value"]:
            if source in self._wild:
                found = list(map(dict, self._matches(table, source)))
                rows.append(np.repeat(np.arange(len(table)), list(map(len, found))))
                values += chain.from_iterable(map(dict.values, found))
                matched += (each := list(chain.from_iterable(found)))
                series += map({names: self._series_name(source, names) for names in set(each)}.__getitem__, each)
            elif column := self.column(table, source, envelopes):
                rows.append(np.flatnonzero(present := column.present()))
                values += compress(column.as_list(), present.tobytes())
                series += [self._series_name(source, ())] * len(rows[-1])
                matched += [()] * len(rows[-1])
        owners = np.concatenate(rows)
        kept, refusals = np.ones(len(owners), bool), []
        if (crowded := np.bincount(owners) > MAX_SERIES).any():
            reason = f"{self.named('value')}: Input should have at most {MAX_SERIES} series"
            refusals = table.take(np.flatnonzero(crowded)).refuse([reason] * np.count_nonzero(crowded))
            kept = ~crowded[owners]
        if matched and not self._wild.isdisjoint(self.settings.when):
            kept &= self.wanted(RowsOf(table, owners), envelopes, matched)
        if not kept.all():
            values, series = list(compress(values, kept)), list(compress(series, kept))
            matched = list(compress(matched, kept))
        return Selection(RowsOf(table, owners[kept]), Column.scan(values), series, matched, refusals)


def _first_present(first: list[Any], second: list[Any]) -> list[Any]:
    return [other if one is None else one for one, other in zip(first, second, strict=True)]


def _text(value: Any) -> str | None:
    """`None` for what no setting can equal."""
    if value is None or isinstance(value, bool):
        return ABSENT if value is None else "true" if value else "false"
    if isinstance(value, float | int) and not isinstance(value, Nanoseconds):
        return str(int(value) if value % 1 == 0 else value) if abs(value) < 2**64 else None
    return text if isinstance(text := as_text(value), str) else None

"""The rules for times, and for ids and horizons that are made from them."""

import contextlib
import re
from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from driftband.schemas import iso8601
from driftband.schemas.batches import NS_PER_MS
from driftband.schemas.columns import NO_TIME, objects
from driftband.schemas.settings.formats import InputSettings
from driftband.schemas.texts import Texts

BAD_TIME = NO_TIME + 1
LAST_TIME = 9 * 10**18  # nanoseconds either side of 1970: the years 1685 to 2254
UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIT_SIZES = np.array(list(UNITS.values()))
_UNIT_ENDS = (10**11, 10**14, 10**17)
_SPANS = {"d": 86_400 * 10**9, "h": 3_600 * 10**9, "m": 60 * 10**9, **UNITS}
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_DECIMAL = re.compile(r"-?[0-9]{1,19}(\.[0-9]{1,30})?")
_DAY = _SPANS["d"]
_MONTH = 2_629_746 * 10**9  # the calendar's mean
_ZONES = 14 * _SPANS["h"]  # no midnight is further than this from that of UTC
_MOST_DAYS = 100_000  # as seconds these end on the second day of 1970, and as days in 2243
_COMPACT_DATES = range(19_000_101, 21_000_101)
# A field so named, or a column in Debezium's envelope.
_OF_DATES = re.compile(r"(?<![A-Za-z])(?i:date|day)(?![a-z])|[a-z](?:Date|Day)(?![a-z])|(?:^|\.)after\.")


class Nanoseconds(int):
    """An epoch time whose unit is known, because its format has a type for times."""


class LocalNanoseconds(Nanoseconds):
    """The same, as read on a clock whose zone the format does not give."""


class TimeRule:
    """Reads times to int64 epoch nanoseconds: `NO_TIME` for `None`, `BAD_TIME` for what is no time."""

    def __init__(self, mapping: InputSettings, fold: int = 0) -> None:
        """With `fold` 1, an hour that happens twice is taken as the second."""
        self._unit, self._fold = _SPANS.get(mapping.time_unit), fold
        self._dates = not self._unit and any(_OF_DATES.search(path or "") for path in (mapping.ts, mapping.target_ts))
        self._zone = UTC if mapping.timezone == "UTC" else ZoneInfo(mapping.timezone)
        self._format = mapping.time_format
        number = f"an epoch number in {mapping.time_unit}" if self._unit else "an epoch number"
        text = f"a time like {self._format}" if self._format else "an ISO 8601 time"
        self.expected = f"{number} or {text}, in the years 1685 to 2254"

    def one(self, value: Any) -> int:
        if value is None:
            return NO_TIME
        if isinstance(value, bool):
            return BAD_TIME
        if isinstance(value, Nanoseconds):
            if abs(value) >= LAST_TIME:
                return BAD_TIME
            return int(self.from_local(np.array([value]))[0] if isinstance(value, LocalNanoseconds) else value)
        if isinstance(value, int | Integral):
            return self._exact(int(value))
        if isinstance(value, float):
            return int(self.from_numbers(np.array([value]))[0])
        if isinstance(value, str):
            return int(self.from_text([value])[0])
        if isinstance(value, Decimal):
            return self._exact(value) if value.is_finite() and value.adjusted() < 19 else BAD_TIME
        if isinstance(value, np.datetime64):
            return self.one(str(value))
        return self._from_date(value) if isinstance(value, date) and value == value else BAD_TIME

    def from_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """An int64 or float64 column. A float is good to the microsecond, so it is rounded there."""
        times = self._from_epoch(numbers)
        if self._dates and len(rows := np.flatnonzero((numbers > -_MOST_DAYS) & (numbers < _COMPACT_DATES.stop))):
            days, places = np.unique(numbers[rows], return_inverse=True)
            dates = np.array([self._as_date(day) for day in days.tolist()])[places]
            times[rows] = np.where(dates == BAD_TIME, times[rows], dates)
        return times

    def _as_date(self, number: float) -> int:
        """Days since 1970, or the digits of a date."""
        if number % 1 == 0 and abs(number) < _MOST_DAYS:
            return self._from_date(_EPOCH + timedelta(days=number))
        return (
            self._from_pattern(str(int(number)), "%Y%m%d")
            if number % 1 == 0 and int(number) in _COMPACT_DATES
            else BAD_TIME
        )

    def _from_epoch(self, numbers: np.ndarray) -> np.ndarray:
        if numbers.dtype.kind == "i" and len(numbers):
            low, high = int(numbers.min()), int(numbers.max())
            if low >= 0 and (unit := self._unit_of(low)) == self._unit_of(high) and high * unit < LAST_TIME:
                return numbers * unit
        units = self._unit or _UNIT_SIZES[np.searchsorted(_UNIT_ENDS, np.abs(numbers), "right")]
        valid = (numbers < LAST_TIME // units) & (numbers > -LAST_TIME // units)
        numbers = np.where(valid, numbers, 0)
        whole = numbers.astype(np.int64)
        micros = np.rint((numbers - whole) * units / 1_000).astype(np.int64)
        return np.where(valid, whole * units + micros * 1_000, BAD_TIME)

    def from_text(self, texts: Sequence[str]) -> np.ndarray:
        """ISO 8601, epoch numbers written as text, or `time_format`."""
        if self._format:
            known = {text: self._from_pattern(text, self._format) for text in set(texts)}
            return np.fromiter(map(known.__getitem__, texts), np.int64, len(texts))

        times, forms = iso8601.parse(texts)
        if not self._unit:
            compact = (forms == iso8601.INTEGER) & (times >= _COMPACT_DATES.start) & (times < _COMPACT_DATES.stop)
            for row in np.flatnonzero(compact).tolist():
                with contextlib.suppress(ValueError):
                    times[row], forms[row] = (date.fromisoformat(texts[row]) - _EPOCH.date()).days * _DAY, iso8601.LOCAL
        if (far := (forms != iso8601.INTEGER) & (np.abs(times) >= LAST_TIME)).any():
            forms[far] = iso8601.INVALID
        if self._zone is not UTC and (local := forms == iso8601.LOCAL).any():
            times[local] = self.from_local(times[local])
        if (integer := forms == iso8601.INTEGER).any():
            times[integer] = self.from_numbers(times[integer])
        for row in np.flatnonzero(forms == iso8601.INVALID).tolist():
            times[row] = self._exact(Decimal(texts[row])) if _DECIMAL.fullmatch(texts[row]) else BAD_TIME
        return times

    def from_local(self, clock: np.ndarray) -> np.ndarray:
        """Nanoseconds as read on the zone's clock."""
        if self._zone is UTC:
            return clock
        minutes, rows = np.unique(clock // _SPANS["m"], return_inverse=True)
        shifts = [
            self._from_date(_EPOCH + timedelta(minutes=minute)) - minute * _SPANS["m"]
            for minute in minutes.clip(1_440 - LAST_TIME // _SPANS["m"], LAST_TIME // _SPANS["m"] - 1_440).tolist()
        ]
        return clock + np.array(shifts, np.int64)[rows]

    def _unit_of(self, number: int | Decimal) -> int:
        return self._unit or 1_000 ** (3 - bisect_right(_UNIT_ENDS, abs(int(number))))

    def _exact(self, number: int | Decimal) -> int:
        if self._dates and abs(int(number)) < _COMPACT_DATES.stop and (day := self._as_date(float(number))) != BAD_TIME:
            return day
        time = int(number * self._unit_of(number))
        return time if abs(time) < LAST_TIME else BAD_TIME

    def _from_pattern(self, text: str, pattern: str) -> int:
        try:
            return self._from_date(datetime.strptime(text, pattern))
        except (ValueError, re.error):
            return BAD_TIME

    def _from_date(self, day: date) -> int:
        moment = day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=self._zone, fold=moment.fold or self._fold)
        micros = datetime.__sub__(moment, _EPOCH.replace(tzinfo=UTC)) // _MICROSECOND
        time = micros * 1_000 + getattr(day, "nanosecond", 0)  # pandas keeps them
        return time if abs(time) < LAST_TIME else BAD_TIME


def time_ids(times: np.ndarray) -> Texts:
    """The id that a time stands for: epoch milliseconds, with a fraction only if it has one."""
    millis = times // NS_PER_MS
    ids = Texts.of_integers(millis)
    if not len(rows := np.flatnonzero(millis * NS_PER_MS != times)):
        return ids
    whole, nanos = np.divmod(np.abs(times[rows]), NS_PER_MS)
    # Adding a million pads the fraction with zeros; the 1 that it leaves in front is then cut off.
    parts = (times[rows] < 0).tolist(), Texts.of_integers(whole), Texts.of_integers(nanos + NS_PER_MS)
    return ids.replaced(rows, [f"{'-' * early}{a}.{b[1:]}".rstrip("0") for early, a, b in zip(*parts, strict=True)])


def numbered(ids: Texts, occurrences: np.ndarray) -> Texts:
    """The ids of later records that took the same one from their time: `17#2`, `17#3`."""
    return Texts.of(list(map("{}#{}".format, ids, occurrences.tolist())))


def horizons_ahead(ts: np.ndarray, target_ts: np.ndarray, unit: str | None = None) -> np.ndarray:
    """`target_ts - ts` as text in its largest whole unit, such as `3h`; `None` where there is no target.

    It is first rounded to `unit`. Without one, a span from one month's start or end to another's is in months.
    """
    spans = np.where(target_ts == NO_TIME, NO_TIME, target_ts - ts)
    in_months = np.zeros(len(spans), bool)
    if unit == "mo":
        in_months = spans != NO_TIME
    elif unit:
        spans = np.where(spans == NO_TIME, NO_TIME, _rounded(spans, span_of(unit)) * span_of(unit))
    elif len(rows := np.flatnonzero(spans > 27 * _DAY)):
        made, due = _past_turn_of_month(ts[rows]), _past_turn_of_month(target_ts[rows])
        in_months[rows] = (made <= _ZONES) & (made >= -_DAY - _ZONES) & np.isin(np.abs(made - due), (0, _SPANS["h"]))
    distinct, rows = np.unique(spans, return_inverse=True)
    names = objects(
        None if span == NO_TIME else next(f"{span // n}{name}" for name, n in _SPANS.items() if span % n == 0)
        for span in distinct.tolist()
    )[rows]
    if in_months.any():
        names[in_months] = objects(f"{months}mo" for months in _rounded(distinct, _MONTH).tolist())[rows[in_months]]
    return names


def span_of(unit: str) -> int:
    """In nanoseconds. A month is the mean one."""
    return (_SPANS | {"w": 7 * _DAY, "mo": _MONTH})[unit]


def _rounded(spans: np.ndarray, unit: int) -> np.ndarray:
    return spans // unit + (2 * (spans % unit) >= unit)


def _past_turn_of_month(times: np.ndarray) -> np.ndarray:
    """From the nearest, in UTC."""
    turns = (times + _MONTH // 2).view("datetime64[ns]").astype("datetime64[M]").astype("datetime64[ns]")
    return times - turns.view(np.int64)

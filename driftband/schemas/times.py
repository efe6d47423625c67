"""The rules for times, and for ids and horizons that are made from them."""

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


class Nanoseconds(int):
    """An epoch time whose unit is known, because its format has a type for times."""


class TimeRule:
    """Reads times to int64 epoch nanoseconds: `NO_TIME` for `None`, `BAD_TIME` for what is no time."""

    def __init__(self, mapping: InputSettings) -> None:
        self._unit = UNITS.get(mapping.time_unit)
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
            return int(value) if abs(value) < LAST_TIME else BAD_TIME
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

        times, forms = iso8601.parse(list(texts))
        if self._zone is not UTC and (local := forms == iso8601.LOCAL).any():
            times[local] = self.from_local(times[local])
        if (integer := forms == iso8601.INTEGER).any():
            times[integer] = self.from_numbers(times[integer])
        for row in np.flatnonzero(forms == iso8601.INVALID).tolist():
            times[row] = self._exact(Decimal(texts[row])) if _DECIMAL.fullmatch(texts[row]) else BAD_TIME
        return times

    def from_local(self, clock: np.ndarray) -> np.ndarray:
        """Nanoseconds as read on the zone's clock. An hour that happens twice is taken as the first."""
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
            moment = moment.replace(tzinfo=self._zone)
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


def horizons_ahead(ts: np.ndarray, target_ts: np.ndarray) -> np.ndarray:
    """`target_ts - ts` as text in its largest whole unit, such as `3h`; `None` where there is no target."""
    spans, rows = np.unique(np.where(target_ts == NO_TIME, NO_TIME, target_ts - ts), return_inverse=True)
    return objects(
        None if span == NO_TIME else next(f"{span // n}{unit}" for unit, n in _SPANS.items() if span % n == 0)
        for span in spans.tolist()
    )[rows]

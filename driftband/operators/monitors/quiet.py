"""A clock that stands still during quiet hours."""

import functools
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from driftband.schemas.settings.alerts import WEEKDAYS, QuietHours

_FIRST_DAY, _LAST_DAY = date(1990, 1, 1), date(2100, 1, 1)


def _periods(hours: QuietHours) -> list[tuple[float, float]]:
    """Each start and end, in epoch seconds."""
    zone = ZoneInfo(hours.timezone)
    weekdays = hours.days if hours.days is not None else () if hours.dates else WEEKDAYS
    to_end = timedelta(days=hours.end <= hours.start)
    dates = set(hours.dates)
    return [
        (
            datetime.combine(day, hours.start, zone).timestamp(),
            datetime.combine(day + to_end, hours.end, zone).timestamp(),
        )
        for day in map(date.fromordinal, range(_FIRST_DAY.toordinal(), _LAST_DAY.toordinal()))
        if WEEKDAYS[day.weekday()] in weekdays or day in dates
    ]


@functools.cache
def _calendar(quiet: tuple[QuietHours, ...]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The start and length of each quiet period, none overlapping, and the quiet time before it."""
    periods = sorted([(0.0, 0.0), *(period for hours in quiet for period in _periods(hours))])
    starts, ends = np.array(periods).astype(np.int64).T * 1_000_000_000
    ends = np.maximum.accumulate(np.maximum(starts, ends))
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    lengths = ends - starts
    return starts.copy(), lengths, np.cumsum(lengths) - lengths


class ActiveTime:
    def __init__(self, quiet: tuple[QuietHours, ...]) -> None:
        self._calendar = _calendar(quiet) if quiet else None

    def __call__(self, ts: Any) -> Any:
        """Epoch nanoseconds, one or an array, less all the quiet time before them."""
        if self._calendar is None:
            return ts
        starts, lengths, before = self._calendar
        period = np.maximum(np.searchsorted(starts, ts, "right") - 1, 0)
        return ts - before[period] - np.clip(ts - starts[period], 0, lengths[period])

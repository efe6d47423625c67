"""What a table's horizons imply: how long each label stayed unknown, and the unit that `$ahead` should count in."""

import contextlib
import math
import re
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from driftband.schemas.columns import NO_TIME
from driftband.schemas.settings.base import nanoseconds
from driftband.schemas.times import LAST_TIME, span_of

_WORDS = {
    "ns": "ns",
    "us": "us",
    "ms": "ms",
    "s": "s sec secs second seconds",
    "m": "m min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "d day days",
    "w": "w wk wks week weeks",
    "mo": "M mo month months",
    "q": "q quarter quarters",
    "y": "y yr year years",
}
_UNITS = {word: unit for unit, words in _WORDS.items() for word in words.split()}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_AMOUNT = re.compile(r"([0-9]{1,15}(?:\.[0-9]+)?)[ _-]?([A-Za-z]*)")
_MOST_ROWS, _MOST_MONTHS, _LONGEST = 2**40, 96, 8 * 365 * span_of("d")  # so that no sum overflows
_duration = TypeAdapter(timedelta).validate_strings  # ISO 8601, and pandas' "1 days 02:00:00"


class Wait(NamedTuple):
    rows: int = 1
    span: int = 0
    months: int = 0


@lru_cache(10_000)
def wait_for(horizon: Any, unit: str | None) -> Wait:
    """A number counts rows unless there is a unit. Of text with no number in it, nothing can be said."""
    if isinstance(horizon, str) and (":" in horizon or horizon.startswith("P")):
        with contextlib.suppress(ValueError):
            return Wait(span=min(max(nanoseconds(_duration(horizon)), 0), _LONGEST))
    if horizon is None or str(horizon).startswith("-"):
        return Wait()
    amounts = _AMOUNT.findall(horizon) if isinstance(horizon, str) else [(horizon, "")]
    rows, span, months = 1, 0.0, 0.0
    for count, word in amounts:
        if not (name := _UNITS.get(word) or _UNITS.get(word.lower()) or unit):
            rows = max(rows, math.ceil(float(count)))
        elif name in _MONTHS:
            months += float(count) * _MONTHS[name]
        else:
            span += float(count) * span_of(name)
    return Wait(min(rows, _MOST_ROWS), round(min(span, _LONGEST)), math.ceil(min(months, _MOST_MONTHS)))


def waits(horizons: np.ndarray, ts: np.ndarray, unit: str | None) -> tuple[np.ndarray, np.ndarray]:
    """For each horizon, the rows and the time until its label is known."""
    numbers = {horizon: number for number, horizon in enumerate(set(horizons))}
    table = np.array([wait_for(horizon, unit) for horizon in numbers], np.int64)
    rows, spans, months = table[np.fromiter(map(numbers.__getitem__, horizons), np.int64, len(horizons))].T
    if months.any():
        steps = pl.Series(months).cast(pl.String) + "mo"
        ts = pl.Series(ts).cast(pl.Datetime("ns")).dt.offset_by(steps).to_physical().to_numpy()
    return rows, np.minimum(ts, LAST_TIME - spans) + spans


def calendar_unit(ts: np.ndarray, target_ts: np.ndarray) -> str | None:
    """Months or days, if the table has no finer step. Their lengths vary, and should not split a series."""
    aimed = target_ts != NO_TIME
    spans, gaps = (target_ts - ts)[aimed], np.diff(np.unique(target_ts[aimed]))
    # A month is up to three days shorter than another, and a day an hour shorter where the clocks change.
    for unit, slack in (("mo", 3 * span_of("d")), ("d", span_of("h"))):
        size = span_of(unit)
        if len(gaps) and gaps.min() >= size - slack and ((spans + slack) % size <= 2 * slack).all():
            return unit
    return None

"""Tells a habit, which a series may learn, from a fault that comes back, which it may not.

Incidents are a habit when they fill a third of the time, or follow each other closely, twice running; or when
they keep to the clock, as an hourly or a nightly job does.
"""

from typing import Any

import numpy as np

from driftband.jit import part
from driftband.operators.monitors.timing import DAY_NS, HOUR_NS

YOUNG = 512  # labels; a history this short may hold only one phase of a duty cycle
GROWN = 3 * YOUNG  # a day of minutes; before this, one long incident is enough for a habit
PERIODS_KEPT = 4  # for which a habit is remembered: enough for a daily one to skip a weekend
_PUNCTUAL = 0.02  # of the period, or of a day if that is shorter

RECURRENCE = np.dtype(
    [
        ("began_ts", "i8"),  # this and the rest: of the last incident
        ("ended_at", "i8"),  # in labels; 0 before any
        ("period", "i8"),  # labels from the end of the one before it
        ("crowded", "?"),
        ("punctual", "?"),
    ],
    align=True,
)


@part
def is_habit(past: Any, began_ts: int, began_at: int, ended_at: int) -> bool:
    """Note an incident that has ended, and say whether its like is now to be expected."""
    calm, length, first = began_at - past.ended_at, ended_at - began_at, past.ended_at == 0
    crowded = calm < max(2 * length, YOUNG)
    punctual = not first and _is_round(float(began_ts) - float(past.began_ts))
    habit = (crowded and past.crowded) or (first and calm < min(2 * length, GROWN)) or (punctual and past.punctual)
    past.began_ts, past.ended_at, past.period = began_ts, ended_at, calm + length
    past.crowded, past.punctual = crowded, punctual
    return habit


@part
def is_unproven(past: Any, began_at: int, labels: int) -> bool:
    """Whether an open incident may yet turn out to be a phase of a duty cycle, and so should not page."""
    return (began_at < YOUNG or (past.crowded and began_at - past.ended_at < YOUNG)) and labels - began_at < GROWN


@part
def _is_round(gap: float) -> bool:
    """Whether this is whole days, or whole hours that divide a day."""
    unit = HOUR_NS if gap < 0.75 * DAY_NS else DAY_NS
    period = np.rint(gap / unit) * unit
    return (
        period > 0 and (unit == DAY_NS or DAY_NS % period == 0) and abs(gap - period) < _PUNCTUAL * min(period, DAY_NS)
    )

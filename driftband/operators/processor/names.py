"""Slots for the names of streams or series, and how recently each name was seen."""

from collections.abc import Hashable, Sequence
from itertools import repeat

import numpy as np

from driftband.operators.arrays import Pool, grown

# Time is counted both in sweeps and in the seconds for which the pipeline has watched.
ACTIVITY = np.dtype(
    [
        ("held", "?"),
        ("active", "?"),  # seen since the last sweep
        ("dated", "?"),  # `sweep` and `second` have been set
        ("hash", "u8"),  # of the name: it breaks ties, since a slot differs after a restart
        ("sweep", "i8"),
        ("longest_sweeps", "i8"),
        ("second", "f8"),
        ("longest_seconds", "f8"),
    ],
    align=True,
)
_GAPS_OF_GRACE = 10
_EXTRA_EVICTED = 16  # one part in this many goes beyond the excess, to spread the cost


class NameIndex:
    def __init__(self) -> None:
        self._pool = Pool()
        self.names = np.empty(0, object)
        self.activity = np.empty(0, ACTIVITY)
        self._slots: dict[Hashable, int] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def look_up(self, names: Sequence[Hashable]) -> np.ndarray:
        """Each name's slot, or -1."""
        return np.fromiter(map(self._slots.get, names, repeat(-1)), np.int32, len(names))

    def find(self, names: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
        """Return each name's slot, and the slots that are new."""
        slots = self.look_up(names)
        if not len(slots) or slots.min() >= 0:
            return slots, slots[:0]
        missing = np.flatnonzero(slots < 0)
        unknown = [names[row] for row in missing.tolist()]
        distinct = dict.fromkeys(unknown)
        new = self._pool.take(len(distinct))
        self._slots.update(zip(distinct, new.tolist(), strict=True))
        self.names = grown(self.names, self._pool.size, None)
        self.names[new] = np.fromiter(distinct, object, len(new))
        self.activity = grown(self.activity, self._pool.size)
        self.activity["held"][new] = self.activity["active"][new] = True
        slots[missing] = self.look_up(unknown)
        return slots, new

    def touch(self, slots: np.ndarray) -> None:
        self.activity["active"][slots] = True

    def held(self) -> np.ndarray:
        return np.flatnonzero(self.activity["held"]).astype(np.int32)

    def active(self) -> np.ndarray:
        return np.flatnonzero(self.activity["active"]).astype(np.int32)

    def sweep(self, sweep: int, second: float) -> np.ndarray:
        """Date the slots seen since the last sweep, and return the others."""
        activity, active = self.activity, self.active()
        quiet = np.flatnonzero(activity["held"] & ~activity["active"]).astype(np.int32)
        known = active[activity["dated"][active]]
        for last, longest, now in (("sweep", "longest_sweeps", sweep), ("second", "longest_seconds", second)):
            activity[longest][known] = np.maximum(activity[longest][known], now - activity[last][known])
            activity[last][active] = now
        activity["active"][active], activity["dated"][active] = False, True
        return quiet

    def idle(self, slots: np.ndarray, second: float, idle_seconds: float) -> np.ndarray:
        """Those silent for `idle_seconds` and for many times their own longest gap."""
        slots = slots[self.activity["second"][slots] < second - idle_seconds]
        activity = self.activity[slots]
        return slots[second - activity["second"] > _GAPS_OF_GRACE * activity["longest_seconds"]]

    def excess(self, slots: np.ndarray, sweep: int, limit: int, pairs: np.ndarray) -> np.ndarray:
        """Over the limit, those of `slots` most overdue by their own rhythm, for the `pairs` they have learnt from.

        So a flood of names that come once pushes out its own kind, and not a slow stream.
        """
        if len(self) <= limit:
            return slots[:0]
        activity = self.activity[slots]
        overdue = (sweep - activity["sweep"]) / (activity["longest_sweeps"] + 0.5) / (1 + pairs) ** 2
        return slots[np.lexsort((activity["hash"], -overdue))[: len(self) - limit + limit // _EXTRA_EVICTED]]

    def remove(self, slots: np.ndarray) -> None:
        for name in self.names[slots].tolist():
            del self._slots[name]
        self.names[slots] = None
        self.activity[slots] = np.zeros(1, ACTIVITY)
        self._pool.release(slots)

    def restore(self, slots: np.ndarray, activity: np.ndarray, sweeps: int, seconds: float) -> None:
        """The last two are how far this processor's time is ahead of that in `activity`."""
        self.activity[slots] = activity
        self.activity["sweep"][slots] += sweeps
        self.activity["second"][slots] += seconds

"""Numbers for names, and how recently each name was seen."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from driftband.operators.arrays import Pool, grown

# Time is counted both in sweeps and in seconds of event time.
ACTIVITY = np.dtype(
    [
        ("held", "?"),
        ("active", "?"),  # seen since the last sweep
        ("sweep", "i8"),
        ("longest_sweeps", "i8"),
        ("second", "f8"),
        ("longest_seconds", "f8"),
    ],
    align=True,
)
_GAPS_OF_GRACE = 10


class Roster:
    def __init__(self, snapshot: dict[str, Any] | None = None) -> None:
        self._pool = Pool(snapshot and snapshot["pool"])
        names = snapshot["names"] if snapshot else []
        self.names = np.fromiter(names, object, len(names))
        self._activity = snapshot["activity"] if snapshot else np.empty(0, ACTIVITY)
        self._slots = {name: slot for slot, name in enumerate(names) if name is not None}

    def find(self, names: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
        """Return each name's slot, and the slots that are new."""
        slots = np.fromiter(map(self._slots.get, names, repeat(-1)), np.int32, len(names))
        if not len(slots) or slots.min() >= 0:
            return slots, slots[:0]
        missing = np.flatnonzero(slots < 0)
        unknown = [names[row] for row in missing.tolist()]
        distinct = dict.fromkeys(unknown)
        new = self._pool.take(len(distinct))
        self._slots.update(zip(distinct, new.tolist(), strict=True))
        self.names = grown(self.names, self._pool.size, None)
        self.names[new] = np.fromiter(distinct, object, len(new))
        self._activity = grown(self._activity, self._pool.size)
        self._activity[new] = (True, True, -1, 0, 0, 0)
        slots[missing] = [self._slots[name] for name in unknown]
        return slots, new

    def rename(self, slot: int, name: Hashable) -> None:
        del self._slots[self.names[slot]]
        self.names[slot], self._slots[name] = name, slot

    def touch(self, slots: np.ndarray) -> None:
        self._activity["active"][slots] = True

    def held(self) -> np.ndarray:
        return np.flatnonzero(self._activity["held"]).astype(np.int32)

    def active(self) -> np.ndarray:
        return np.flatnonzero(self._activity["active"]).astype(np.int32)

    def sweep(self, sweep: int, second: float) -> np.ndarray:
        """Date the slots seen since the last sweep, and return the others."""
        activity, active = self._activity, self.active()
        quiet = np.flatnonzero(activity["held"] & ~activity["active"]).astype(np.int32)
        known = active[activity["sweep"][active] >= 0]
        for last, longest, now in (("sweep", "longest_sweeps", sweep), ("second", "longest_seconds", second)):
            activity[longest][known] = np.maximum(activity[longest][known], now - activity[last][known])
            activity[last][active] = now
        activity["active"][active] = False
        return quiet

    def idle(self, slots: np.ndarray, second: float, idle_seconds: float) -> np.ndarray:
        """Those silent for `idle_seconds` and for many times their own longest gap."""
        slots = slots[self._activity["second"][slots] < second - idle_seconds]
        activity = self._activity[slots]
        return slots[second - activity["second"] > _GAPS_OF_GRACE * activity["longest_seconds"]]

    def excess(self, slots: np.ndarray, sweep: int, limit: int) -> np.ndarray:
        """Over the limit, those of `slots` most overdue by their own rhythm, so slow ones outlast one-offs."""
        if len(self._slots) <= limit:
            return slots[:0]
        activity = self._activity[slots]
        overdue = (sweep - activity["sweep"]) / (activity["longest_sweeps"] + 0.5)
        return slots[np.argsort(-overdue, kind="stable")[: len(self._slots) - limit + limit // 16]]

    def remove(self, slots: np.ndarray) -> None:
        for name in self.names[slots].tolist():
            del self._slots[name]
        self.names[slots] = None
        self._activity[slots] = np.zeros(1, ACTIVITY)
        self._pool.release(slots)

    def __len__(self) -> int:
        return len(self._slots)

    def snapshot(self) -> dict[str, Any]:
        size = self._pool.size
        names, activity = self.names[:size].tolist(), self._activity[:size].copy()
        return {"pool": self._pool.snapshot(), "names": names, "activity": activity}
